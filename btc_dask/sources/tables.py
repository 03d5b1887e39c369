"""CSV, TSV, JSON Lines and Parquet files as people save them, read as batches of columns."""

import csv
import gzip
import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice, zip_longest
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from btc_dask.errors import SourceError
from btc_dask.sources.entries import BATCH_ROWS, UNTYPED, File, batches, check_columns, column_name
from btc_dask.sources.files import expand, open_file
from btc_dask.storage import Location

_SUFFIX = re.compile(r"\.(csv|tsv|tab|txt|jsonl|ndjson|json|parquet|pq)(\.gz)?$", re.IGNORECASE)
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # Lines.
_JSON = json.JSONDecoder(parse_float=Decimal, strict=False)


@dataclass(frozen=True)
class Required:
    """The column that a table must have, and the flag that names another."""

    column: str
    flag: str

    def missing(self, origin: object, found: Iterable[str]) -> SourceError:
        names = ", ".join(name[:40] for name in islice(filter(None, found), 30)) or "nothing"
        return SourceError(
            f'{origin} has no "{self.column}" column (found: {names}); name one with {self.flag}'
        )


@dataclass(frozen=True)
class Batch:
    """Rows with a column for each header, in lower case. An empty cell is null."""

    table: pa.Table
    #: Cells are not separated by commas, so 1,5 may be a number.
    decimal_commas: bool = False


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
    try:
        with open_file(location, file.size) as raw:
            opened: IO[bytes] = gzip.GzipFile(fileobj=raw) if file.path.lower().endswith(".gz") else raw  # type: ignore[assignment]
            kind = table_format(file.path, named=True)
            if kind == "parquet":
                yield from _parquet_batches(opened, location, required)
            else:
                text = io.TextIOWrapper(opened, encoding="utf-8-sig", newline="")
                yield from (_json_batches if kind == "json" else _csv_batches)(text, location, required)
    except UnicodeDecodeError:
        raise SourceError(f'{location} is not UTF-8 text; save it as "CSV UTF-8"') from None
    except (pa.ArrowInvalid, OSError, EOFError, zlib.error) as error:
        raise SourceError(f"{location} cannot be read: {error}") from None


def _csv_batches(text: IO[str], origin: Location, required: Required) -> Iterator[Batch]:
    csv.field_size_limit(max(csv.field_size_limit(), 2**24))  # A description may be a whole web page.
    head = list(islice(text, _HEADER_WITHIN))
    skipped, delimiter = _find_header(head, origin, required)
    reader = _records(chain(head[skipped:], text), delimiter)
    line = skipped  # Where the last whole row ended.

    def rows() -> Iterator[list[str]]:
        nonlocal line
        for row, lines in reader:
            if len(row) > len(header) and "".join(row[len(header) :]).strip():
                raise csv.Error(
                    f"{len(row)} cells under {len(header)} headers; quote cells that hold {delimiter!r}"
                )
            if row != header and "".join(row).strip():  # Joined files repeat their header.
                yield row[: len(header)]
            line += lines

    try:
        header, lines = next(reader)
        line, names = skipped + lines, _names(header, origin)
        for batch in batches(rows()):
            cells = list(zip_longest(*batch, fillvalue=""))
            cells += [("",) * len(batch)] * (len(names) - len(cells))
            columns = {name: _cleaned(column) for name, column in zip(names, cells, strict=True)}
            for name, written in zip(names, header, strict=True):
                if not written.strip() and columns[name].null_count == len(batch):
                    del columns[name]
            yield Batch(pa.table(columns), delimiter != ",")
    except csv.Error as error:
        raise SourceError(f"{origin}, line {line + 1}: {error}") from None


