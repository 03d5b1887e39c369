"""CSV and TSV as people save them: any separator, a title above the header, empty rows."""

import importlib.util
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from btc_dask.errors import SourceError
from btc_dask.sources.tables.batches import HEADER_WITHIN, Batch, Required, header_names, tables_of
from btc_dask.storage.columns import column_name

_DELIMITERS = ",;\t|"
_QUOTED, _OPEN = re.compile(r' *"((?:[^"]+|"")*+)" *'), re.compile(r' *"(?:[^"]+|"")*+')

#: A row's cells, and the lines that it took.
Rows = Iterator[tuple[list[str], list[str]]]


def _own_parser() -> Any:
    """A second instance of the csv module's parser, whose limit on a cell is not the whole process's."""
    spec: Any = importlib.util.find_spec("_csv")
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(2**24)  # A description may be a whole web page.
    return parser


_CSV = _own_parser()


def csv_batches(text: Iterable[str], origin: object, required: Required) -> Iterator[Batch]:
    """The `text` is read more than once."""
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
        head = list(islice(text, HEADER_WITHIN))
        line, delimiter = _find_header(head, origin, required)
        header, lines = next(_records(head[line:], delimiter))
        line, names = line + len(lines), header_names(header, origin, required)
        if delimiter == "\t":
            seen = Counter(header=lines[0].count('"'))
            with suppress(_CSV.Error):  # The reading proper meets it too, and knows the line.
                deque(_tab_records(islice(text, line, None), len(header), seen, is_trial=True), 0)
            reader = _tab_records(islice(text, line, None), len(header), seen, is_trial=False)
        else:
            reader = _records(islice(text, line, None), delimiter)
        for table in tables_of(header, names, rows()):
            yield Batch(table, delimiter != ",", () if open_from is None else names[open_from:])
    except _CSV.Error as error:
        raise SourceError(f"{origin}, line {line + 1}: {error}") from None


def _records(lines: Iterable[str], delimiter: str) -> Rows:
    """A stray quote within a line is read as spreadsheets read it.

    One that is never closed would swallow the rows after it, so a row of several lines needs proper quotes.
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


def _tab_records(lines: Iterator[str], width: int, seen: Counter[str], is_trial: bool) -> Rows:
    """Some programs quote cells between tabs, and others write a quote like any letter.

    A trial counts the signs of either in `seen`. They decide whether `"Classic"` keeps its quotes.
    """
    keeps_quotes, ahead = seen["stray"] and not seen["quoting"] + seen["header"], deque[str]()

    def upcoming() -> Iterator[str]:
        for line in lines:
            yield line
            while ahead:
                yield ahead.popleft()

    def unquoted(cell: str) -> str:
        if not (match := _QUOTED.fullmatch(cell)):
            seen["stray"] += '"' in cell
            return cell
        seen["quoting"] += '""' in match[1]
        return cell if keeps_quotes else match[1].replace('""', '"')

    for line in (rest := upcoming()):
        if '"' not in line:
            if not is_trial:
                yield line.rstrip("\r\n").split("\t"), [line]
            continue
        cells = line.rstrip("\r\n").split("\t")
        opened = next((at for at, cell in enumerate(cells) if _OPEN.fullmatch(cell)), None)
        while opened is not None and not (ahead and ahead[-1].strip()) and (following := next(lines, "")):
            ahead.append(following)
        if opened is None or (
            not seen["header"] and _are_rows(line, ahead[-1] if ahead else "", opened, width)
        ):
            yield list(map(unquoted, cells)), [line]
        else:
            seen["quoting"] += 1
            yield next(_records(chain([line], rest), "\t"))


def _are_rows(line: str, following: str, opened: int, width: int) -> bool:
    """Whether a line with an open quote, and the next, are two rows. A quoted cell seldom has tabs."""
    if len(line.rstrip().split("\t")) > width:
        return False
    tabs = line.count("\t")
    if not following.strip():
        return (tabs + 1 >= width or tabs > opened) and line[-1] in "\r\n"
    more = following.count("\t")
    if following[0] == "\t" and min(tabs, more) + 1 < width:  # Indented text.
        return False
    would_quote_tabs = tabs > opened or "\t" in following.partition('"')[0]
    return more > 0 if would_quote_tabs else tabs + more >= width


def _find_header(lines: Sequence[str], origin: object, required: Required) -> tuple[int, str]:
    """The first line with the required column, past any title, and the separator that shows it."""
    widest: list[str] = []
    for number, line in enumerate(lines):
        splits: dict[str, list[str]] = {
            one: next(_CSV.reader([line], delimiter=one, skipinitialspace=True), []) for one in _DELIMITERS
        }
        widest = max(
            widest, *([cell for cell in cells if cell.strip()] for cells in splits.values()), key=len
        )
        if found := [one for one, cells in splits.items() if required.fits(list(map(column_name, cells)))]:
            delimiter = max(found, key=lambda one: len(splits[one]))
            return number, delimiter if len(splits[delimiter]) > 1 else "\t"  # One column: commas are text.
    raise required.missing(origin, widest)
