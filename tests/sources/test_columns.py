import datetime

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from btc_dask import OptionError, SourceError
from btc_dask.sources.tables.dates import as_iso
from btc_dask.storage.pieces import to_parquet
from tests.samples import photo
from tests.sources.rows import IMAGES, items, table


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1", "-20", "", "N/A"], "integer", [1, -20, None, None]),
        (["1"] * 20 + ["2.5"], "number", [1] * 20 + [2.5]),
        (["1.234,5", "2", "0,25"], "number", [1234.5, 2, 0.25]),
        (["1,234.5", "1,000"], "number", [1234.5, 1000]),
        (["1 200", "1\u202f000\u202f000", "\u22125"], "integer", [1200, 1_000_000, -5]),
        (["TRUE", "false"], "boolean", [True, False]),
        (["12"] * 20 + ["007"], "text", None),
        (["12345678901234567890", "12345678901234567891"], "text", None),
        (["38", "39", "40", "S", "XL"], "text", None),
        (["1200.00 USD", "9.50 USD", "$3", "4"], "number", [1200, 9.5, 3, 4]),
        (["1.299,00\u00a0€", "EUR 9,50", "39,- €", "-5 €"], "number", [1299, 9.5, 39, -5]),
        (["\uff11\uff0c\uff12\uff10\uff10円", "980円"], "integer", [1200, 980]),
        (["¥1,200", "¥980"], "integer", [1200, 980]),
        (["1.200 CLP", "980 CLP"], "integer", [1200, 980]),
        (["$1,200", "50USD"], "integer", [1200, 50]),
        (["USD 10$", "CAD 10$"], "text", None),
        (["4-3-26", "25-12-25"], "date", ["2026-03-04", "2025-12-25"]),
        (["26/03/04", "25/11/23"], "ambiguous date", None),
        (["₹1,23,456.50", "₹99"], "number", [123456.5, 99]),
        (["CHF 1'200.50", "CHF 5.\u2013"], "number", [1200.5, 5]),
        (["1.250 KWD", "0.5 KWD"], "number", [1.25, 0.5]),
        (["'-1", "1"], "integer", [-1, 1]),
        (["5 USD", "6 USD", "7 EUR"], "text", None),
        (["5 kg", "6 kg"], "text", None),
        (["TOP123", "TOP124"], "text", None),
        (["2026-03-04", "2026-11-23 10:00:00+02:00"], "date", None),
        (["3/4/2026", "11/23/26", "N/A"], "date", ["2026-03-04", "2026-11-23", None]),
        (["04.03.2026", "23.11.2026 9:05"], "date", ["2026-03-04", "2026-11-23T09:05"]),
        (["3/4/26, 12:04 AM", "3/14/99, 12:04 PM"], "date", ["2026-03-04T00:04", "1999-03-14T12:04"]),
        (
            ["4. März 2026", "Mar 4th, 2026", "4-Mar-26", "2026/3/4", "2026年3月4日"],
            "date",
            ["2026-03-04"] * 5,
        ),
        (["Wed, 04 Mar 2026 15:04:05 GMT"], "date", ["2026-03-04T15:04:05Z"]),
        (["3/4/2026", "1/2/2026"], "ambiguous date", None),
        (["30/2/2026", "31/4/2026"], "text", None),
        (["52-18-14", "12-10-14", "1.2.10"], "text", None),
    ],
)
def test_columns_are_typed_over_the_whole_table(disk, monkeypatch, cells, kind, values):
    monkeypatch.setattr("btc_dask.storage.batching.BATCH_ROWS", 2)
    disk.put(IMAGES | {"items.csv": table(cell=cells)}).build("items.csv")
    assert (disk.open().info().columns, items(disk)["cell"]) == ({"cell": kind}, values or cells)