def _records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[list[str], int]]:
    """Each row, and how many lines it took.

    A stray quote within a line is read as spreadsheets read it. One that is never closed would swallow
    the rows after it, so a row of several lines must be quoted properly.
    """
    taken: list[str] = []

    def taking() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    for row in csv.reader(taking(), delimiter=delimiter, skipinitialspace=True):
        if len(taken) > 1:
            trimmed = (re.sub(rf'" +(?=[{delimiter}\r\n]|$)', '"', line) for line in taken)
            try:
                next(csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=True))
            except csv.Error:
                raise csv.Error("a quote is not closed") from None
        yield row, len(taken)
        taken.clear()


def _find_header(lines: Sequence[str], origin: Location, required: Required) -> tuple[int, str]:
    """The first line with the required column, past any title, and the separator that shows it."""
    widest: list[str] = []
    for number, line in enumerate(lines):
        splits = {
            one: next(csv.reader([line], delimiter=one, skipinitialspace=True), []) for one in _DELIMITERS
        }
        widest = max(
            widest, *([cell for cell in cells if cell.strip()] for cells in splits.values()), key=len
        )
        found = [one for one, cells in splits.items() if required.column in map(column_name, cells)]
        if found:
            delimiter = max(found, key=lambda one: len(splits[one]))
            return number, delimiter if len(splits[delimiter]) > 1 else "\t"  # One column: commas are text.
    raise required.missing(origin, widest)


def _names(header: Sequence[str], origin: object) -> list[str]:
    check_columns(len(header), origin)
    names = [column_name(written) or f"column_{number}" for number, written in enumerate(header, 1)]
    for name, count in Counter(names).items():
        if count > 1:
            raise SourceError(f'{origin} has {count} columns named "{name}"; rename all but one')
    return names


def _cleaned(cells: Sequence[str | None]) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(pa.array(cells, UNTYPED))
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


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


def columns_of(rows: Sequence[Mapping[str, str | None]], origin: object) -> dict[str, pa.Array]:
    names = dict.fromkeys(name for row in rows for name in row if name)
    check_columns(len(names), origin)
    return {name: _cleaned([row.get(name) for row in rows]) for name in names}


def _json_batches(text: IO[str], origin: Location, required: Required) -> Iterator[Batch]:
    def rows() -> Iterator[dict[str, str | None]]:
        for number, line in enumerate(text, 1):
            try:
                if line.strip():
                    yield json_cells(line)
            except ValueError as error:
                raise SourceError(f"{origin}, line {number}: not one JSON object a line ({error})") from None

    for number, batch in enumerate(batches(rows())):
        columns = columns_of(batch, origin)
        if number == 0 and required.column not in columns:
            raise required.missing(origin, columns)
        yield Batch(
            pa.table(
                {**columns, required.column: columns.get(required.column, _cleaned([None] * len(batch)))}
            )
        )


def _parquet_batches(file: IO[bytes], origin: Location, required: Required) -> Iterator[Batch]:
    parquet = pq.ParquetFile(file)
    if required.column not in map(column_name, parquet.schema_arrow.names):
        raise required.missing(origin, parquet.schema_arrow.names)
    yield from map(Batch, parquet_metadata(parquet, origin))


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
    for batch in parquet.iter_batches(BATCH_ROWS, columns=wanted, use_threads=False):
        columns = zip(_names(batch.schema.names, origin), map(_plain, batch.columns), strict=True)
        yield pa.table(dict(columns)) if wanted else pa.table({"": pa.nulls(len(batch))}).drop_columns("")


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


def as_text(column: Any, name: str) -> Any:
    """Ids, paths, keys and labels are text, whatever type a file gave them. Empty is null."""
    if pa.types.is_floating(column.type) and pc.all(pc.equal(column, pc.floor(column))).as_py():
        column = column.cast(pa.int64(), safe=False)  # pandas turns whole numbers into floats beside a gap.
    try:
        text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    except pa.ArrowException:
        raise SourceError(
            f'the column "{name}" holds {column.type} values, which cannot serve as text'
        ) from None
    return pc.if_else(pc.equal(text, ""), None, text)
