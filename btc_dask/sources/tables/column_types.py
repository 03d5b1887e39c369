"""Types for columns of text, decided over the whole table.

Each batch gives `Evidence`, evidence adds up, and the sum decides. So no type depends on which rows
came first, or on how they were split among workers.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import OptionError, SourceError, choices_hint
from btc_dask.sources.entries import UNTYPED
from btc_dask.sources.settings import COLUMN_TYPES, SourceOptions
from btc_dask.storage.columns import column_name, metadata_name, metadata_of, with_columns

_MISSING = r"^(?i:n/?a|#n/a|nan|null|none|-)$"
_BOOLEAN = r"^(?i:true|false)$"
_LEADING_ZERO = r"^0\d+$"
_SPACERS = " \u00a0\u202f'\u2019"  # They group thousands under either decimal mark.
_SIGN = "[-\u2212]?"


def _whole(grouping: str) -> str:
    # Longer ones are codes, and a float could not hold them.
    return rf"(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}([{grouping}{_SPACERS}]\d{{3}}){{1,4}})"


_MARKS = {"point": (".", ","), "comma": (",", ".")}  # For decimals, and for thousands.
_INTEGER = {mark: f"^{_SIGN}{_whole(grouping)}$" for mark, (_, grouping) in _MARKS.items()}
_NUMBER = {
    mark: rf"^{_SIGN}({_whole(grouping)}([{decimal}]\d+)?|[{decimal}]\d+)([eE][+-]?\d{{1,2}})?$"
    for mark, (decimal, grouping) in _MARKS.items()
}


@dataclass(frozen=True)
class Evidence:
    """How many of a column's cells, of those that are not empty, read as each type."""

    cells: int = 0
    booleans: int = 0
    leading_zeros: int = 0
    #: With a decimal point, and then with a decimal comma.
    point_integers: int = 0
    point_numbers: int = 0
    comma_integers: int = 0
    comma_numbers: int = 0
    #: Numbers with a mark, in files where only a point can be the decimal mark.
    bound_to_point: int = 0
    #: The lowest cell that is no number, and the lowest that the two marks read differently.
    odd: str = ""
    ambiguous: str = ""

    @property
    def mark(self) -> str | None:
        """The decimal mark, if this is a column of numbers that shows it."""
        if (
            self.point_numbers == self.comma_numbers
            or 2 * max(self.point_numbers, self.comma_numbers) <= self.cells
        ):
            return None
        return "point" if self.point_numbers > self.comma_numbers else "comma"


@dataclass(frozen=True)
class ColumnType:
    name: str  # One of COLUMN_TYPES, or "empty" while there is nothing to go by.
    #: The decimal mark, where the table, the user or an earlier run has shown it.
    mark: str | None = None
    #: Some cells do not fit. They become null, and their text is kept in `<column>_text`.
    has_odd_cells: bool = False


Types = dict[str, ColumnType]


def gather_evidence(table: pa.Table, decimal_commas: bool = False) -> dict[str, Evidence]:
    untyped = (name for name in metadata_of(table.schema) if table[name].type == UNTYPED)
    return {name: _evidence(table[name], decimal_commas) for name in untyped}


def _evidence(column: pa.ChunkedArray, decimal_commas: bool) -> Evidence:
    distinct = column.drop_null().value_counts()
    distinct = distinct.filter(pc.invert(pc.match_substring_regex(distinct.field("values"), _MISSING)))
    values, counts = distinct.field("values"), distinct.field("counts").to_numpy()

    def fits(pattern: str) -> Any:
        return pc.match_substring_regex(values, pattern).to_numpy(zero_copy_only=False)

    has_mark, boolean = fits("[.,]"), fits(_BOOLEAN)
    point_integer, point = fits(_INTEGER["point"]), fits(_NUMBER["point"])
    comma_integer, comma = (
        fits(kind["comma"]) & (decimal_commas | ~has_mark) for kind in (_INTEGER, _NUMBER)
    )
    masks = (
        boolean,
        fits(_LEADING_ZERO),
        point_integer,
        point,
        comma_integer,
        comma,
        point & has_mark & (not decimal_commas),
    )
    examples = (~(point | comma | boolean), point & comma & has_mark)
    fields: list[Any] = [
        int(counts.sum()),
        *(int(counts[mask].sum()) for mask in masks),
        *((pc.min(values.filter(mask)).as_py() or "")[:60] for mask in examples),
    ]
    return Evidence(*fields)


