"""Filters on every Arrow type, against plain Python."""

import datetime
import math
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from btc_dask import OptionError
from btc_dask.search.blocks import Block
from btc_dask.search.filters import parse_filter
from btc_dask.search.matching import matches
from tests.catalogues import COMPARE, stored_table

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DECIMALS = [
    pa.decimal32(9, 2),
    pa.decimal64(18, 4),
    pa.decimal128(38, 0),
    pa.decimal128(38, 37),
    pa.decimal256(76, 10),
]
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
DAY, EPOCH = 86_400 * 10**9, datetime.datetime(1970, 1, 1)
FAR = [0, 2**63, -(2**63) - 1, 2**64, 10**80, -(10**400), 1e30, 0.5, math.inf, -math.inf]


def met(column, *condition):
    table = pa.table({"x": pa.chunked_array([column[:1], column[1:]])})
    where = parse_filter(condition if condition[1:] else condition[0], ["x"])
    return matches(Block(0, None, table, None), where).tolist()


def check(data, column, cells, values):
    """`cells` are the column's as Python compares them. `values` gives such a one, and a way to write it."""
    sign = data.draw(st.sampled_from([*COMPARE, "in", "not in"]))
    if sign in COMPARE:
        value, written = data.draw(values)
        expected = [cell is not None and COMPARE[sign](cell, value) for cell in cells]
    else:
        pairs = data.draw(st.lists(values | st.just((None, None)), max_size=3)) * data.draw(st.integers(1, 9))
        written = [one for _, one in pairs]
        expected = [(cell in [one for one, _ in pairs]) == (sign == "in") for cell in cells]
    assert met(column, "x", sign, written) == expected


