"""Which files are tables, and which reader each gets. Its content decides that, since a URL may not say."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import pyarrow as pa

from btc_dask.errors import SourceError
from btc_dask.limits import MAX_TABLE_BYTES
from btc_dask.sources.files import expand, open_file
from btc_dask.sources.kinds import is_clutter
from btc_dask.sources.tables.batches import Batch, Required, record_batches
from btc_dask.sources.tables.columnar import BOOKKEEPING, parquet_batches, with_partitions
from btc_dask.sources.tables.decoding import Lines, decoded
from btc_dask.sources.tables.delimited import csv_batches
from btc_dask.sources.tables.json_lines import json_rows
from btc_dask.storage.location import File, Location
lazy from btc_dask.sources.tables.rss import feed_rows
lazy from btc_dask.sources.tables.workbooks import workbook_batches
lazy from btc_dask.storage.web import download_table

_SUFFIX = re.compile(r"\.(?:(csv|tsv|tab|jsonl|ndjson|parquet|pq)|txt|json|xml|rss|atom|xls[xm])(?:\.gz)?$")
_START_BYTES = 2**16
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    rb"%PDF-": "a PDF",
    rb"SQLite format": "an SQLite database",
    rb"Obj\x01": "an Avro file",
    rb"ORC[\x00-\x1f]": "an ORC file",
    rb"ARROW1": "an Arrow file",
    rb"BZh\d1AY": "a bzip2 file",
    rb"\xfd7zXZ": "an xz file",
    rb"\x28\xb5\x2f\xfd": "a Zstandard file",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive",
    rb"\xff\xd8\xff|\x89PNG": "an image",
    rb"(?is)(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<(!doctype html|html|head|body|table)\b": "an HTML page",
    rb"(\xef\xbb\xbf)?\s*\[\s*[{\]]": "a JSON array",
}


def is_table(path: str, *, named: bool) -> bool:
    """Folders are full of other `.txt`, `.json`, `.xml` and `.xlsx` files, so those have to be `named`."""
    match = _SUFFIX.search(path.lower())
    return bool(match and (match[1] or named))


def is_parquet(path: str) -> bool:
    return path.lower().endswith((".parquet", ".pq"))


def read_tables(location: Location, required: Required, encoding: str | None) -> Iterator[Batch]:
    """A table in one file, or in those of a folder or glob."""
    root, files = expand(location)
    try:
        tables = [
            file
            for file in files
            if file.path == location.name
            or (is_table(file.path, named=root != location) and not is_leftover(file.path))
        ]
    except FileNotFoundError:
        raise SourceError(f"{location} does not exist") from None
    if not tables:
        raise SourceError(f"{location} holds no CSV, TSV, JSON Lines or Parquet table")
    for file in tables:
        yield from read_table(location if location.is_web else root / file.path, file, required, encoding)


def is_leftover(path: str) -> bool:
    """Of a program that has, or had, the table open."""
    return is_clutter(path) or bool(BOOKKEEPING.search(path)) or "/~$" in f"/{path}"


def read_table(location: Location, file: File, required: Required, encoding: str | None) -> Iterator[Batch]:
    if file.size > MAX_TABLE_BYTES and not is_parquet(file.path):
        raise SourceError(f"{location} is past the limit of {MAX_TABLE_BYTES:,} bytes")
    try:
        if location.is_web:
            raw, is_public = download_table(location.path)
        else:
            raw, is_public = open_file(location, file.size), None
        with raw:
            opened: IO[bytes] = gzip.GzipFile(fileobj=raw) if _start(raw)[:2] == b"\x1f\x8b" else raw  # type: ignore[assignment]
            for batch in _batches(opened, location, required, encoding):
                yield replace(batch, table=with_partitions(batch.table, file.path), is_public=is_public)
    except UnicodeError:
        advice = "name its encoding with --encoding, such as cp1252 or utf-16-le, or " * required.has_flags
        raise SourceError(
            f'{location} is not {encoding or "UTF-8"} text; {advice}save it as "CSV UTF-8"'
        ) from None
    except (pa.ArrowInvalid, OSError, EOFError, zlib.error) as error:
        raise SourceError(f"{location} cannot be read: {error}") from None


def _start(file: IO[bytes]) -> bytes:
    start = file.read(_START_BYTES)
    file.seek(0)
    return start


def _batches(file: IO[bytes], origin: Location, required: Required, encoding: str | None) -> Iterator[Batch]:
    start = _start(file)
    text = "".join(decoded(io.BytesIO(start), encoding or "utf-8", "replace")).lstrip()
    for pattern, kind in _OTHER_FORMATS.items():
        if re.match(pattern, start):
            raise SourceError(
                f"{origin} is {kind}; a table must be CSV, TSV, JSON Lines, Parquet, .xlsx, RSS or Atom"
            )
    if start.startswith(b"PAR1\x15") or is_parquet(origin.name):
        yield from parquet_batches(file, origin, required)
    elif start.startswith(b"PK\x03\x04"):
        yield from workbook_batches(file, origin, required)
    elif re.match(r"<([?!]|[\w:]+[ >\r\n]\s*(<|[\w:]+=))", text):
        yield from record_batches(feed_rows(file, text, encoding, origin), origin, required)
    elif not encoding and re.match(r"\0?[^\0]\0[^\0]\0", text):
        raise UnicodeError
    else:
        lines, is_json = Lines(file, encoding or "utf-8", origin), re.match(r'{\s*["}]', text)
        found = (
            record_batches(json_rows(lines, origin), origin, required)
            if is_json or "json" in origin.suffix
            else csv_batches(lines, origin, required)
        )
        yield from (replace(batch, damaged=str(origin) * lines.is_damaged) for batch in found)
