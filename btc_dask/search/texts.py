"""Filters on text that reads as numbers or dates. By their letters, 1200 comes before 9.50."""

import math
from fractions import Fraction
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import OptionError
from btc_dask.search.filters import Condition
from btc_dask.search.values import brackets, wall_clock
from btc_dask.sources.tables.dates import ISO, ORDERS, ZONE, as_iso
from btc_dask.sources.tables.numbers import QUANTITY, split_prices

COMPARISONS = {"<": pc.less, "<=": pc.less_equal, ">": pc.greater, ">=": pc.greater_equal}

_DIGITS = r"^[0-9]+$"


def by_meaning(column: pa.ChunkedArray, condition: Condition) -> pa.ChunkedArray | None:
    """Which cells meet it, or a refusal; None if their letters may decide."""
    name, operator, given = condition
    texts = [one.below for one in brackets(given, pa.string(), name) if one and not one.below.isalpha()]
    values = pa.array([one.strip() for one in texts], pa.string())
    is_date, is_iso = bool(texts) and pc.any(_is_date(values)).as_py(), pc.all(_fits(values, ISO)).as_py()
    if not is_date and not (operator in COMPARISONS and texts and _is_number(values)):
        return None
    cells = column.combine_chunks().cast(pa.string())
    iso = _fits(cells, ISO)
    if is_date and not is_iso and pc.any(iso).as_py():
        raise OptionError(f'the column "{name}" holds dates; write "{texts[0]}" in ISO 8601, as 2024-04-01')
    if operator not in COMPARISONS:
        if is_iso and len(local := (others := cells.filter(pc.invert(iso))).filter(_is_date(others))):
            raise _refusal(name, local, texts[0])
        return None
    met, left = pa.nulls(len(cells), pa.bool_()), pc.and_not(_fits(cells, "[0-9]"), iso)
    if pc.any(iso).as_py():
        met = _by_time(pc.if_else(iso, cells, None), operator, values[0].as_py(), name)
    if _fits(values, _DIGITS)[0].as_py():
        whole = pc.if_else(_fits(cells, _DIGITS), cells, None)
        width = max(pc.max(pc.binary_length(whole)).as_py() or 0, len(texts[0]))
        padded = (pc.utf8_lpad(one, width, "0") for one in (whole, values[0]))
        met, left = pc.coalesce(met, COMPARISONS[operator](*padded)), pc.and_(left, whole.is_null())
    if pc.any(left).as_py():
        raise _refusal(name, cells.filter(left), texts[0])
    return pa.chunked_array([met])


def _fits(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, pattern).fill_null(False)


def _is_date(text: pa.Array) -> pa.Array:
    return pc.or_(*(as_iso(text, order).is_valid() for order in ORDERS[:2]))


def _is_number(value: pa.Array) -> bool:
    """With any currency or unit. A month is one too, and a code such as A100 is not."""
    amount = split_prices(value)[0]
    is_quantity = _fits(amount, QUANTITY)[0].as_py() and _fits(amount, r"^[-+.\d]")[0].as_py()
    is_month = (
        _fits(value, r"^\d{4}[-/.]\d\d?$")[0].as_py() or _is_date(pa.array([f"1/{value[0]}"]))[0].as_py()
    )
    return bool(is_quantity or is_month)


def _by_time(cells: pa.Array, operator: str, value: str, name: str) -> pa.Array:
    """A value with no offset goes by each cell's own clock."""
    try:
        seconds, offset = wall_clock(value.replace(" +", "+").replace(" -", "-"))
    except ValueError:
        raise OptionError(
            f'the column "{name}" holds dates; write "{value}" in ISO 8601, as 2024-04-01'
        ) from None
    wall = pc.replace_substring_regex(cells, rf"(:\d\d)(?:(\.\d{{1,6}})\d*)? ?{ZONE}?$", r"\1\2")
    moments: Any = (
        pc.if_else(as_iso(cells, "dmy").is_valid(), wall, None).cast(pa.timestamp("us")).cast(pa.int64())
    )
    if offset is not None:
        zones = pc.extract_regex(cells, r":.*(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)$").flatten()
        sign, hours, minutes = (
            pc.if_else(pc.equal(zones[0], "-"), -1, 1),
            *(one.cast("int64") for one in zones[1:]),
        )
        ahead = pc.multiply(pc.multiply(pc.add(pc.multiply(hours, 60), minutes), sign), 60 * 10**6)
        moments, seconds = (
            pc.subtract(moments, ahead.fill_null(0)),
            seconds - Fraction(offset.total_seconds()),
        )
    rounded = (math.ceil if operator in ("<", ">=") else math.floor)(seconds * 10**6)
    return COMPARISONS[operator](moments, rounded)


def _refusal(name: str, cells: pa.Array, value: str) -> OptionError:
    example = pa.array([pc.min(cells).as_py()[:60]])
    problem = (
        f'the column "{name}" holds text such as "{example[0]}", which cannot be compared with "{value}"'
    )
    if name == "id":
        return OptionError(f"{problem} but by its letters; filter on another column")
    if _is_date(example)[0].as_py():
        advice = (
            f"say whether its dates have the day first with `index --column-types {name}=dmy` or {name}=mdy"
        )
    elif split_prices(example)[1][0].is_valid:
        advice = f"`index --column-types {name}=number` makes numbers of the prices in its commonest currency"
    elif _fits(example, r"^-?[\d.,]+$")[0].as_py():
        advice = f"`index --column-types {name}=number` makes numbers of it"
    else:
        advice = 'list the cells that you mean with "in", or give the source a column of plain numbers'
    return OptionError(f"{problem}; {advice}")