@pytest.mark.parametrize(
    ("price", "options", "stock"),
    [
        ("9,5", {}, 1200),
        ("9.5", {}, 1.2),
        ("9", {"decimal": "comma"}, 1200),
        ("9", {"decimal": "point"}, 1.2),
    ],
)
def test_the_decimal_mark_comes_from_other_columns_or_from_the_user(disk, price, options, stock):
    disk.put(IMAGES | {"items.csv": table(price=[price], stock=["1.200"])}).build("items.csv", **options)
    assert items(disk)["stock"] == [stock]


def test_one_odd_cell_never_turns_prices_into_text(disk):
    report = disk.put(IMAGES | {"items.csv": table(price=["5.5", "6", "7", "call us"])}).build("items.csv")
    assert 'such as "call us"' in report.warnings[0]
    assert [items(disk)[name] for name in ("price", "price_text")] == [
        [5.5, 6, 7, None],
        [None, None, None, "call us"],
    ]
    disk.put({"items.csv": table(price=["5", "6", "7", "8"])}).build("items.csv")
    assert disk.open().info().columns == {"price": "number"}
    disk.put({"items.csv": table(price=["5 each", "6 each", "7 each", "8"])})
    with pytest.raises(SourceError, match=r"stored as number.*--column-types price=text"):
        disk.build("items.csv")
    disk.build("items.csv", column_types="price=text")
    assert items(disk)["price"][0] == "5 each"


def test_the_decimal_mark_is_remembered(disk):
    for middle in ("12,50", "12"):
        disk.put(IMAGES | {"items.csv": table(price=["1.299", middle, "2.499"])}).build("items.csv")
        assert items(disk)["price"][::2] == [1299, 2499]


def passing(disk, where):
    return sorted(disk.open().search(photo(0), where=where)["id"])


@pytest.mark.parametrize(("name", "kind"), [("Regular price", "number"), ("sizes", "text")])
def test_between_commas_only_a_price_has_a_decimal_comma(disk, name, kind):
    disk.put(IMAGES | {"a.csv": f'id,path,{name}\na,img/0.jpg,"38,40"\nb,img/0.jpg,"9,50"\n'}).build("a.csv")
    assert disk.open().info().columns == {name.lower(): kind}


def test_mixed_currencies_are_never_compared(disk):
    report = disk.put(IMAGES | {"a.csv": table(price=["60 USD", "9 USD", "7 EUR"])}).build("a.csv")
    assert "mixes the currencies USD, EUR" in report.warnings[0]
    with pytest.raises(OptionError, match=r"--column-types price=number.*currency"):
        passing(disk, "price<50")
    disk.build("a.csv", column_types="price=number")
    assert (passing(disk, "price<50"), items(disk)["price_text"]) == (["001"], [None, None, "7 EUR"])
    assert disk.open().info().currencies == {"price": "USD"}


def test_the_order_of_dates_is_asked_for_and_then_remembered(disk):
    disk.put(IMAGES | {"a.csv": table(added=["3/4/2026", "1/12/2025"])}).build("a.csv")
    for where in ("added>=2026-01-01", "added=2026-03-04", "added<3/5/2026"):
        with pytest.raises(OptionError, match=r"day first.*--column-types added=dmy"):
            passing(disk, where)
    for other in ("1/13/2025", "1/12/2025"):
        disk.put({"a.csv": table(added=["3/4/2026", other])}).build("a.csv")
        assert passing(disk, "added=2026-03-04") == passing(disk, "added>=2026") == ["000"]
    disk.build("a.csv", column_types="added=dmy")
    assert items(disk)["added"] == ["2026-04-03", "2025-12-01"]
    with pytest.raises(OptionError, match="in ISO 8601"):
        passing(disk, "added=3/4/2026")