def draw_ticks(data, low, high):
    edges = st.sampled_from([low, high, max(low, 0), high // 2 + 1])
    return [*data.draw(st.lists(edges | st.integers(low, high), min_size=1, max_size=6)), None]


def near(ticks, scale=1):
    """The cells themselves, and values just beside them."""
    steps = st.sampled_from([0, 0, 0, 1, -1, scale, -scale])
    return st.builds(lambda tick, step: tick * scale + step, st.sampled_from(ticks[:-1]), steps)


def spelled(values, *spellings):
    return values.flatmap(lambda value: st.sampled_from([(value, spell(value)) for spell in spellings]))


def itself(value):
    return value


def exactly(ticks, scale):
    return None if ticks is None else Decimal(f"{ticks}e{-scale}")


def numbers(ticks, scale):
    close = near(ticks, 1000).map(lambda one: exactly(one, scale + 3))
    whole = st.sampled_from(FAR) | close.map(int) | close.map(lambda one: float(int(one)))
    return spelled(close, itself, str, Fraction) | spelled(whole, itself, lambda one: str(Decimal(one)))


@pytest.mark.parametrize("kind", INTEGERS)
@given(st.data())
def test_integers(kind, data):
    cells = draw_ticks(data, np.iinfo(kind).min, np.iinfo(kind).max)
    column = pa.array(cells, kind)
    own = spelled(st.sampled_from(cells[:-1]), np.dtype(kind).type)
    check(
        data,
        column.dictionary_encode() if data.draw(st.booleans()) else column,
        cells,
        numbers(cells, 0) | own,
    )


@pytest.mark.parametrize("kind", DECIMALS, ids=str)
@given(st.data())
def test_decimals(kind, data):
    ticks = draw_ticks(data, 1 - 10**kind.precision, 10**kind.precision - 1)
    cells = [exactly(one, kind.scale) for one in ticks]
    check(data, pa.array(cells, kind), cells, numbers(ticks, kind.scale))


@pytest.mark.parametrize("bits", [16, 32, 64])
@settings(max_examples=100)
@given(st.data())
def test_floats(bits, data):
    kind, floats = np.dtype(f"float{bits}").type, st.floats(width=bits, allow_nan=False)
    filled = [*data.draw(st.lists(floats, max_size=5)), -0.0, float(np.finfo(kind).max), math.inf]
    column = pa.array(np.array([*filled, np.nan, 1], kind), mask=np.arange(len(filled) + 2) > len(filled))
    held = spelled(st.sampled_from(filled) | floats, itself, str, kind, lambda one: str(kind(one)))
    whole = near([*(int(one) for one in filled if math.isfinite(one)), None])
    beyond = st.sampled_from([Decimal("1e999"), Decimal("-1e999"), Decimal("1e-999"), 10**400, 0])
    check(data, column, [*filled, None, None], held | spelled(whole | beyond, itself, str))


def as_text(nanoseconds, zone=None):
    seconds, rest = divmod(nanoseconds, 10**9)
    moment = EPOCH + datetime.timedelta(seconds=seconds)
    text = (moment.replace(tzinfo=datetime.UTC).astimezone(zone) if zone else moment).isoformat()
    return f"{text[:19]}.{rest:09d}{text[19:]}"


def moments(nanoseconds, zone):
    """Each as text, and as every Python type that can hold it."""

    def spellings(one):
        text = as_text(one, zone)
        found = [text, text.replace("T", " ")]
        if one % 1000 == 0:
            plain = datetime.datetime.fromisoformat(text)
            found += [plain, pd.Timestamp(plain), *([] if zone else [np.datetime64(plain)])]
        if abs(one) < 2**63 - DAY:
            found += [pd.Timestamp(one, tz=zone), *([] if zone else [np.datetime64(one, "ns")])]
        if one % DAY == 0 and not zone:
            found += [text[:10], plain.date(), np.datetime64(plain.date())]
        return st.sampled_from([(one, written) for written in found])

    return (nanoseconds | st.sampled_from([-700_000 * DAY, 2_900_000 * DAY])).flatmap(spellings)


def times(cells, scale):
    return [None if one is None else one * scale for one in cells]


@pytest.mark.parametrize("kind", [pa.date32(), pa.date64()], ids=str)
@given(st.data())
def test_dates(kind, data):
    days = draw_ticks(data, -700_000, 2_900_000)
    column = pa.array(days, pa.date32()).cast(kind)
    check(data, column, times(days, DAY), moments(near(days, DAY), None))


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Rome", "-03:30"])
@pytest.mark.parametrize("unit", NANOSECONDS)
@given(st.data())
def test_timestamps(unit, zone, data):
    scale = NANOSECONDS[unit]
    ticks = draw_ticks(data, -(10**18) // scale, min(10**20 // scale, 2**63 - 1))
    written_in = datetime.timezone(datetime.timedelta(hours=5, minutes=45))
    values = moments(near(ticks, scale), written_in)
    values |= moments(near(ticks, scale), None) if zone in (None, "UTC") else st.nothing()
    check(data, pa.array(ticks, pa.timestamp(unit, zone)), times(ticks, scale), values)


@pytest.mark.parametrize("kind", [pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")], ids=str)
@given(st.data())
def test_times_of_day(kind, data):
    scale = NANOSECONDS[kind.unit]
    ticks = draw_ticks(data, 0, DAY // scale - 1)
    close = near(ticks, scale).map(lambda one: one % DAY)
    values = spelled(close, lambda one: as_text(one)[11:])
    values |= spelled(close.map(lambda one: one - one % 1000), lambda one: pd.Timestamp(one).time())
    check(data, pa.array(ticks, kind), times(ticks, scale), values)


@pytest.mark.parametrize("unit", NANOSECONDS)
@given(st.data())
def test_durations(unit, data):
    scale, ticks = NANOSECONDS[unit], draw_ticks(data, 1 - 2**63, 2**63 - 1)
    values = spelled(near(ticks, scale), "{}ns".format, lambda one: f"{exactly(one, 9)} s")
    values |= spelled(
        st.sampled_from(times(ticks[:-1], scale)), lambda one: np.timedelta64(one // scale, unit)
    )
    short = near(ticks, scale).map(lambda one: max(min(one, 2**63 - 1), 1000 - 2**63))
    values |= spelled(short, pd.Timedelta)
    values |= spelled(short.map(lambda one: one - one % 1000), lambda one: pd.Timedelta(one).to_pytimedelta())
    check(data, pa.array(ticks, pa.duration(unit)), times(ticks, scale), values)


TEXT, BYTES = st.text("aAé \0😀", min_size=1, max_size=2), st.binary(min_size=1, max_size=2)
OTHERS = {
    **dict.fromkeys([pa.string(), pa.large_string(), pa.string_view()], TEXT),
    **dict.fromkeys([pa.binary(), pa.large_binary(), pa.binary_view()], BYTES),
    pa.dictionary(pa.int8(), pa.string()): TEXT,
    pa.binary(2): st.binary(min_size=2, max_size=2),
    pa.bool_(): st.booleans(),
}


@pytest.mark.parametrize("kind", [*OTHERS, pa.null(), pa.json_()], ids=str)
@given(st.data())
def test_the_other_types(kind, data):
    values = TEXT if kind in (pa.null(), pa.json_()) else OTHERS[kind]
    filled = data.draw(st.lists(values, min_size=1, max_size=6))
    cells = [None] * 3 if kind == pa.null() else [*filled, None]
    column = pa.array(cells, kind)
    spellings = [itself] if isinstance(filled[0], bytes) else [itself, str]
    check(data, column, cells, spelled(st.sampled_from(filled) | values, *spellings))


APRIL = pa.array([datetime.date(2024, 3, 31), datetime.date(2024, 4, 1)])
ROME = pa.array(pd.to_datetime(["2024-03-31 23:59", "2024-04-01 00:00"]).tz_localize("Europe/Rome"))


@pytest.mark.parametrize(
    ("column", "sign", "value"),
    [
        (pa.array([Decimal("19.98"), Decimal("19.99")]), "==", 19.99),
        (pa.array([Decimal("19.98"), Decimal("19.99")]), ">=", np.float32(19.99)),
        (pa.array([0.2, 0.1], pa.float32()), "<=", "0.1"),
        (pa.array([0, 1]), ">", "1e-999999999"),
        (pa.array([None, 1]), "<", "1e999999999"),
        (pa.array([b"a", b"\xc3\xa9"]), "==", "é"),
        (pa.array([b"a", b""]), "==", ""),
        (pa.array(["2024-03-31", "2024-04-01"]), "==", np.datetime64("2024-04-01T00:00")),
        (pa.array([60, 5400], pa.duration("s")), "==", "1.5h"),
        *((column, "==", one) for column in (APRIL, ROME) for one in ("2024-04", "20240401", "2024-W14-1")),
        *((column, ">=", np.datetime64("2024-04")) for column in (APRIL, ROME)),
        *((column, "==", pd.Timestamp("2024-04-01", tz=ZoneInfo("Europe/Rome"))) for column in (APRIL, ROME)),
        (ROME, "==", datetime.date(2024, 4, 1)),
        (ROME, "==", "2024-03-31T22:00Z"),
    ],
)
def test_a_value_means_what_people_mean(column, sign, value):
    assert met(column, "x", sign, value) == [False, True]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        *(
            (column, one, "ISO 8601")
            for column in (APRIL, ROME)
            for one in (
                "01/04/2024",
                "01-04-2024",
                "1.4.24",
                "April 2024",
                "now",
                "2024-02-30",
                "2024-04-01+02:00",
            )
        ),
        (ROME, "2024-04-01T10:30.5", "ISO 8601"),
        (ROME, "2024-10-27T02:30", "skip or repeat"),
        (ROME, "2024-03-31T02:30", "skip or repeat"),
        (pa.array([1], pa.time32("s")), "10:00+02:00", "times of day"),
        (pa.array([1], pa.duration("s")), "5", "a number and d, h"),
        (pa.array([1]), "nan", "numbers"),
        (pa.array([1.5]), "nan", "numbers"),
        (pa.array([(1, 2, 3)], pa.month_day_nano_interval()), "1", "cannot compare"),
    ],
)
def test_a_value_that_could_be_misread_is_refused(column, value, message):
    with pytest.raises(OptionError, match=message):
        met(column, f"x > {value}")


def test_a_stored_index_filters_as_exactly(template, tmp_path):
    columns = {
        "code": pa.array([2**63 + 1, 2**63 + 2, None], pa.uint64()),
        "wide": pa.array([10**37 + 1, 10**37 + 2, None], pa.decimal128(38, 0)),
        "half": pa.array([2048, 2050, None], pa.float16()),
        "day": pa.array([0, 86_400_000, None], pa.date64()),
        "at": pa.array([1, 2, None], pa.time64("ns")),
    }
    index = stored_table(pa.table({"id": list("abc"), **columns}), template, tmp_path)
    for where in (
        f"code={2**63 + 2}",
        f"wide>{10**37 + 1}",
        "half>=2049",
        ("day", "==", pd.Timestamp("1970-01-02")),
        "at>00:00:00.000000001",
    ):
        assert index.search(np.zeros((8, 8), np.uint8), where=where)["id"].tolist() == ["b"]
