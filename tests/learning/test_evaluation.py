import pandas as pd
import pytest
from PIL import Image

from btc_dask import OptionError
from tests import oracles


@pytest.mark.parametrize("include_query", [False, True])
@pytest.mark.parametrize(
    ("top", "options"), [(1, {}), (5, {"distance": "l1", "weights": {"bhf": 3}}), (100, {})]
)
def test_precision_and_recall_equal_the_all_pairs_oracle(shop_index, top, options, include_query):
    index = shop_index.open()
    result = index.evaluate("folder", top, include_query=include_query, **options)
    labels = index.items.compute()["folder"]
    expected = oracles.precision_and_recall(
        index.features.compute(), labels, index.parts, top, include_query, **options
    )
    assert (result.precision, result["recall"], result.queries) == pytest.approx((*expected, 62))
    assert [(one["label"], one["items"]) for one in result.classes] == [
        ("bags", 21),
        ("hats", 20),
        ("shoes", 21),
    ]
    assert sum(one["precision"] * one["queries"] for one in result.classes) / 62 == pytest.approx(
        result.precision
    )


def test_labels_for_part_of_the_index_rank_only_that_part(shop_index, tmp_path, caplog):
    index = shop_index.open()
    part = index.items.compute()[::2].rename(columns={"folder": "Kind"})
    part.iloc[0, 1] = "one of a kind"
    expected = oracles.precision_and_recall(
        index.features[::2].compute(), part["Kind"], index.parts, 4, False
    )
    table = pd.concat([part, pd.DataFrame({"id": ["gone.jpg", "bags/003.jpg"], "Kind": ["hats", None]})])
    table.to_csv(tmp_path / "labels.csv", sep=";", index=False)
    for labels in (table, tmp_path / "labels.csv", table.assign(note=[1, "a", None] * 11).set_index("id")):
        result = index.evaluate("kind", 4, labels=labels)
        assert (result.precision, result.recall, result.queries) == pytest.approx((*expected, 31))
    assert caplog.messages == ["1 of the 32 labelled ids are not in the index"] * 3


def test_queries_are_sampled_alike_for_any_blocks(shop_index, client):
    index = shop_index.open()
    sampled = index.evaluate("folder", 5, queries=15)
    assert (sampled.queries, sampled.classes[0]["items"]) == (15, 21)
    assert (
        index.persist().evaluate("folder", 5, queries=15)
        == sampled
        != index.evaluate("folder", 5, queries=15, seed=1)
    )


def test_the_plot_has_a_curve_for_each_part_and_for_all(shop_index, tmp_path):
    index = shop_index.open()
    result = index.evaluate("folder", 5, plot=tmp_path / "curves.png")
    assert list(result.curves) == ["chf_min", "chf_max", "bhf", "all"]
    alone = index.evaluate("folder", 5, weights={"chf_min": 0, "chf_max": 0})
    assert [result.curves["bhf"][measure][4] for measure in ("precision", "recall")] == pytest.approx(
        [alone.precision, alone.recall]
    )
    assert Image.open(tmp_path / "curves.png").width > 600


@pytest.mark.parametrize("method", ["evaluate", "tune"])
@pytest.mark.parametrize(
    ("label", "rows", "message"),
    [
        ("floder", None, 'no column "floder"; did you mean "folder"'),
        ("id", None, "no two items share"),
        ("other", [("bags/000.jpg", "a")], 'no column "other"'),
        ("kind", [("0.jpg", "a"), ("1.jpg", "b")], 'no item of the index has a "kind" label'),
        ("kind", [("bags/000.jpg", "a"), ("bags/003.jpg", "a")], 'a single class, "a"'),
        ("kind", [("bags/000.jpg", "a"), ("bags/000.jpg", "b")], 'gives the id "bags/000.jpg" more than one'),
    ],
)
def test_useless_labels_are_explained(shop_index, method, label, rows, message):
    with pytest.raises(OptionError, match=message):
        getattr(shop_index.open(), method)(label, labels=rows and pd.DataFrame(rows, columns=["id", "kind"]))