@pytest.mark.parametrize(
    ("cells", "where", "expected"),
    [
        (["9", "10", "007", "XL"], "cell<10", ["000", "002"]),
        (["9", "10", "007", "XL"], "cell>=8", ["000", "001"]),
        (["Ant", "1984", "Zoo"], "cell<M", ["000", "001"]),
        (["2026-03-04 23:00", "2026-03-04T09:00", "never"], "cell>2026-03-04T10:00", ["000"]),
        (["2026-03-04T01:00+02:00", "2026-03-04T00:00Z"], "cell>=2026-03-04", ["000", "001"]),
        (["2026-03-04T01:00+02:00", "2026-03-04T00:00Z"], "cell>=2026-03-04T00:00Z", ["001"]),
        (["1200.00 USD", "9.50 USD"], "cell<50", "number"),
        (["1200.00 USD", "9.50 USD"], "cell<50 USD", "number"),
        (["1200", "9.5"], "cell<50", "number"),
        (["11/23/2026", "7/1/2025"], "cell>=2026-01-01", "mdy"),
        (["06-25-26", "03-04-25"], "cell>=2026-01-01", "mdy"),
    ],
)
def test_stored_text_is_ordered_by_its_meaning_or_refused_with_advice_that_works(
    disk, cells, where, expected
):
    rows = {
        "id": [f"{at:03d}" for at in range(len(cells))],
        "path": ["img/0.jpg"] * len(cells),
        "cell": cells,
    }
    disk.put(IMAGES | {"a.parquet": to_parquet(pa.table(rows))}).build("a.parquet")
    if isinstance(kind := expected, str):
        with pytest.raises(OptionError, match=f"cannot be compared.*cell={kind}"):
            passing(disk, where)
        disk.build("a.parquet", column_types={"cell": kind})
        where, expected = where.removesuffix(" USD"), ["001" if kind == "number" else "000"]
    assert passing(disk, where) == expected


@given(
    st.lists(st.datetimes(datetime.datetime(1970, 1, 1), datetime.datetime(2068, 1, 1)), min_size=1),
    st.sampled_from(
        ["%d/%m/%Y", "%-m/%-d/%y", "%d.%m.%y", "%m-%d-%Y", "%-d %B %Y", "%b %-d, %Y", "%Y.%m.%d"]
    ),
    st.sampled_from([" %H:%M", ", %-I:%M %p"]),
)
def test_a_date_that_strftime_wrote_is_read_back(moments, day, time):
    order = "mdy" if day.lstrip("%-")[0] == "m" else "dmy"
    written = pa.array([one.strftime(day + time) for one in moments])
    assert as_iso(written, order).to_pylist() == [one.isoformat(timespec="minutes") for one in moments]


@pytest.mark.parametrize("price", ["19.990 USD", "3,499 €"])
def test_a_price_with_three_digits_after_its_mark_is_not_guessed(disk, price):
    with pytest.raises(SourceError, match="--decimal"):
        disk.put(IMAGES | {"a.csv": table(price=[price])}).build("a.csv")


def test_a_night_may_not_turn_dates_around_and_says_if_the_currency_changes(disk):
    disk.put(IMAGES | {"a.csv": table(added=["3/4/2026", "5/26/2026"], price=["$1", "$2"])}).build("a.csv")
    with pytest.raises(SourceError, match=r"had the order mdy.*added=dmy"):
        disk.put({"a.csv": table(added=["3/4/2026", "26/5/2026"], price=["¥1", "¥2"])}).build("a.csv")
    assert disk.build("a.csv", column_types="added=dmy").warnings == ['"price" was in $, and is now in ¥']


def test_sizes_are_no_dates_and_a_short_year_may_come_first(disk):
    rows = table(
        size=["10/12/14", "14/10/18"], added=["26/03/04", "25/11/23"], month=["April 2026", "May 2025"]
    )
    disk.put(IMAGES | {"a.csv": rows}).build("a.csv", column_types="added=ymd")
    assert (items(disk)["size"][0], items(disk)["added"]) == ("10/12/14", ["2026-03-04", "2025-11-23"])
    with pytest.raises(OptionError, match="cannot be compared"):
        passing(disk, "month>March 2026")
