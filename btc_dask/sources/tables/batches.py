"""What every kind of table shares: its batches, its headers, and its cells as text."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import SourceError
from btc_dask.sources.entries import UNTYPED
from btc_dask.storage.columns import check_columns, column_name

#: Columns that mark the last row of a file with no line end: the file and its `open_cells`, a line each.
OPEN_IN_TABLE, OPEN_IN_FEED = "_open_in_table", "_open_in_feed"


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
    #: If no line end follows the last row, the columns from its last cell on. It may be cut off there.
    open_cells: Sequence[str] = ()
    #: The file, if it holds NUL bytes, as one that was never written to its end does. They are left out.
    damaged: str = ""
    #: Whether a public web host gave the file. None if no web host did.
    is_public: bool | None = None
    #: No header declares the columns.
    has_optional_fields: bool = False


def with_open_end(
    table: pa.Table, column: str, batch: Batch, names: Mapping[str, str], origin: object
) -> pa.Table:
    """`table` has the batch's rows, and its columns under these `names`."""
    if not batch.open_cells:
        return table
    note = "\n".join([str(origin), *(names[name] for name in batch.open_cells if name in names)])
    return table.append_column(column, pa.array([None] * (len(table) - 1) + [note], pa.string()))


def header_names(header: Sequence[str], origin: object) -> list[str]:
    check_columns(len(header), origin)
    names = [column_name(written) or f"column_{number}" for number, written in enumerate(header, 1)]
    for name, count in Counter(names).items():
        if count > 1:
            raise SourceError(f'{origin} has {count} columns named "{name}"; rename all but one')
    return names


def cleaned(cells: Sequence[str | None]) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(pa.array(cells, UNTYPED))
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)
