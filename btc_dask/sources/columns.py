"""Types for columns of text, decided over the whole table.

Each batch gives `Evidence`, evidence adds up, and the sum decides. So no type depends on which rows
came first, or on how they were split among workers.
"""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import OptionError, SourceError, choices_hint
from btc_dask.sources.entries import UNTYPED, column_name, metadata_of, with_column
from btc_dask.sources.settings import COLUMN_TYPES

_MISSING = r"^(?i:n/?a|#n/a|nan|null|none|-)$"
_BOOLEAN = r"^(?i:true|false)$"
_LEADING_ZERO = r"^0\d+$"


def _number(point: str, comma: str) -> str:
    whole = rf"(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}({comma}\d{{3}}){{1,4}})"
    return rf"^-?({whole}({point}\d+)?|{point}\d+)([eE][+-]?\d{{1,2}})?$"


_INTEGER = r"^-?(0|[1-9]\d{0,14})$"  # Longer ones are codes, and a float could not hold them.
_WITH_POINT, _WITH_COMMA = _number(r"\.", ","), _number(",", r"\.")


@dataclass(frozen=True)
class Evidence:
    """How many of a column's cells, of those that are not empty, read as each type."""

    cells: int = 0
    integers: int = 0
    with_point: int = 0
    with_comma: int = 0
    booleans: int = 0
    leading_zeros: int = 0
    #: The lowest cell that is no number, and the lowest with a comma that reads both ways.
    odd: str = ""
    ambiguous: str = ""

    def __add__(self, other: Self) -> Self:
        pairs = zip(astuple(self), astuple(other), strict=True)
        sums: list[Any] = [a + b if isinstance(a, int) else min(a or b, b or a) for a, b in pairs]
        return type(self)(*sums)


@dataclass(frozen=True)
class ColumnType:
    name: str  # One of COLUMN_TYPES, or "empty" while there is nothing to go by.
    decimal_comma: bool = False
    #: Some cells do not fit. They become null, and their text is kept in `<column>_text`.
    has_odd_cells: bool = False


def gather_evidence(table: pa.Table, decimal_commas: bool = False) -> dict[str, Evidence]:
    untyped = (name for name in metadata_of(table.schema) if table[name].type == UNTYPED)
    return {name: _evidence(table[name], decimal_commas) for name in untyped}


def add_evidence(*found: Mapping[str, Evidence]) -> dict[str, Evidence]:
    names = dict.fromkeys(name for one in found for name in one)
    return {name: sum((one[name] for one in found if name in one), Evidence()) for name in names}


def _evidence(column: pa.ChunkedArray, decimal_commas: bool) -> Evidence:
    distinct = column.drop_null().value_counts()
    distinct = distinct.filter(pc.invert(pc.match_substring_regex(distinct.field("values"), _MISSING)))
    values, counts = distinct.field("values"), distinct.field("counts").to_numpy()
    patterns = (_INTEGER, _WITH_POINT, _WITH_COMMA if decimal_commas else _INTEGER, _BOOLEAN, _LEADING_ZERO)
    fits = [pc.match_substring_regex(values, pattern).to_numpy(zero_copy_only=False) for pattern in patterns]
    has_comma = pc.match_substring(values, ",").to_numpy(zero_copy_only=False)
    examples = (~(fits[1] | fits[2] | fits[3]), fits[1] & fits[2] & has_comma)
    odd, ambiguous = ((pc.min(values.filter(mask)).as_py() or "")[:60] for mask in examples)
    return Evidence(int(counts.sum()), *(int(counts[mask].sum()) for mask in fits), odd, ambiguous)  # type: ignore[call-arg, arg-type]


def decide_types(
    evidence: Mapping[str, Evidence], stored: Mapping[str, str], named: Mapping[str, str]
) -> tuple[dict[str, ColumnType], list[str]]:
    """Each column's type and any warnings, given the last version's types and the user's."""
    forced = {column_name(name): kind.lower() for name, kind in named.items()}
    for name, kind in forced.items():
        if kind not in COLUMN_TYPES:
            raise OptionError(
                f'--column-types cannot make "{name}" {kind}; {choices_hint(kind, COLUMN_TYPES)}'
            )
    warnings = [
        f'--column-types names "{name}", which is no column of text'
        for name in forced
        if name not in evidence
    ]
    types = {
        name: _decide(name, found, stored.get(name), forced.get(name), warnings)
        for name, found in evidence.items()
    }
    return types, warnings


def _decide(
    name: str, found: Evidence, stored: str | None, forced: str | None, warnings: list[str]
) -> ColumnType:
    settled = forced or (stored if stored in COLUMN_TYPES else None)
    if settled == "text" or not found.cells:
        return ColumnType(settled or "empty")
    numbers = max(found.with_point, found.with_comma)
    if settled == "boolean" or (not settled and found.booleans > numbers):
        kind, fitting = "boolean", found.booleans
    elif forced == "integer" or (settled != "number" and found.integers == numbers):
        kind, fitting = "integer", found.integers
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
    if found.ambiguous and found.with_point == found.with_comma:
        raise SourceError(
            f'"{name}" has "{found.ambiguous}", where the comma may mark decimals or thousands; '
            f"write the numbers with a decimal point and no grouping, or keep them with {way_out}text"
        )
    if odd:
        warnings.append(
            f'"{name}" is {kind}, but {odd:,} cell(s){example} are not; their text is in "{name}_text"'
        )
    return ColumnType(kind, found.with_comma > found.with_point, odd > 0)


def apply_types(table: pa.Table, types: Mapping[str, ColumnType]) -> pa.Table:
    for name, kind in types.items():
        text = table[name].cast(pa.string())
        if kind.name in {"text", "empty"}:
            table = with_column(table, name, text)
            continue
        number = _WITH_COMMA if kind.decimal_comma else _WITH_POINT
        fits = pc.match_substring_regex(
            text, {"boolean": _BOOLEAN, "integer": _INTEGER}.get(kind.name, number)
        )
        cells = pc.replace_substring(pc.if_else(fits, text, None), "." if kind.decimal_comma else ",", "")
        target = {"boolean": pa.bool_(), "integer": pa.int64()}.get(kind.name, pa.float64())
        table = with_column(table, name, pc.replace_substring(cells, ",", ".").cast(target))
        if kind.has_odd_cells:
            if f"{name}_text" in table.column_names:
                raise SourceError(
                    f'"{name}" has cells that are no {kind.name}; pass --column-types {name}=text'
                )
            table = table.append_column(f"{name}_text", pc.if_else(fits, None, text))
    return table
