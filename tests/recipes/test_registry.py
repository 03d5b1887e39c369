"""A recipe that the package has never heard of, and records that name one which it has not."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
from PIL import Image

import btc_dask
from btc_dask import BadIndexError, OptionError
from btc_dask.codec.stream import to_rgb
from btc_dask.images.prepare import prepare
from btc_dask.kernels.parts import Part
from btc_dask.options import option
from btc_dask.recipes import registry
from btc_dask.recipes.recipe import Recipe
from tests.samples import cli, counts, photo, rows_by_id, shop


@dataclass(frozen=True, kw_only=True)
class Tiny(Recipe):
    side: int = option(2, "The side of the tiny picture.", low=1, high=8)
    is_negative: bool = False

    @property
    def parts(self):
        return Part("colour", 3), Part("layout", self.side**2, "l1", companded=True)

    def descriptor(self, codebooks):
        return self.row_of

    def row_of(self, image):
        small = Image.fromarray(to_rgb(prepare(image, self.max_side).pixels)).resize((self.side,) * 2)
        row = np.append(small.resize((1, 1)), small.convert("L"))
        return ~row if self.is_negative else row


@pytest.fixture
def tiny(monkeypatch, disk):
    monkeypatch.setattr(registry, "_RECIPES", {name: dict(one) for name, one in registry._RECIPES.items()})
    registry.register(Tiny(recipe="tiny"))
    return disk.put(shop(30))


@pytest.mark.parametrize("where", ["threads", "client"])
def test_a_toy_recipe_indexes_searches_tunes_and_lists_neighbours(tiny, where, request):
    if where == "client":  # Only this process has registered it.
        request.getfixturevalue("client")
    tiny.put({"hats/copy.jpg": photo(4)})
    assert counts(btc_dask.build_index(tiny.source, tiny.index, recipe="tiny", side=3)) == (31, 0, 0, 0, 0)
    index = tiny.open()
    assert (index.verify().ok, index.info().parts) == (True, {"colour": 3, "layout": 9})

    ids, features = index.items.compute()["id"].tolist(), index.features.compute()
    gaps = features[:, None] - features
    distances = np.sqrt((gaps[..., :3] ** 2).sum(axis=2) + np.abs(gaps[..., 3:]).sum(axis=2))
    hits = index.search(photo(0), top=31)
    assert hits["id"].tolist() == [ids[at] for at in distances[0].argsort(kind="stable")]
    np.testing.assert_allclose(hits["distance"], np.sort(distances[0]), atol=1e-5)
    np.testing.assert_allclose(index.neighbors(1)["distance"], np.sort(distances)[:, 1], atol=1e-5)
    assert index.duplicates()["id"].tolist() == ["hats/004.jpg", "hats/copy.jpg"]

    tuned = index.tune("folder", 5, weights={"colour": 0.001}, iterations=10)
    assert (list(tuned.weights), tuned.training_after > tuned.training_before) == (["colour", "layout"], True)
    report = btc_dask.build_index(tiny.put(shop(70)).source, tiny.index)
    assert (report.items, report.decoded, tiny.open().recipe.side) == (71, 40, 3)


def test_an_index_keeps_its_revision_until_it_is_retrained(tiny):
    btc_dask.build_index(tiny.source, tiny.index, recipe="tiny", side=3)
    first = rows_by_id(tiny.open())
    registry.register(Tiny(recipe="tiny", revision=2, is_negative=True))
    btc_dask.build_index(tiny.put(shop(31)).source, tiny.index, recipe="tiny")
    assert (tiny.open().recipe.revision, rows_by_id(tiny.open()).items() > first.items()) == (1, True)
    assert tiny.open().search(photo(30), top=1)["distance"].tolist() == [0]

    btc_dask.build_index(tiny.source, tiny.index, retrain=True)
    assert (tiny.open().recipe.revision, tiny.open().recipe.side) == (2, 3)
    assert not first.items() & rows_by_id(tiny.open()).items()
    assert [tiny.open(at).search(photo(0), top=1)["distance"][0] for at in (2, 3)] == [0, 0]


def test_only_its_own_versions_need_a_recipe_and_readers_of_format_1_refuse_them(tiny):
    btc_dask.build_index(tiny.source, tiny.index, recipe="tiny")
    btc_dask.build_index(tiny.source, tiny.index, recipe="product", retrain=True)
    assert [json.loads(tiny.read(f"versions/0000000{at}.json"))["format"] for at in (1, 2)] == [2, 1]
    del registry._RECIPES["tiny"]
    assert btc_dask.build_index(tiny.put(shop(31)).source, tiny.index).added == 1
    assert (len(tiny.open().info().history), btc_dask.prune(tiny.index).expired) == (3, 0)
    with pytest.raises(BadIndexError, match='recipe "tiny"'):
        btc_dask.rollback(tiny.index, 1)


def test_a_recipe_owns_its_options(tiny):
    with pytest.raises(OptionError, match="--side must be at most 8"):
        btc_dask.build_index(tiny.source, tiny.index, recipe="tiny", side=9)
    with pytest.raises(OptionError, match="--side applies to --recipe tiny, not to product"):
        btc_dask.build_index(tiny.source, tiny.index, side=3)
    with pytest.raises(OptionError, match=r"--colors applies to --recipe product, edbtc, .* not to tiny"):
        btc_dask.build_index(tiny.source, tiny.index, recipe="tiny", colors=9)
    with pytest.raises(OptionError, match='another recipe is registered as "tiny" revision 1'):
        registry.register(replace(registry.newest("tiny"), is_negative=True))


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"recipe": "sift"}, 'revision . of the recipe "sift", and this btc-dask has only product, edbtc'),
        ({"revision": 99}, 'revision 99 of the recipe "product", and this btc-dask has only its revision 1'),
        ({"revision": 0}, 'revision 0 of the recipe "product"'),
        ({"colors": "many"}, "not a valid version record: --colors must be a whole number"),
    ],
)
def test_a_record_of_an_unknown_recipe_is_refused_by_name(disk, named, message):
    disk.put(shop(3)).build()
    record = json.loads(disk.read("versions/00000001.json"))
    record["snapshot"]["recipe"] |= named
    disk.put({"versions/00000001.json": json.dumps(record)}, "index")
    for call in (disk.open, disk.build, lambda: btc_dask.prune(disk.index)):
        with pytest.raises(BadIndexError, match=message):
            call()
    assert cli("verify", disk.index).returncode == 1
