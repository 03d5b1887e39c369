"""CSV and TSV as people save them: any separator, a title above the header, empty rows."""

import importlib.util
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

import pyarrow as pa

from btc_dask.errors import SourceError
from btc_dask.sources.tables.batches import Batch, Required, cleaned, header_names
from btc_dask.storage.batching import batched
from btc_dask.storage.columns import column_name
from btc_dask.storage.location import Location

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # Lines.
_CELL_BYTES = 8  # What even an empty one takes.


def _own_parser() -> Any:
    """A second instance of the csv module's parser, whose limit on a cell is not the whole process's."""
    spec: Any = importlib.util.find_spec("_csv")
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(2**24)  # A description may be a whole web page.
    return parser


_CSV = _own_parser()


def csv_batches(text: Iterator[str], origin: Location, required: Required) -> Iterator[Batch]:
    head = list(islice(text, _HEADER_WITHIN))
    line, open_from = 0, None  # Where the last whole row ended; and the last cell, if no line end follows it.

    def rows() -> Iterator[list[str]]:
        nonlocal line, open_from
        last = None
        for row, lines in reader:
            if len(row) > len(header) and "".join(row[len(header) :]).strip():
                raise _CSV.Error(
                    f"{len(row)} cells under {len(header)} headers; quote cells that hold {delimiter!r}"
                )
            last = None
            if row != header and "".join(row).strip():  # Joined files repeat their header.
                yield row[: len(header)]
                last = None if lines[-1][-1] in "\r\n" else len(row) - 1
            line += len(lines)
        open_from = last

    try:
        line, delimiter = _find_header(head, origin, required)
        reader = _records(chain(head[line:], text), delimiter)
        header, lines = next(reader)
        line, names = line + len(lines), header_names(header, origin)
        for batch in batched(rows(), lambda row: len("".join(row)) + _CELL_BYTES * len(header)):
            cells = list(zip_longest(*batch, fillvalue=""))
            cells += [("",) * len(batch)] * (len(names) - len(cells))
            columns = {name: cleaned(column) for name, column in zip(names, cells, strict=True)}
            for name, written in zip(names, header, strict=True):
                if not written.strip() and columns[name].null_count == len(batch):
                    del columns[name]
            yield Batch(pa.table(columns), delimiter != ",", () if open_from is None else names[open_from:])
    except _CSV.Error as error:
        raise SourceError(f"{origin}, line {line + 1}: {error}") from None


def _records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[list[str], list[str]]]:
    """Each row, and the lines that it took.

    A stray quote within a line is read as spreadsheets read it. One that is never closed would swallow
    the rows after it, so a row of several lines must be quoted properly.
    """
    taken: list[str] = []

    def taking() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    for row in _CSV.reader(taking(), delimiter=delimiter, skipinitialspace=True):
        if len(taken) > 1:
            trimmed = (re.sub(rf'" +(?=[{delimiter}\r\n]|$)', '"', line) for line in taken)
            try:
                next(_CSV.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=True))
            except _CSV.Error:
                raise _CSV.Error("a quote is not closed") from None
        yield row, taken
        taken.clear()


def _find_header(lines: Sequence[str], origin: Location, required: Required) -> tuple[int, str]:
    """The first line with the required column, past any title, and the separator that shows it."""
    widest: list[str] = []
    for number, line in enumerate(lines):
        splits: dict[str, list[str]] = {
            one: next(_CSV.reader([line], delimiter=one, skipinitialspace=True), []) for one in _DELIMITERS
        }
        widest = max(
            widest, *([cell for cell in cells if cell.strip()] for cells in splits.values()), key=len
        )
        found = [one for one, cells in splits.items() if required.column in map(column_name, cells)]
        if found:
            delimiter = max(found, key=lambda one: len(splits[one]))
            return number, delimiter if len(splits[delimiter]) > 1 else "\t"  # One column: commas are text.
    raise required.missing(origin, widest)
