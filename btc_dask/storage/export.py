"""Tables of results as files: Parquet, CSV, JSON or JSON Lines."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import IO

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from btc_dask.storage.location import Location

_FORMULA = r"^([\s\p{Z}]*[=+\-@]|[\t\r])"
_ROWS_AT_ONCE = 2**16
_NEVER_TEXT = [
    getattr(pa.types, f"is_{kind}")
    for kind in ("null", "boolean", "integer", "floating", "decimal", "date", "time", "timestamp", "duration")
]


def write_tables(tables: Iterable[pa.Table], out: Location) -> int:
    """One file from at least one table, whole or not at all. Gives its rows."""
    tables, counts = iter(tables), []
    first = next(tables)

    def batches() -> Iterator[pa.RecordBatch]:
        for table in chain([first], tables):
            counts.append(len(table))
            yield from table.to_batches(_ROWS_AT_ONCE)

    with out.writing() as file:
        _WRITERS[out.suffix](first.schema, batches(), file)
    return sum(counts)


def _parquet(schema: pa.Schema, batches: Iterable[pa.RecordBatch], file: IO[bytes]) -> None:
    with pq.ParquetWriter(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _csv(schema: pa.Schema, batches: Iterable[pa.RecordBatch], file: IO[bytes]) -> None:
    names = _for_spreadsheets(pa.array(schema.names)).to_pylist()

    def cells(batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch(list(map(_for_spreadsheets, batch.columns)), names)

    with pyarrow.csv.CSVWriter(file, cells(pa.RecordBatch.from_pylist([], schema)).schema) as writer:
        for batch in batches:
            writer.write_batch(cells(batch))


def _for_spreadsheets(column: pa.Array) -> pa.Array:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _for_spreadsheets(column.dictionary_decode())
    if any(is_kind(kind) for is_kind in _NEVER_TEXT):
        return column
    if kind not in (pa.string(), pa.large_string(), pa.string_view()):
        column = pa.array([None if one is None else _cell(one) for one in column.to_pylist()], pa.string())
    return pc.replace_substring_regex(column.cast(pa.large_string()), _FORMULA, r"'\1")


def _cell(value: object) -> str:
    """As in JSON, so other bytes than text are in Base64."""
    if isinstance(value, bytes):
        with suppress(UnicodeError):
            return value.decode()
    text = value if isinstance(value, str) else _json(value).decode()
    return msgspec.json.decode(text) if text != value and text.startswith('"') else text


def _json(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=str)


def _json_lines(_: pa.Schema, batches: Iterable[pa.RecordBatch], file: IO[bytes]) -> None:
    for batch in batches:
        file.writelines(_json(row) + b"\n" for row in batch.to_pylist())


def _json_list(_: pa.Schema, batches: Iterable[pa.RecordBatch], file: IO[bytes]) -> None:
    rows = (row for batch in batches for row in batch.to_pylist())
    file.write(b"[")
    file.writelines(b",\n"[not at :] + _json(row) for at, row in enumerate(rows))
    file.write(b"\n]\n")


_WRITERS: dict[str, Callable[[pa.Schema, Iterable[pa.RecordBatch], IO[bytes]], None]] = {
    "parquet": _parquet,
    "csv": _csv,
    "json": _json_list,
    "jsonl": _json_lines,
}
FORMATS = tuple(_WRITERS)
