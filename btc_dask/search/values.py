"""A filter's value, read exactly for a column's type.

A column often cannot hold the value: 1.5 among integers, 300 among bytes, noon among dates. So the value
becomes the nearest that it can hold on either side, and cells are compared with those in their own type.
Integers, decimals, dates and times all count whole ticks, which makes that a floor and a ceiling.
"""

import datetime
import math
import numbers
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from btc_dask.errors import OptionError

Exact = int | Fraction

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_SECONDS: dict[str, Exact] = {"W": 604_800, "D": 86_400, "h": 3600, "m": 60, "s": 1} | {
    f"{prefix}s": Fraction(1, 1000**power) for power, prefix in enumerate("munpfa", 1)
}
_WRITTEN_UNITS = {"d": "D", "h": "h", "min": "m", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}
# No type tells numbers apart beyond these, and 1e999999999 would take hours to write out.
_HUGE, _TINY = Decimal("1e400"), Decimal("1e-400")


class Bracket(NamedTuple):
    """The nearest that a column can hold, at or below a value and at or above it. None if there is none."""

    below: Any
    above: Any


def brackets(values: Iterable[Any], kind: pa.DataType, name: str) -> list[Bracket | None]:
    """None for an empty value. Dates and times are given in the column's ticks."""
    read, noun = _reader(kind, name)
    found = []
    for value in values:
        is_empty = pd.isna(value) is True or (isinstance(value, str | bytes) and not value)
        try:
            found.append(None if is_empty else read(value))
        except OptionError:
            raise
        except KeyError, ValueError, TypeError, ArithmeticError:
            raise OptionError(f'the column "{name}" holds {noun}, and "{value}" is not one') from None
    return found


def _reader(kind: pa.DataType, name: str) -> tuple[Callable[[Any], Bracket], str]:
    """How a value is read for this type, and what to call its values."""
    numeric = "numbers, written with a decimal point"
    if kind in (pa.string(), pa.large_string()):
        return _held(_text), "text"
    if kind == pa.large_binary():
        return _held(_bytes), "bytes"
    if pa.types.is_boolean(kind):
        return _held(lambda value: _TRUTHS[str(value).strip().lower()]), "true or false"
    if pa.types.is_floating(kind):
        return partial(_among_floats, kind=kind.to_pandas_dtype()), numeric
    if pa.types.is_integer(kind):
        limits = np.iinfo(kind.to_pandas_dtype())
        low, high = limits.min, limits.max
        return lambda value: _among_integers(_number(value), low, high), numeric
    if pa.types.is_decimal(kind):
        return partial(_among_decimals, precision=kind.precision, scale=kind.scale), numeric
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        noun = "dates, written in ISO 8601 as 2024-04-01 or 2024-04-01T09:30:00"
        return _in_ticks(partial(_moment, kind=kind), kind), noun
    if pa.types.is_time(kind):
        return _in_ticks(_time_of_day, kind), "times of day, written in ISO 8601 as 09:30:00"
    if pa.types.is_duration(kind):
        return _in_ticks(_duration, kind), f"durations, written as a number and {', '.join(_WRITTEN_UNITS)}"
    raise OptionError(f'the column "{name}" holds {kind} values, which a filter cannot compare')


def _held(read: Callable[[Any], Any]) -> Callable[[Any], Bracket]:
    return lambda value: Bracket(held := read(value), held)


def _text(value: Any) -> str:
    value = pd.Timestamp(value) if isinstance(value, np.datetime64) else value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()  # With a time of day, it would sort after its own date.
    return _bytes(value).decode()


def _bytes(value: Any) -> bytes:
    return value if isinstance(value, bytes) else str(value).encode(errors="surrogateescape")


def _number(value: Any) -> Exact:
    """A float with a fraction is the decimal that it prints as, so that 19.99 is 19.99."""
    if isinstance(value, numbers.Integral) or (isinstance(value, float | np.floating) and value.is_integer()):
        return int(value)
    if isinstance(value, Fraction):
        return value
    number = Decimal(str(value))
    return Fraction(min(max(number.copy_abs(), _TINY), _HUGE).copy_sign(number)) if number else 0


def _among_integers(number: Exact, low: int, high: int) -> Bracket:
    return Bracket(
        min(math.floor(number), high) if number >= low else None,
        max(math.ceil(number), low) if number <= high else None,
    )


def _among_decimals(value: Any, precision: int, scale: int) -> Bracket:
    most = 10**precision - 1
    ticks = _among_integers(_number(value) * Fraction(10) ** scale, -most, most)
    return Bracket(*(None if one is None else Decimal(f"{one}e{-scale}") for one in ticks))


