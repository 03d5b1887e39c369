"""The product recipe's promises, on real photos and with default settings."""

import pandas as pd
import pytest
from PIL import Image

import btc_dask
from benchmarks.edits import EDITS, same_photos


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
    photos = {one: Image.open(data / "catalog" / path).convert("RGB") for one, path in items["path"].items()}
    photo_of = pd.Series(same_photos(list(photos.values())), items.index)
    originals = sorted((data / "catalog_originals").glob("*.jpg"))
    ids = [path.stem for path in originals]
    copies = {name: [edit(photos[one]) for one in ids] for name, edit in EDITS.items()} | {
        "full size": originals
    }
    for name, queries in copies.items():
        found = catalog.search(queries, top=1)["id"]
        assert (photo_of[found].to_numpy() == photo_of[ids].to_numpy()).mean() >= 0.98, name
