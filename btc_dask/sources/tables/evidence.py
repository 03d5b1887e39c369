"""What a batch of text shows of each column's type.

Evidence adds up, and the sum decides. So no type depends on which rows came first, or on how they were split
among workers.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.sources.entries import UNTYPED
from btc_dask.sources.tables.dates import MAY_START_WITH_YEAR, ORDERS, SHORT, as_iso
from btc_dask.sources.tables.numbers import INTEGER, NUMBER, narrowed, split_prices
from btc_dask.storage.columns import metadata_of

BOOLEAN = r"^(?i:true|false)$"
_MISSING = r"^(?i:n/?a|#n/a|nan|null|none|-|0000-00-00( 00:00:00)?)$"
_LEADING_ZERO = r"^0\d+$"
_LONGEST = 60  # Enough for any number or date, and for an example.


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
    #: With the day first, and then with the month first.
    dmy_dates: int = 0
    mdy_dates: int = 0
    #: Those such as 10/12/14, and such as 26/03/04.
    short_dates: int = 0
    ymd_dates: int = 0
    #: The lowest cell that has no type, and the lowest that the two marks or orders read differently.
    odd: str = ""
    ambiguous: str = ""
    ambiguous_date: str = ""
    currencies: dict[str, int] = field(default_factory=dict)

    @property
    def mark(self) -> str | None:
        """The decimal mark, if this is a column of numbers that shows it."""
        if (
            self.point_numbers == self.comma_numbers
            or 2 * max(self.point_numbers, self.comma_numbers) <= self.cells
        ):
            return None
        return "point" if self.point_numbers > self.comma_numbers else "comma"


def gather_evidence(table: pa.Table, decimal_commas: bool = False) -> dict[str, Evidence]:
    untyped = (name for name in metadata_of(table.schema) if table[name].type == UNTYPED)
    return {name: _evidence(table[name], decimal_commas, "price" in name) for name in untyped}


def _evidence(column: pa.ChunkedArray, decimal_commas: bool, is_price: bool) -> Evidence:
    distinct = pc.utf8_slice_codeunits(column.drop_null(), 0, _LONGEST).value_counts()
    distinct = distinct.filter(pc.invert(pc.match_substring_regex(distinct.field("values"), _MISSING)))
    values, counts = narrowed(distinct.field("values")), distinct.field("counts").to_numpy()
    (amounts, currencies), (day_first, month_first) = (
        split_prices(values),
        (as_iso(values, one) for one in ORDERS[:2]),
    )

    def flags(found: pa.Array) -> Any:
        return found.fill_null(False).to_numpy(zero_copy_only=False)

    def fits(pattern: str) -> Any:
        return flags(pc.match_substring_regex(amounts, pattern))

    has_mark, boolean, has_currency = fits("[.,]"), fits(BOOLEAN), flags(currencies.is_valid())
    point_integer, point = fits(INTEGER["point"]), fits(NUMBER["point"])
    # Between commas, 38,40 is two sizes, and only a price is taken to have a decimal comma.
    is_free = has_currency | (decimal_commas or ~has_mark | (is_price & ~point))
    comma_integer, comma = (fits(kind["comma"]) & is_free for kind in (INTEGER, NUMBER))
    dmy, mdy = flags(day_first.is_valid()), flags(month_first.is_valid())
    masks = (
        boolean,
        fits(_LEADING_ZERO),
        point_integer,
        point,
        comma_integer,
        comma,
        point & ~is_free,
        dmy,
        mdy,
        fits(SHORT),
        fits(MAY_START_WITH_YEAR),
    )
    examples = (
        ~(point | comma | boolean | dmy | mdy),
        point & comma & has_mark,
        flags(pc.not_equal(day_first, month_first)),
    )
    priced, by_currency = has_currency & (point | comma), Counter[str]()
    for currency, count in zip(currencies.filter(priced).to_pylist(), counts[priced].tolist(), strict=True):
        by_currency[currency] += count
    fields: list[Any] = [
        int(counts.sum()),
        *(int(counts[mask].sum()) for mask in masks),
        *(pc.min(values.filter(mask)).as_py() or "" for mask in examples),
        dict(by_currency),
    ]
    return Evidence(*fields)
