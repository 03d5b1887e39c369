"""Types for columns of text, decided over the whole table."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from toolz import groupby

from btc_dask.errors import OptionError, SourceError, choices_hint
from btc_dask.sources.settings import COLUMN_TYPES, SourceOptions
from btc_dask.sources.tables.dates import ORDERS, as_iso
from btc_dask.sources.tables.evidence import BOOLEAN, Evidence
from btc_dask.sources.tables.numbers import as_numbers, has_no_cents, narrowed, split_prices, symbol_of
from btc_dask.storage.columns import column_name, metadata_name, with_columns
from btc_dask.store.manifest import Snapshot

_CODES = re.compile(r"size|code|sku|version|model|dimension|number|\bref")


@dataclass(frozen=True)
class ColumnType:
    #: One of COLUMN_TYPES. The next run decides anew if it is "empty" or "ambiguous date".
    name: str
    #: The decimal mark or the order of a date, where the table, the user or an earlier run has shown it.
    notation: str | None = None
    #: Some cells do not fit. They become null, and their text is kept in `<column>_text`.
    has_odd_cells: bool = False
    #: The spellings of its one currency.
    currency: tuple[str, ...] = ()


Types = dict[str, ColumnType]


def decide_types(
    evidence: Mapping[str, Evidence],
    last: Snapshot | None,
    options: SourceOptions,
) -> tuple[Types, list[str]]:
    """Each column's type and any warnings, given the last version's and the user's."""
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
    stored, currencies = (last.columns, last.currencies) if last else ({}, {})
    types, notations = {}, last.decimal_marks | last.date_orders if last else {}
    for name, found in evidence.items():
        decision = _Decision(name, found, stored.get(name), forced.get(name), currencies.get(name), warnings)
        earlier = notations.get(name)
        if decision.settled == "text" or not found.cells:
            types[name] = ColumnType(decision.settled or "empty", earlier)
        elif decision.is_about_dates:
            types[name] = decision.date(earlier if earlier in ORDERS else None)
        else:
            earlier = None if earlier in ORDERS else earlier
            types[name] = decision.number(
                found.mark or options.decimal or earlier or _by_price(found) or table_mark
            )
    return types, warnings


def _by_price(found: Evidence) -> str | None:
    """¥1.200 is whole, and so is $1,200. 3.499 € may be what a litre costs."""
    if not (found.ambiguous and found.currencies):
        return None
    mark = {found.point_integers: "point", found.comma_integers: "comma"}.get(found.point_numbers)
    is_english = mark == "point" and all(
        symbol_of(one)[-1] in "$£₹" and one != "R$" for one in found.currencies
    )
    return mark if is_english or all(map(has_no_cents, found.currencies)) else None


