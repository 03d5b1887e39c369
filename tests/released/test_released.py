"""Every index that a release stored still opens, and its queries still get the features that its rows got."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import btc_dask
from btc_dask.recipes import registry
from tests.samples import counts, photo, rows_by_id

HERE = Path(__file__).parent
STORED = sorted(folder.parent for folder in HERE.glob("format-*/*/versions"))


def test_each_revision_of_each_recipe_has_an_index():
    recipes = [btc_dask.open_index(one).recipe for one in STORED]
    assert {(one.recipe, one.revision) for one in recipes} == {
        (name, revision) for name, revisions in registry._RECIPES.items() for revision in revisions
    }


@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_index_opens_answers_and_is_updated(stored, tmp_path):
    index, photos = btc_dask.open_index(stored), stored.parent / "photos"
    assert (index.verify().ok, index.recipe.recipe, index.failures["id"].tolist()) == (
        True,
        stored.name,
        ["007"],
    )
    hits = index.search(photos, top=1)
    assert hits["id"].tolist() == [f"{at:03d}" for at in range(7)]
    assert hits["price"].tolist() == (np.arange(7) + 0.5).tolist()
    assert not hits["distance"].any()
    assert len(index.search(ids="000")) == 3  # The other products.

    source = shutil.copytree(photos, tmp_path / "photos")
    (source / "gone.jpg").write_bytes(photo(1))
    report = btc_dask.build_index(source / "items.csv", shutil.copytree(stored, tmp_path / "index"))
    assert (counts(report), report.decoded) == ((1, 7, 0, 0, 0), 1)
    assert rows_by_id(btc_dask.open_index(tmp_path / "index")).items() >= rows_by_id(index).items()
