"""Dates in local spellings, rewritten in ISO 8601."""

from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
lazy from babel.dates import get_month_names

from btc_dask.sources.tables.numbers import LETTERS

ORDERS = ("dmy", "mdy", "ymd")
#: With so short a year it may be a size or a code, or start with its year.
SHORT, MAY_START_WITH_YEAR = r"^\d\d?[-/.]\d\d?[-/.]\d\d$", r"^2\d[-/.]\d\d[-/.]([0-2]\d|3[01])\b"
ZONE = r"(?:Z|[+-](?:[01]\d|2[0-3]):?[0-5]\d)"
ISO = rf"^\d{{4}}-\d\d-\d\d(?:[T ](?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{{1,9}})?)? ?{ZONE}?)?$"

_MONTH, _GAP, _TH = f"[{LETTERS}]{{3,12}}", r"(?:[-/.年月]\pZ?|\pZ(?:de )?)", "(?:st|nd|rd|th|er)?"
#: Any date, with or without its weekday and a time of day.
DATE = (
    rf"(?i)^(?:[{LETTERS}]+\.?, )?(?P<first>\d{{1,4}}|{_MONTH}){_TH}{_GAP}"
    rf"(?P<second>\d\d?|{_MONTH}){_TH}\.?,?{_GAP}(?P<third>\d{{1,4}})[.日]?"
    r"(?:(?:T|,? +| at )(?P<hour>[01]?\d|2[0-3]):(?P<rest>[0-5]\d(?::[0-5]\d(?:\.\d{1,9})?)?)"
    rf"\pZ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<zone>{ZONE}|UTC|GMT)?)?$"
)
_MAY_BE_DATE = r"^\D{0,26}\d{1,4}\D{1,20}\d{1,4}(\D|$)"  # A quick first look.
#: Sizes such as 10 12 14, and versions such as 1.2.10.
_NO_DATE = r"^(\d+ \d+ \d+|\d\.\d\d?\.\d\d|\d\d\.\d\.\d\d)$"
_LANGUAGES = "en de de_AT fr es it pt nl sv da nb fi pl cs sk ro hu tr el ru uk id"


@cache
def _months() -> dict[str, str]:
    """Only names that mean one month in all these languages."""
    numbers: dict[str, set[int]] = {"sept": {9}, "mrz": {3}}
    for language in _LANGUAGES.split():
        for width in ("wide", "abbreviated"):
            for number, name in get_month_names(width, locale=language).items():
                numbers.setdefault(name.lower().rstrip("."), set()).add(number)
    return {name: str(min(found)) for name, found in numbers.items() if len(found) == 1}


def _numbered(part: pa.Array) -> tuple[pa.Array, pa.Array]:
    """With the name of a month as its number; and where there was one."""
    is_name = pc.invert(pc.ascii_is_decimal(part))
    if not pc.any(is_name).as_py():
        return part, is_name
    numbers = pa.array(_months().values()).take(pc.index_in(pc.utf8_lower(part), pa.array(_months())))
    return pc.if_else(is_name, numbers, part), is_name


def _joined(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def as_iso(text: pa.Array, order: str) -> pa.Array:
    """Null where a cell is no date. The `order` decides only where neither a year nor a name does."""
    if not pc.any(pc.match_substring_regex(text, _MAY_BE_DATE)).as_py():
        return pa.nulls(len(text), pa.string())
    is_iso = pc.match_substring_regex(text := text.cast(pa.string()), ISO)
    is_local = pc.and_not(pc.match_substring_regex(text, DATE), pc.match_substring_regex(text, _NO_DATE))
    is_local = pc.and_not(is_local, is_iso)
    local = _rewritten(pc.if_else(is_local, text, None), order) if pc.any(is_local).as_py() else None
    text = pc.if_else(is_iso, text, local)
    days = pc.utf8_slice_codeunits(text, 0, 10)
    parsed = pc.strptime(days, "%Y-%m-%d", "s", error_is_null=True).cast(pa.date32())
    return pc.if_else(pc.equal(parsed.cast(pa.string()), days), text, None)  # It takes 30 February for March.


def _rewritten(text: pa.Array, order: str) -> pa.Array:
    first, second, third, hour, rest, half, zone = pc.extract_regex(text, DATE).flatten()
    (first, names_first), (second, names_second) = _numbered(first), _numbered(second)
    is_short = pc.and_not(pc.less(pc.utf8_length(third), 3), names_first)
    year_first = pc.or_(pc.equal(pc.utf8_length(first), 4), pc.and_(is_short, order == "ymd"))
    month_first = pc.or_(names_first, pc.and_not(order == "mdy", pc.or_(year_first, names_second)))
    year, month = pc.if_else(year_first, first, third), pc.if_else(month_first, first, second)
    day = pc.if_else(year_first, third, pc.if_else(month_first, second, first))
    century = pc.if_else(pc.equal(pc.utf8_length(year), 2), pc.if_else(pc.less(year, "69"), "20", "19"), "")
    date = _joined(century, year, "-", pc.utf8_lpad(month, 2, "0"), "-", pc.utf8_lpad(day, 2, "0"))
    hours = pc.if_else(pc.equal(hour, ""), None, hour).cast(pa.int64())
    of_twelve = pc.if_else(pc.less(hours, 12), hours, pc.subtract(hours, 12))
    of_day = pc.add(of_twelve, pc.if_else(pc.equal(pc.utf8_lower(half), "p"), 12, 0))
    hour = pc.utf8_lpad(pc.if_else(pc.equal(half, ""), hours, of_day).cast(pa.string()), 2, "0")
    time = _joined("T", hour, ":", rest, pc.replace_substring_regex(zone, "[A-Za-z]+", "Z"))
    return pc.if_else(pc.match_substring_regex(date, ISO), _joined(date, time.fill_null("")), None)