def decide_types(
    evidence: Mapping[str, Evidence], stored: dict[str, str], marks: dict[str, str], options: SourceOptions
) -> tuple[Types, list[str]]:
    """Each column's type and any warnings, given the last version's types and marks, and the user's."""
    forced = {column_name(name): kind.lower() for name, kind in (options.column_types or {}).items()}
    for name, kind in forced.items():
        if kind not in COLUMN_TYPES:
            raise OptionError(
                f'--column-types cannot make "{name}" {kind}; {choices_hint(kind, COLUMN_TYPES)}'
            )
    warnings = [
        f'--column-types names "{name}", which is no column of text'
        for name in forced.keys() - evidence.keys()
    ]
    if options.product_column:  # Like an id, it is a code: no cell may be lost for being no number.
        forced[metadata_name(column_name(options.product_column))] = "text"
    shown = {found.mark for found in evidence.values()} - {None}
    table_mark = shown.pop() if len(shown) == 1 else None
    types = {}
    for name, found in evidence.items():
        mark = found.mark or options.decimal or marks.get(name) or table_mark
        types[name] = _decide(name, found, mark, stored.get(name), forced.get(name), warnings)
    return types, warnings


def _decide(
    name: str, found: Evidence, mark: str | None, stored: str | None, forced: str | None, warnings: list[str]
) -> ColumnType:
    settled = forced or (stored if stored in COLUMN_TYPES else None)
    if settled == "text" or not found.cells:
        return ColumnType(settled or "empty")
    integers, numbers = found.point_integers, found.point_numbers
    if mark == "comma":
        integers, numbers = found.comma_integers, found.comma_numbers
    if settled == "boolean" or (not settled and found.booleans > numbers):
        kind, fitting = "boolean", found.booleans
    elif forced == "integer" or (settled != "number" and integers == numbers):
        kind, fitting = "integer", integers
    else:
        kind, fitting = "number", numbers
    odd, way_out = found.cells - fitting, f"--column-types {name}="
    example = f' such as "{found.odd}"' if found.odd else ""
    if not settled and (found.leading_zeros or odd > max(1, found.cells / 100) or odd >= fitting):
        if fitting > odd and not found.leading_zeros:
            warnings.append(f'"{name}" stays text for {odd:,} cells{example}; {way_out}{kind} overrides')
        return ColumnType("text")
    if odd > fitting and not forced:
        raise SourceError(
            f'"{name}" is stored as {settled}, but {odd:,} of {found.cells:,} cells are text{example}; '
            f"correct the table, or accept that with {way_out}text"
        )
    if mark == "comma" and found.bound_to_point:
        raise SourceError(
            f'"{name}" has decimal commas in some files and points in others; use one throughout'
        )
    if found.ambiguous and not mark:
        raise SourceError(
            f'"{name}" has "{found.ambiguous}", where the mark may be for decimals or for thousands; '
            "say which with --decimal point or --decimal comma"
        )
    if odd:
        warnings.append(f'"{name}" is {kind}, but {odd:,} cell(s){example} are not; see "{name}_text"')
    return ColumnType(kind, mark, odd > 0)


def apply_types(table: pa.Table, types: Types) -> pa.Table:
    for name, kind in types.items():
        text = table[name].cast(pa.string())
        if kind.name in {"text", "empty"}:
            table = with_columns(table, {name: text})
            continue
        mark = kind.mark or "point"
        pattern, target = {
            "boolean": (_BOOLEAN, pa.bool_()),
            "integer": (_INTEGER[mark], pa.int64()),
            "number": (_NUMBER[mark], pa.float64()),
        }[kind.name]
        fits, (decimal, grouping) = pc.match_substring_regex(text, pattern), _MARKS[mark]
        cells = pc.replace_substring_regex(pc.if_else(fits, text, None), f"[{grouping}{_SPACERS}]", "")
        cells = pc.replace_substring(pc.replace_substring(cells, decimal, "."), "\u2212", "-")
        table = with_columns(table, {name: cells.cast(target)})
        if kind.has_odd_cells:
            if f"{name}_text" in table.column_names:
                raise SourceError(
                    f'"{name}" has cells that are no {kind.name}; pass --column-types {name}=text'
                )
            table = table.append_column(f"{name}_text", pc.if_else(fits, None, text))
    return table
