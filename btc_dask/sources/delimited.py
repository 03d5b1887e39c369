"""CSV and TSV as people save them: any separator, a title above the header, empty rows."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import IO

import pyarrow as pa
from toolz import partition_all

from btc_dask.errors import SourceError
from btc_dask.sources.cells import Batch, Required, cleaned, header_names
from btc_dask.sources.entries import BATCH_ROWS, column_name
from btc_dask.storage import Location

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # Lines.


def csv_batches(text: IO[str], origin: Location, required: Required) -> Iterator[Batch]:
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
        line, names = skipped + lines, header_names(header, origin)
        for batch in partition_all(BATCH_ROWS, rows()):
            cells = list(zip_longest(*batch, fillvalue=""))
            cells += [("",) * len(batch)] * (len(names) - len(cells))
            columns = {name: cleaned(column) for name, column in zip(names, cells, strict=True)}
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
