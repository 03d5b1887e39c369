"""The sheets of an .xlsx workbook, with each cell as the text that says what it shows."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, Any

import openpyxl

from btc_dask.errors import SourceError
from btc_dask.sources.tables.batches import HEADER_WITHIN, Batch, Required, header_names, tables_of
from btc_dask.sources.tables.numbers import is_currency
from btc_dask.storage.columns import MOST_COLUMNS, column_name

#: Unpacked. Sheets are streamed, and the rest is held in memory at several times its size.
_MOST_IN_SHEETS, _MOST_TEXT, _MOST_ELSE = 2**30, 2**27, 2**24
_MOST_ROWS = 2**20  # Excel's own limit.
_BROKEN = (zipfile.BadZipFile, SyntaxError, LookupError, TypeError, ValueError, NotImplementedError)


def workbook_batches(file: IO[bytes], origin: object, required: Required) -> Iterator[Batch]:
    """Every visible sheet that has the header, as if each were a file of one table."""
    try:
        _check_parts(zipfile.ZipFile(file), origin)
        with warnings.catch_warnings(action="ignore"):  # They are about what it could not write back.
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        widest, is_found = list[str](), False
        for sheet in (one for one in workbook.worksheets if one.sheet_state == "visible"):
            for number, header in enumerate(_rows(sheet, 1, HEADER_WITHIN, MOST_COLUMNS + 1), 1):
                widest = max(widest, list(filter(None, header)), key=len)
                if required.fits(list(map(column_name, header))):
                    header = header[: max(at for at, cell in enumerate(header) if cell) + 1]
                    names, is_found = header_names(header, origin, required), True
                    rows = _rows(sheet, number + 1, _MOST_ROWS, len(header))
                    filled = (row for row in rows if row != header and "".join(row).strip())
                    yield from map(Batch, tables_of(header, names, filled))
                    break
    except SourceError:
        raise
    except _BROKEN as error:
        raise SourceError(f"{origin} is a broken workbook: {error}") from None
    if not is_found:
        raise required.missing(origin, widest)


def _check_parts(archive: zipfile.ZipFile, origin: object) -> None:
    names = archive.namelist()
    if "xl/workbook.xml" not in names:
        kinds = {"content.xml": "an OpenDocument file", "xl/workbook.bin": "a binary .xlsb workbook"}
        kind = next((kind for name, kind in kinds.items() if name in names), "a zip archive")
        raise SourceError(f"{origin} is {kind}, which cannot be read as a table; use CSV or .xlsx")
    for limit, pattern in (
        (_MOST_IN_SHEETS, r"xl/worksheets/"),
        (_MOST_TEXT, r"xl/sharedstrings"),
        (_MOST_ELSE, r"(?!xl/(worksheets/|sharedstrings|calcchain|drawings/|pivot|comments)).*\.(xml|rels)$"),
    ):
        size = sum(one.file_size for one in archive.infolist() if re.match(pattern, one.filename.lower()))
        if size > limit:
            raise SourceError(
                f"{origin} has parts that unpack to {size:,} bytes, past the limit of {limit:,}; "
                "save it as CSV"
            )


def _rows(sheet: Any, first: int, last: int, width: int) -> Iterator[list[str]]:
    """The bounds are given, since those that a sheet declares are often wrong."""
    for row in sheet.iter_rows(first, last, 1, width):
        yield ["" if cell.value is None else _text(cell) for cell in row]


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(timespec="seconds").removesuffix("T00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    digits, currency = _shown(cell.number_format)
    text = str(value) if isinstance(value, int) else f"{value:.15g}"
    is_ambiguous = currency and re.search(r"\.\d{3}$", text)  # The point might be taken to group thousands.
    return text.zfill(digits) + "0" * bool(is_ambiguous) + currency


@lru_cache(maxsize=1024)
def _shown(number_format: str) -> tuple[int, str]:
    """The digits that a code is padded to, as 7 to 007, and the currency."""
    if not number_format.strip("0"):
        return len(number_format), ""
    number_format = re.sub(r"(?:\\\S)+", lambda escaped: f'"{escaped[0][1::2]}"', number_format)
    literals = re.findall(r'\[\$([^]-]*)[^]]*]|"([^"]*)"|([$£€¥])', number_format)
    return 0, next((f" {one}" for found in literals if is_currency(one := "".join(found).strip())), "")