def _among_floats(value: Any, kind: type[np.floating]) -> Bracket:
    """0.1 is the 0.1 that the column stores. No integer is rounded, and nothing to zero or to infinity."""
    written, number = str(value).strip().lstrip("+-").lower(), _number(value)
    with np.errstate(over="ignore"):
        try:
            nearest = kind(float(value if isinstance(value, float | np.floating) else number))
        except OverflowError:
            nearest = kind(math.inf if number > 0 else -math.inf)
        held = float(nearest)
        is_rounded = not written.isdecimal() and 0 < abs(held) < math.inf
        if is_rounded or held == number or written in ("inf", "infinity"):
            return Bracket(held, held)
        other = float(np.nextafter(nearest, kind(math.inf if held < number else -math.inf)))
    return Bracket(min(held, other), max(held, other))


def _in_ticks(seconds: Callable[[Any], Exact], kind: pa.DataType) -> Callable[[Any], Bracket]:
    unit = {pa.date32(): "D", pa.date64(): "ms"}.get(kind) or kind.unit
    most = 2 ** (kind.bit_width - 1)
    return lambda value: _among_integers(Fraction(seconds(value), _SECONDS[unit]), -most, most - 1)


def _seconds(value: np.datetime64 | np.timedelta64 | datetime.timedelta) -> Exact:
    if isinstance(value, datetime.timedelta):
        rest = value.microseconds * _SECONDS["us"] + getattr(value, "nanoseconds", 0) * _SECONDS["ns"]
        return value.days * _SECONDS["D"] + value.seconds + rest
    if isinstance(value, np.datetime64) and np.datetime_data(value.dtype)[0] in ("Y", "M"):
        value = value.astype("datetime64[D]")
    unit, step = np.datetime_data(value.dtype)
    return int(value.astype(np.int64)) * step * _SECONDS[unit]


def _duration(value: Any) -> Exact:
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return _seconds(value)
    number, unit, _ = re.split(r"([a-z]+)$", str(value).strip())
    return _number(number) * _SECONDS[_WRITTEN_UNITS[unit]]


def _clock(text: str) -> tuple[Exact, datetime.timedelta | None]:
    """The seconds since midnight, and any offset from UTC."""
    # Python would stop at microseconds, and take a fraction of a minute for one of a second.
    if not (match := re.fullmatch(r"(?:([\d:]{8}|\d{6})[.,](\d+))?([^.,]*)", text)):
        raise ValueError(text)
    whole, digits, rest = match.groups("")
    time = datetime.time.fromisoformat(whole + rest)
    return 3600 * time.hour + 60 * time.minute + time.second + Fraction(f"0.{digits}0"), time.utcoffset()


def _time_of_day(value: Any) -> Exact:
    seconds, offset = _clock(str(value).strip())
    if offset is not None:
        raise ValueError(value)
    return seconds


def wall_clock(value: Any) -> tuple[Exact, datetime.timedelta | None]:
    """The seconds since 1970 that a clock on the wall shows, and any offset from UTC."""
    if isinstance(value, np.datetime64):
        return _seconds(value), None
    if isinstance(value, datetime.datetime):
        naive = value.replace(tzinfo=None)
        return _seconds(
            naive.asm8 if isinstance(naive, pd.Timestamp) else np.datetime64(naive)
        ), value.utcoffset()
    day, *time = re.split("[Tt ]", str(value).strip(), maxsplit=1)
    seconds, offset = _clock(time[0]) if time else (0, None)
    is_period = not time and re.fullmatch(r"\d{4}(-\d\d)?", day)  # A year or a month: its first day.
    return _seconds(np.datetime64(day if is_period else datetime.date.fromisoformat(day))) + seconds, offset


def _moment(value: Any, kind: pa.DataType) -> Exact:
    """Dates go by the wall clock. Timestamps with no zone are in UTC, as in Arrow."""
    seconds, offset = wall_clock(value)
    if pa.types.is_date(kind):
        return seconds
    if offset is None and kind.tz:
        wall = pd.Timestamp(np.datetime64(math.floor(seconds), "s"))
        local = wall.tz_localize(kind.tz, ambiguous="NaT", nonexistent="NaT")
        if not isinstance(local, pd.Timestamp):
            raise OptionError(
                f'the clocks in {kind.tz} skip or repeat "{value}"; give its offset from UTC, such as +01:00'
            )
        offset = local.utcoffset()
    return seconds - _seconds(offset or datetime.timedelta())