@dataclass(frozen=True)
class _Decision:
    name: str
    found: Evidence
    stored: str | None
    forced: str | None
    stored_currency: str | None
    warnings: list[str]

    @property
    def settled(self) -> str | None:
        kind = self.forced or (self.stored if self.stored in COLUMN_TYPES else None)
        return "date" if kind in ORDERS else kind

    @property
    def is_about_dates(self) -> bool:
        dates = max(self.found.dmy_dates, self.found.mdy_dates)
        are_codes = self.found.short_dates >= dates and _CODES.search(self.name)
        return self.settled == "date" if self.settled else 2 * dates > self.found.cells and not are_codes

    def date(self, earlier: str | None) -> ColumnType:
        found, fitting = self.found, {"dmy": self.found.dmy_dates, "mdy": self.found.mdy_dates}
        shown = None if fitting["dmy"] == fitting["mdy"] else max(fitting, key=fitting.__getitem__)
        fitting["ymd"] = max(found.ymd_dates, found.short_dates)
        if may_be_ymd := shown == "dmy" and found.ymd_dates >= found.dmy_dates:
            shown = None
        order = self.forced if self.forced in ORDERS else earlier if earlier == "ymd" else shown or earlier
        if earlier and order != earlier and found.ambiguous_date and self.forced not in ORDERS:
            raise SourceError(
                f'"{self.name}" had the order {earlier} and now has dates in {order}, which would turn '
                f'"{found.ambiguous_date}" around; correct them, or pass --column-types {self.name}={order}'
            )
        if (found.ambiguous_date or may_be_ymd) and not order:
            self.warnings.append(
                f'"{self.name}" has no date that shows whether the day comes first, so it cannot be '
                f"filtered on; say which with --column-types {self.name}=dmy, or mdy or ymd"
            )
            return ColumnType("ambiguous date")
        return self._unless_odd("date", fitting[order or "dmy"], order)

    def number(self, mark: str | None) -> ColumnType:
        name, found, settled = self.name, self.found, self.settled
        integers, numbers = found.point_integers, found.point_numbers
        if mark == "comma":
            integers, numbers = found.comma_integers, found.comma_numbers
        if settled == "boolean" or (not settled and found.booleans > numbers):
            return self._unless_odd("boolean", found.booleans, None)
        is_whole = self.forced == "integer" or (settled != "number" and integers == numbers)
        kind, fitting = ("integer", integers) if is_whole else ("number", numbers)
        currency, *others = self._currencies()
        if self.stored_currency and currency and symbol_of(currency[0]) != symbol_of(self.stored_currency):
            self.warnings.append(f'"{name}" was in {self.stored_currency}, and is now in {currency[0]}')
        if others and 2 * fitting > found.cells:
            mixed = f'"{name}" mixes the currencies {", ".join(one[0] for one in [currency, *others][:5])}'
            if not settled:
                self.warnings.append(
                    f"{mixed}, so it stays text; --column-types {name}=number keeps the first"
                )
                return ColumnType("text")
            self.warnings.append(f"{mixed}; only prices in the first are compared")
        foreign = sum(count for one, count in found.currencies.items() if one not in currency)
        decided = self._unless_odd(kind, fitting, mark, foreign)
        if decided.name != "text" and mark == "comma" and found.bound_to_point:
            raise SourceError(f'"{name}" has both decimal commas and decimal points; use one throughout')
        if decided.name != "text" and found.ambiguous and not mark:
            raise SourceError(
                f'"{name}" has "{found.ambiguous}", where the mark may be for decimals or for thousands; '
                "say which with --decimal point or --decimal comma"
            )
        return ColumnType(decided.name, decided.notation, decided.has_odd_cells, currency)

    def _currencies(self) -> list[tuple[str, ...]]:
        """The spellings of each: the stored one, and then the commonest."""
        counts = self.found.currencies
        if len(counts) < 2:
            return [tuple(counts)]
        groups = map(tuple, groupby(symbol_of, sorted(counts)).values())
        return sorted(
            groups, key=lambda one: (self.stored_currency not in one, -sum(map(counts.__getitem__, one)))
        )

    def _unless_odd(self, kind: str, fitting: int, notation: str | None, foreign: int = 0) -> ColumnType:
        name, found = self.name, self.found
        odd, way_out = found.cells - fitting, f"--column-types {name}="
        example = f' such as "{found.odd}"' if found.odd else ""
        if not self.settled and (found.leading_zeros or odd > max(1, found.cells / 100) or odd >= fitting):
            if fitting > odd and not found.leading_zeros:
                self.warnings.append(
                    f'"{name}" stays text for {odd:,} cells{example}; {way_out}{kind} overrides'
                )
            return ColumnType("text")
        if odd > fitting and not self.forced:
            raise SourceError(
                f'"{name}" is stored as {self.settled}, but {odd:,} of {found.cells:,} cells are text'
                f"{example}; correct the table, or accept that with {way_out}text"
            )
        if odd := odd + foreign:
            self.warnings.append(
                f'"{name}" is {kind}, but {odd:,} cell(s){example} are not; see "{name}_text"'
            )
        return ColumnType(kind, notation, odd > 0)


def apply_types(table: pa.Table, types: Types) -> pa.Table:
    for name, kind in types.items():
        cells = text = table[name].cast(pa.string())
        if kind.name in ("boolean", "integer", "number", "date"):
            distinct = pc.dictionary_encode(text.combine_chunks())
            cells = _typed(narrowed(distinct.dictionary), kind).take(distinct.indices)
        table = with_columns(table, {name: cells})
        if kind.has_odd_cells:
            if f"{name}_text" in table.column_names:
                raise SourceError(
                    f'"{name}" has cells that are no {kind.name}; pass --column-types {name}=text'
                )
            table = table.append_column(f"{name}_text", pc.if_else(cells.is_null(), text, None))
    return table


def _typed(text: pa.Array, kind: ColumnType) -> pa.Array:
    if kind.name == "date":
        return as_iso(text, kind.notation or "dmy")
    if kind.name == "boolean":
        return pc.if_else(pc.match_substring_regex(text, BOOLEAN), text, None).cast(pa.bool_())
    if kind.currency:
        amounts, currencies = split_prices(text)
        text = pc.if_else(pc.is_in(currencies, pa.array(kind.currency)), amounts, text)
    return as_numbers(text, kind.notation or "point", whole=kind.name == "integer")
