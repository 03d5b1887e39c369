"""What every kind of table shares: its batches, its headers, and its cells as text."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import SourceError
from btc_dask.sources.entries import UNTYPED
from btc_dask.sources.exports.platforms import recognised
from btc_dask.storage.batching import batched
from btc_dask.storage.columns import check_columns, column_name

#: Columns that mark the last row of a file with no line end: the file and its `open_cells`, a line each.
OPEN_IN_TABLE, OPEN_IN_FEED = "_open_in_table", "_open_in_feed"
#: So many lines or rows may stand above a header.
HEADER_WITHIN = 50

_CELL_BYTES = 8  # What even an empty one takes.

Fields = Mapping[str, str | None]


@dataclass(frozen=True)
class Required:
    """The columns of which a table must have one, and what to do if it has none."""

    columns: Sequence[str]
    advice: str
    #: Whether a platform's export will do too, and whether those columns hold photos.
    takes_exports: bool = False
    are_photos: bool = False
    #: Whether the command has `--encoding`.
    has_flags: bool = True

    def fits(self, names: Collection[str]) -> bool:
        return any(one in names for one in self.columns) or self._is_export(names)

    def may_repeat(self, name: str, names: Collection[str]) -> bool:
        return (self.are_photos and name in self.columns) or self._is_export(names)

    def missing(self, origin: object, found: Iterable[str]) -> SourceError:
        if not (names := ", ".join(name[:40] for name in islice(filter(None, found), 30))):
            return SourceError(f"{origin} is empty where its header should be")
        return SourceError(f'{origin} has no "{self.columns[0]}" column (found: {names}); {self.advice}')

    def _is_export(self, names: Collection[str]) -> bool:
        return self.takes_exports and recognised(names) is not None


def named_by(flag: str, column: str) -> Required:
    return Required([column], f"name one with {flag}")


@dataclass(frozen=True)
class Batch:
    """Rows with a column for each header, in lower case. An empty cell is null."""

    table: pa.Table
    #: Cells are not separated by commas, so 1,5 may be a number.
    decimal_commas: bool = False
    #: If no line end follows the last row, the columns from its last cell on. It may be cut off there.
    open_cells: Sequence[str] = ()
    #: The file, if it holds NUL bytes, as one that was never written to its end does. They are left out.
    damaged: str = ""
    #: Whether a public web host gave the file. None if no web host did.
    is_public: bool | None = None
    #: No header declares the columns.
    has_optional_fields: bool = False
    #: The file, if it ends within a row that gives no item of its own.
    cut_off: str = ""
    #: Rows that were left out, since they name no photo.
    without_photo: int = 0
    #: The platform whose export it is.
    platform: str = ""


def with_open_end(
    table: pa.Table, column: str, batch: Batch, names: Mapping[str, str], origin: object
) -> pa.Table:
    """`table` ends with the batch's last row, and has its columns under these `names`."""
    if not batch.open_cells or not len(table):
        return table
    note = "\n".join([str(origin), *(names[name] for name in batch.open_cells if name in names)])
    return table.append_column(column, pa.array([None] * (len(table) - 1) + [note], pa.string()))


def header_names(header: Sequence[str], origin: object, required: Required | None = None) -> list[str]:
    check_columns(len(header), origin)
    names = [column_name(written) or f"column_{number}" for number, written in enumerate(header, 1)]
    for name, count in Counter(names).items():
        if count > 1 and not (required and required.may_repeat(name, names)):
            raise SourceError(f'{origin} has {count} columns named "{name}"; rename all but one')
    return names


def cleaned(cells: Sequence[str | None]) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(pa.array(cells, UNTYPED))
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def tables_of(
    header: Sequence[str], names: Sequence[str], rows: Iterable[Sequence[str]]
) -> Iterator[pa.Table]:
    """The cells under a repeated header become one, with a line for each."""
    for batch in batched(rows, lambda row: len("".join(row)) + _CELL_BYTES * len(header)):
        cells = list(zip_longest(*batch, fillvalue=""))
        cells += [("",) * len(batch)] * (len(names) - len(cells))
        columns: dict[str, pa.Array] = {}
        for name, written, column in zip(names, header, map(cleaned, cells), strict=True):
            if name in columns:
                both = pc.binary_join_element_wise(columns[name], column, pa.scalar("\n", UNTYPED))
                columns[name] = pc.coalesce(both, columns[name], column)
            elif written.strip() or column.null_count < len(batch):
                columns[name] = column
        yield pa.table(columns)


def fields_bytes(row: Fields) -> int:
    return sum(map(len, row)) + sum(map(len, filter(None, row.values())))


def columns_of(rows: Sequence[Fields], origin: object) -> dict[str, pa.Array]:
    names = dict.fromkeys(name for row in rows for name in row if name)
    check_columns(len(names), origin)
    return {name: cleaned([row.get(name) for row in rows]) for name in names}


def record_batches(rows: Iterable[Fields], origin: object, required: Required) -> Iterator[Batch]:
    """Of a file with no header. A field that one batch has is a column of all the later ones."""
    known: dict[str, None] = {}
    for batch in batched(rows, fields_bytes):
        columns = columns_of(batch, origin)
        check_columns(len(known := known | dict.fromkeys(columns)), origin)
        if not required.fits(known):
            raise required.missing(origin, known)
        table = pa.table({name: columns.get(name, pa.nulls(len(batch), UNTYPED)) for name in known})
        yield Batch(table, has_optional_fields=True)
