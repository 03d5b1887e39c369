"""CSV, TSV, JSON Lines and Parquet files as people save them, read as batches of columns."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from btc_dask.errors import SourceError
from btc_dask.sources.files import expand, open_file
from btc_dask.sources.tables.batches import Batch, Required, cleaned, header_names
from btc_dask.sources.tables.delimited import csv_batches
from btc_dask.storage.batching import batched, gathered
from btc_dask.storage.columns import check_columns, column_name
from btc_dask.storage.location import File, Location

_SUFFIX = re.compile(r"\.(csv|tsv|tab|txt|jsonl|ndjson|json|parquet|pq)(\.gz)?$", re.IGNORECASE)
_JSON = json.JSONDecoder(parse_float=Decimal, strict=False)
_PARQUET_ROWS = 256  # Read at once. A file's own sizes do not tell how large a repeated cell makes them.


def table_format(path: str, *, named: bool) -> str | None:
    """`.txt` and `.json` count only if the user `named` the file: folders are full of others."""
    match = _SUFFIX.search(path)
    suffix = match[1].lower() if match else None
    if suffix is None or (suffix in {"txt", "json"} and not named):
        return None
    return "parquet" if suffix in {"parquet", "pq"} else "json" if "json" in suffix else "csv"


def read_tables(location: Location, required: Required) -> Iterator[Batch]:
    """A table in one file, or in those of a folder or glob."""
    root, files = expand(location)
    try:
        tables = [
            file
            for file in files
            if file.path == location.name or table_format(file.path, named=root != location)
        ]
    except FileNotFoundError:
        raise SourceError(f"{location} does not exist") from None
    if not tables:
        raise SourceError(f"{location} is no CSV, TSV, JSON Lines or Parquet table")
    for file in tables:
        yield from read_table(location if location.is_web else root / file.path, file, required)


def read_table(location: Location, file: File, required: Required) -> Iterator[Batch]:
    damaged, is_public = "", None

    def lines(text: Iterable[str]) -> Iterator[str]:
        nonlocal damaged
        for line in text:
            if "\0" in line:
                damaged, line = str(location), line.replace("\0", "")
            if line:
                yield line

    try:
        if location.is_web:
            from btc_dask.storage.web import download_table  # Slow to import, and most sources need none.

            raw, is_public = download_table(location.path)
        else:
            raw = open_file(location, file.size)
        with raw:
            opened: IO[bytes] = gzip.GzipFile(fileobj=raw) if file.path.lower().endswith(".gz") else raw  # type: ignore[assignment]
            kind = table_format(file.path, named=True)
            if kind == "parquet":
                found = _parquet_batches(opened, location, required)
            else:
                text = lines(io.TextIOWrapper(opened, encoding="utf-8-sig", newline=""))
                found = (_json_batches if kind == "json" else csv_batches)(text, location, required)
            yield from (replace(batch, damaged=damaged, is_public=is_public) for batch in found)
    except UnicodeDecodeError:
        raise SourceError(f'{location} is not UTF-8 text; save it as "CSV UTF-8"') from None
    except (pa.ArrowInvalid, OSError, EOFError, zlib.error) as error:
        raise SourceError(f"{location} cannot be read: {error}") from None


def json_cells(text: str) -> dict[str, str | None]:
    """A JSON object's fields as text, or a `ValueError`. Numbers keep every digit."""
    try:
        fields = _JSON.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(fields, dict):
        raise ValueError("it is no object")
    return {column_name(name): _json_cell(value) for name, value in fields.items()}


def _json_cell(value: Any) -> str | None:
    if isinstance(value, dict | list | bool):
        value = json.dumps(value, default=float, ensure_ascii=False)
    # Half of an escaped emoji is valid JSON, and invalid UTF-8.
    return None if value is None else str(value).encode(errors="replace").decode()


def fields_bytes(row: Mapping[str, str | None]) -> int:
    return sum(len(name) + len(cell or "") for name, cell in row.items())


def columns_of(rows: Sequence[Mapping[str, str | None]], origin: object) -> dict[str, pa.Array]:
    names = dict.fromkeys(name for row in rows for name in row if name)
    check_columns(len(names), origin)
    return {name: cleaned([row.get(name) for row in rows]) for name in names}


def _json_batches(text: Iterator[str], origin: Location, required: Required) -> Iterator[Batch]:
    def rows() -> Iterator[dict[str, str | None]]:
        for number, line in enumerate(text, 1):
            try:
                if line.strip():
                    yield json_cells(line)
            except ValueError as error:
                raise SourceError(f"{origin}, line {number}: not one JSON object a line ({error})") from None

    for number, batch in enumerate(batched(rows(), fields_bytes)):
        columns = columns_of(batch, origin)
        if number == 0 and required.column not in columns:
            raise required.missing(origin, columns)
        yield Batch(
            pa.table(
                {**columns, required.column: columns.get(required.column, cleaned([None] * len(batch)))}
            ),
            has_optional_fields=True,
        )


def _parquet_batches(file: IO[bytes], origin: Location, required: Required) -> Iterator[Batch]:
    parquet = open_parquet(file)
    if required.column not in map(column_name, parquet.schema_arrow.names):
        raise required.missing(origin, parquet.schema_arrow.names)
    yield from map(Batch, parquet_metadata(parquet, origin))


def open_parquet(file: IO[bytes]) -> pq.ParquetFile:
    """To be read a page at a time, and not a row group."""
    return pq.ParquetFile(file, buffer_size=2**22, pre_buffer=False)


def holds_bytes(kind: pa.DataType) -> bool:
    """Plain bytes, or Hugging Face's struct of `bytes` and `path`."""
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def parquet_metadata(parquet: pq.ParquetFile, origin: object) -> Iterator[pa.Table]:
    """Every column but those of bytes, with the types that the file declares."""
    wanted = [
        field.name
        for field in parquet.schema_arrow
        if (column_name(field.name) == "id" or not holds_bytes(field.type))
        and not field.name.startswith("__index_level_")
    ]
    names = header_names(wanted, origin)
    tables = (
        pa.table(list(map(_plain, batch.columns)), names) if wanted else pa.table(batch)
        for batch in parquet.iter_batches(_PARQUET_ROWS, columns=wanted, use_threads=False)
    )
    for some in gathered(tables):
        if wanted:
            yield pa.concat_tables(some).combine_chunks()
        else:
            yield pa.table({"": pa.nulls(sum(map(len, some)))}).drop_columns("")


def _plain(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type == pa.uuid():
        return pa.array([one and str(one) for one in column.to_pylist()], pa.string())
    if column.type in (pa.large_string(), pa.string_view()):
        return column.cast(pa.string())
    if pa.types.is_floating(column.type):  # NaN equals nothing, and would look changed on every run.
        return pc.if_else(pc.is_nan(column), None, column)
    return column
