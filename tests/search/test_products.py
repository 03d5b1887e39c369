"""`--product-column`, from the table to evaluation and tuning."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from btc_dask import OptionError, SourceError
from btc_dask.learning import tuning
from btc_dask.search.settings import LabelOptions
from tests.catalogues import catalogues
from tests.samples import SMALL_BINS, photo, shop


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


@pytest.mark.parametrize("column", ["SKU", "id"])
def test_rows_share_a_product_and_need_no_id(disk, column):
    rows = [(path, f"00{at // 3}") for at, path in enumerate(shop(9))] + [
        ("none.jpg", "a"),
        ("none.jpg", "b"),
    ]
    disk.put(shop(9) | {"none.jpg": photo(70), "items.csv": table(f"path,{column}", rows)})
    with pytest.raises(SourceError, match=r"is repeated.*--product-column"):
        disk.build("items.csv")
    assert disk.build("items.csv", product_column=column).items == 11
    assert not disk.build("items.csv").published
    kept, index = "sku" if column == "SKU" else "item_id", disk.open()
    assert sorted(index.search(ids="hats/004.jpg")[kept]) == ["000", "002", "a", "b"]
    hits = index.search(photo(4))
    assert (hits["id"][0], len(hits)) == ("hats/004.jpg", 5)
    assert index.search(ids="none.jpg#a", top=1)["id"].tolist() == ["none.jpg#b"]


def test_it_can_be_named_later_and_cleared_without_decoding(disk):
    disk.put(shop(9)).build()
    with pytest.raises(OptionError, match='no column "foldr"; did you mean "folder"'):
        disk.build(product_column="foldr")
    assert (disk.build(product_column="folder").decoded, len(disk.open().search(photo(1)))) == (0, 3)
    assert (disk.build(product_column="").decoded, len(disk.open().search(photo(1)))) == (0, 9)


@given(catalogues(SMALL_BINS), st.integers(1, 6))
def test_evaluation_and_the_swarm_score_what_search_returns(template, tmp_path, catalogue, top):
    labels, owners = catalogue.items["kind"], catalogue.owners
    sizes = owners.groupby(labels).nunique()
    assume(len(sizes) > 1 and sizes.max() > 1)
    index, weights = catalogue.stored(template, tmp_path), {"color": 4, "shape": 0.25, "texture": 1}
    queries = np.flatnonzero(labels.notna())
    right = np.array(
        [
            (labels[catalogue.best(one, labels.notna().to_numpy(), top, weights)[0]] == labels[one]).sum()
            for one in queries
        ]
    )
    others = sizes[labels[queries]].to_numpy() - 1
    result = index.evaluate("kind", top, weights=weights)
    assert result.precision == pytest.approx(right.mean() / top)
    assert result.recall == pytest.approx((right[others > 0] / others[others > 0]).mean())

    protocol = index._protocol("kind", None, LabelOptions())
    fitness = tuning.Fitness(protocol, index._record.metric, list(weights), top)
    assert fitness(np.array([list(weights.values())])) == pytest.approx(result.precision)
    training, held_out = (set(half.sample.owners) for half in tuning.split(protocol))
    assert (training & held_out, len(training | held_out)) == (set(), owners[queries].nunique())


@pytest.fixture
def shelf(disk, small_chunks):
    """Eight products of three photos, which lie in different chunks, and a photo with no product."""
    rows = [(f"n{at:02d}", path, f"00{at % 8}" * (at < 24), at % 2) for at, path in enumerate(shop(25))]
    disk.put(shop(25) | {"items.csv": table("id,path,sku,kind", rows)}).build(
        "items.csv", product_column="sku"
    )
    return disk.open()


def test_a_product_is_as_near_as_it_is_to_any_photo_of_the_query(shelf):
    each = shelf.search(ids=["n03", "n11", "n19"], top=9).fillna({"sku": "own"})
    best = each.sort_values(["distance", "id"]).drop_duplicates("sku")[:5]
    hits = shelf.search(photo(1), top=5, product=["003", "n24", "003"])
    assert hits["query"].tolist()[5:] == ["003"] * 5 + ["n24"] * 5 + ["003"] * 5
    assert hits["rank"].tolist() == [1, 2, 3, 4, 5] * 4
    for found in (hits[5:10], hits[15:]):
        assert found[["id", "distance"]].values.tolist() == best[["id", "distance"]].values.tolist()
    page = shelf.gallery(top=5, product="003")
    assert [(one.lead.name, [card.name for card in one.cards]) for one in page.sections] == [
        ("003", best["id"].tolist())
    ]
    with pytest.raises(OptionError, match='no product "3"; the nearest is "003"'):
        shelf.search(product="3")


@pytest.mark.parametrize("key", ["SKU", "product", "id"])
def test_labels_may_be_given_by_product(shelf, disk, key):
    rows = [(f"00{at}", at % 2) for at in range(8)]
    disk.put({"labels.csv": table(f"{key},look", rows)}, "labels")
    by_id = pd.DataFrame({"id": [f"n{at:02d}" for at in range(24)], "look": np.arange(24) % 2})
    expected = shelf.evaluate("look", 3, labels=by_id)
    for labels in (f"{disk.url}/labels/labels.csv", pd.DataFrame(rows, columns=[key, "look"])):
        assert shelf.evaluate("look", 3, labels=labels) == expected
