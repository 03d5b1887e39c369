import datetime
import decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from btc_dask import OptionError
from btc_dask.search.filters import Condition, parse_filter
from tests.catalogues import Catalogue, catalogues, filters
from tests.samples import SMALL_BINS

COLUMNS = ["id", "colour", "price", "made", "made in", "item_rank"]


@settings(max_examples=60)
@given(catalogues(SMALL_BINS), st.lists(filters(), min_size=1, max_size=2), st.integers(1, 12), st.booleans())
def test_filtered_search_equals_brute_force(template, tmp_path, catalogue, alternatives, top, persist):
    index, items = catalogue.stored(template, tmp_path), catalogue.items
    hits = (index.persist() if persist else index).search(ids=items["id"][:5], top=top, where=alternatives)
    allowed = np.any([catalogue.matching(where) for where in alternatives], axis=0)
    for query, one in enumerate(items["id"][:5]):
        found, (rows, distances) = hits[hits["query"] == one], catalogue.best(query, allowed, top)
        assert found["id"].tolist() == items["id"][rows].tolist()
        assert found["rank"].tolist() == list(range(1, len(rows) + 1))
        np.testing.assert_allclose(found["distance"], distances, rtol=1e-5)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("colour=Navy Blue", ("colour", "==", ("Navy Blue",))),
        (" Colour == 'a=b, c' ", ("colour", "==", ("a=b, c",))),
        ("colour<>Black and White", ("colour", "!=", ("Black and White",))),
        ("price>=-1", ("price", ">=", ("-1",))),
        ("colour in Red, Navy Blue", ("colour", "in", ("Red", "Navy Blue"))),
        ("""colour NOT  IN("a,b", 'c')""", ("colour", "not in", ("a,b", "c"))),
        ("colour in [Men's]", ("colour", "in", ("Men's",))),
        ("made in = Peru", ("made in", "==", ("Peru",))),
        ("made in in Peru", ("made in", "in", ("Peru",))),
        ("rank<3", ("item_rank", "<", ("3",))),
        ('colour=""', ("colour", "==", ("",))),
        ("id=__import__('os').getcwd()", ("id", "==", ("__import__('os').getcwd()",))),
    ],
)
def test_text_is_read_as_people_write_it(text, expected):
    assert parse_filter(text, COLUMNS) == parse_filter([text], COLUMNS) == ((Condition(*expected),),)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("color=Red", 'no column "color"; did you mean "colour"'),
        ("colour", "is no condition"),
        ("colour=", "is no condition"),
        ("price=<5", "is no condition|no column"),
        ("colour=Red and price<5", "several conditions"),
        ("colour=Red,price<5", "several conditions"),
        ([("price", "~", 1)], 'no operator "~"'),
        ([("colour", "in", "Red")], "takes a list"),
        ([("colour", "==", ["Red"])], "takes one value"),
        ([("price", "<", 1), [("price", ">", 2)]], "but not both"),
        ({"colour": "Red"}, r"takes \(column, operator, value\)"),
    ],
)
def test_a_wrong_filter_is_explained(where, message):
    with pytest.raises(OptionError, match=message):
        parse_filter(where, COLUMNS)


def test_values_take_their_columns_type(template, tmp_path, caplog):
    columns = {
        "id": ["a", "b", "c"],
        "code": ["007", "7", None],
        "big": [2**53 + 1, 2**53, 1],
        "small": np.float32([0.1, 0.2, np.nan]),
        "cost": [decimal.Decimal(one) for one in ("19.99", "5.00", "20.00")],
        "day": [datetime.date(2026, 1, day) for day in (1, 2, 3)],
        "seen": pd.date_range("2026-01-01", periods=3, tz="Europe/Rome"),
        "when": ["2026-01-01", "2026-01-02", "2026-01-02 10:00"],
        "sale": [True, False, False],
        "kind": pd.Categorical(["x", "y", "x"]),
        "tags": [["x"], [], []],
    }
    index = Catalogue(np.zeros((3, SMALL_BINS), np.uint8), pd.DataFrame(columns), 2).stored(
        template, tmp_path
    )

    def found(where):
        return "".join(index.search(np.zeros((8, 8), np.uint8), where=where)["id"])

    expected = {
        "code=007": "a",
        ("code", "=", 7): "b",
        'code=""': "c",
        'code!=""': "ab",
        "big=9007199254740993": "a",
        "big<1.5": "c",
        "big in 1,2,3,4,5,6,7,8,9.5": "c",
        "small=0.1": "a",
        "small!=0.1": "b",
        "cost<=19.99": "ab",
        "day>2026-01-01": "bc",
        "seen>=2026-01-02": "bc",
        ("when", ">=", pd.Timestamp("2026-01-02")): "bc",
        "sale=Yes": "a",
        "kind=x": "ac",
        "id>a": "bc",
        "kind=X": "",
    }
    assert {where: found(where) for where in expected} == expected
    assert "letter case" in caplog.text
    for where, message in {
        "cost<19,99": "decimal point",
        "sale=maybe": "true or false",
        "tags=x": "cannot compare",
    }.items():
        with pytest.raises(OptionError, match=message):
            found(where)
