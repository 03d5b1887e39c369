"""The product recipe's promises, on real photos and with default settings."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import btc_dask
from tests.edits import EDITS, plant, same_photos, score


@pytest.fixture(scope="module")
def catalog(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("catalog") / "index"
    btc_dask.build_index(data / "catalog/items.csv", path)
    return btc_dask.open_index(path).persist()


def test_precision_on_the_catalogue(catalog):
    assert catalog.evaluate("look", 10).precision >= 0.29
    assert catalog.tune("type", 10).after >= 0.60
    assert catalog.tune("colour", 10).after >= 0.58


def test_precision_on_cluttered_photos(data, tmp_path):
    btc_dask.build_index(data / "grocery", tmp_path / "index")
    assert btc_dask.open_index(tmp_path / "index").evaluate("folder", 5).precision >= 0.45


def test_an_edited_copy_finds_its_original(data, catalog):
    items = pd.read_csv(data / "catalog/items.csv", dtype=str).set_index("id")
    paths = {one: data / "catalog" / path for one, path in items["path"].items()}
    photo_of = pd.Series(same_photos(tuple(paths.values())), items.index)
    originals = sorted((data / "catalog_originals").glob("*.jpg"))
    ids = [path.stem for path in originals]
    copies = {name: [edit(Image.open(paths[one])) for one in ids] for name, edit in EDITS.items()} | {
        "full size": originals
    }
    for name, queries in copies.items():
        found = catalog.search(queries, top=1)["id"]
        least = 0.95 if name == "8% brighter" else 0.98  # That washes white clothes out.
        assert (photo_of[found].to_numpy() == photo_of[ids].to_numpy()).mean() >= least, name


def test_twins_are_told_from_copies(data, tmp_path):
    btc_dask.build_index(data / "twins/images", tmp_path / "index")
    groups = btc_dask.open_index(tmp_path / "index").duplicates().set_index("id")["group"]
    pairs = pd.read_csv(data / "twins/pairs.csv")
    grouped = (pairs["a"].map(groups) == pairs["b"].map(groups)).groupby(pairs["same"]).mean()
    assert (grouped[False] <= 0.01, grouped[True] >= 0.97) == (True, True), grouped
    # Seventeen shades of lipstick and nail polish at 60 by 80 pixels. Three pairs are nearly one shade.
    assert groups[groups.index.str.fullmatch(r"55\d{3}\.jpg")].duplicated().sum() <= 3


@pytest.mark.parametrize("shop", ["catalog", "apparel", "furniture"])
def test_duplicates_are_the_same_photo_and_no_other_colourway(data, tmp_path, shop):
    paths = sorted((data / shop).glob("*/*.jpg"))
    paths = [paths[at] for at in np.random.default_rng(1).permutation(len(paths))[:560]]
    planted = plant(paths, tmp_path / "photos", range(len(paths)))
    for at, path in enumerate(paths[::4]):
        rgb = np.asarray(Image.open(path).convert("RGB"))
        if (np.ptp(rgb, axis=2) > 40).mean() > 0.01:  # Enough colour for a person to tell.
            Image.fromarray(rgb[..., [2, 0, 1]]).save(tmp_path / f"photos/recoloured-{at}.jpg", quality=90)
            planted.loc[f"recoloured-{at}.jpg", "photo"] = -1 - planted["photo"][f"{4 * at}.jpg"]
    btc_dask.build_index(tmp_path / "photos", tmp_path / "index")
    groups = btc_dask.open_index(tmp_path / "index").duplicates().set_index("id")["group"]
    grouped, right = score(planted, groups)
    by_edit = grouped.groupby(level=0).mean()  # Of 40 each.
    assert (grouped.mean() >= 0.98, by_edit.min() >= 0.85, right.mean() >= 0.99) == (True,) * 3, by_edit
    is_recoloured = groups.index.str.startswith("recoloured")
    assert not set(groups[is_recoloured]) & set(groups[~is_recoloured])
