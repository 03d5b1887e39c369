import pytest

from btc_dask import SourceError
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
    disk.put({"items.csv": table(price=["5 EUR", "6 EUR", "7 EUR", "8"])})
    with pytest.raises(SourceError, match=r"stored as number.*--column-types price=text"):
        disk.build("items.csv")
    disk.build("items.csv", column_types="price=text")
    assert items(disk)["price"][0] == "5 EUR"


def test_the_decimal_mark_is_remembered(disk):
    for middle in ("12,50", "12"):
        disk.put(IMAGES | {"items.csv": table(price=["1.299", middle, "2.499"])}).build("items.csv")
        assert items(disk)["price"][::2] == [1299, 2499]
