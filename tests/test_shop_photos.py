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
    photo_of = pd.Series(same_photos(list(paths.values())), items.index)
    originals = sorted((data / "catalog_originals").glob("*.jpg"))
    ids = [path.stem for path in originals]
    copies = {name: [edit(Image.open(paths[one])) for one in ids] for name, edit in EDITS.items()} | {
        "full size": originals
    }
    for name, queries in copies.items():
        found = catalog.search(queries, top=1)["id"]
        assert (photo_of[found].to_numpy() == photo_of[ids].to_numpy()).mean() >= 0.98, name


def test_duplicates_are_the_same_photo_and_no_other_colourway(data, tmp_path):
    paths = sorted((data / "catalog/images").glob("*.jpg"))
    planted = plant(paths, tmp_path / "photos", copies=200)
    for at, path in enumerate(paths[::7]):
        rgb = np.asarray(Image.open(path))
        if (np.ptp(rgb, axis=2) > 60).mean() > 0.03:  # Enough colour for a person to tell.
            Image.fromarray(rgb[..., [2, 0, 1]]).save(tmp_path / f"photos/recoloured-{at}.jpg", quality=90)
            planted.loc[f"recoloured-{at}.jpg", "photo"] = -1 - planted["photo"][f"{7 * at}.jpg"]
    btc_dask.build_index(tmp_path / "photos", tmp_path / "index")
    groups = btc_dask.open_index(tmp_path / "index").duplicates().set_index("id")["group"]
    grouped, precision = score(planted, groups)
    assert (grouped.min() >= 0.9, precision >= 0.98) == (True, True), (grouped, precision)
    is_recoloured = groups.index.str.startswith("recoloured")
    assert not set(groups[is_recoloured]) & set(groups[~is_recoloured])
