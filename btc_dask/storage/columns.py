"""The columns of an Arrow table: what they are called, and a few steps that Arrow lacks."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import OptionError, SourceError, choices_hint

MOST_COLUMNS = 1000

_TAKEN = {"id", "query", "rank", "distance"}


def column_name(written: str) -> str:
    """Columns are known in lower case, without spaces around them."""
    return written.strip().lower()


def metadata_name(name: str) -> str:
    """A column named like one of a result's, or like an internal one, is kept under another name."""
    return f"item_{name.lstrip('_')}" if name in _TAKEN or name.startswith("_") else name


def find_column(written: object, columns: Sequence[str], holder: str = "the index") -> str:
    """The column that a user means."""
    name = column_name(str(written))
    if name not in columns and (name := metadata_name(name)) not in columns:
        raise OptionError(f'{holder} has no column "{written}"; {choices_hint(str(written), columns)}')
    return name


def metadata_of(schema: pa.Schema) -> list[str]:
    return [name for name in schema.names if name != "id" and not name.startswith("_")]


def check_columns(count: int, origin: object) -> None:
    if count > MOST_COLUMNS:
        raise SourceError(f"{origin} has {count:,} columns, past the limit of {MOST_COLUMNS:,}")


def with_columns(table: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
    """Each replaces the column of its name, or is added at the end."""
    for name, values in columns.items():
        at = table.schema.get_field_index(name)
        table = table.set_column(at, name, values) if at >= 0 else table.append_column(name, values)
    return table


def first_repeat(sorted_keys: pa.ChunkedArray) -> int | None:
    """The position of the first key that equals the next."""
    at: int = (
        pc.index(pc.equal(sorted_keys[1:], sorted_keys[:-1]), True).as_py() if len(sorted_keys) > 1 else -1
    )
    return at if at >= 0 else None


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


def by_id(table: pa.Table, other: pa.Table) -> pa.Table:
    """Row for row with the `other`: that of the same id, or nulls."""
    return table.take(pc.index_in(other["id"], table["id"]))


def count(flags: pa.ChunkedArray) -> int:
    return pc.sum(flags).as_py() or 0
