import os

import pytest

import btc_dask
from btc_dask import BadIndexError, NotPublishedError, OptionError
from btc_dask.recipes.extract import Extractor
from tests.samples import counts, photo, rows_by_id, shop, tar_of


@pytest.fixture
def decoded(monkeypatch):
    """The bytes that really reached the decoder."""
    seen, extract = [], Extractor.__call__

    def watching(self, image):
        seen.extend([image] if isinstance(image, bytes) else [])
        return extract(self, image)

    monkeypatch.setattr(Extractor, "__call__", watching)
    return seen


def test_only_new_content_is_decoded(place, small_chunks, decoded):
    files = shop(24)
    place.put(files | {"bad.jpg": b"junk"}).build()
    place.delete(["bags/000.jpg", "bags/003.jpg"])
    place.put({"new.jpg": photo(50), "hats/001.jpg": photo(51), "zz/renamed.jpg": files["bags/003.jpg"]})
    decoded.clear()
    before, plan = place.files(), place.build(dry_run=True)
    assert (place.files(), decoded, plan.published, plan.version) == (before, [], False, 1)
    report = place.build()
    assert counts(report) == counts(plan) == (2, 1, 2, 21, 1)
    assert (sorted(decoded), report.decoded) == (sorted([photo(50), photo(51)]), 2)
    assert place.rows()["zz/renamed.jpg"] == rows_by_id(place.open(1))["bags/003.jpg"]
    before = place.files()
    assert (place.build().published, place.files(), len(decoded)) == (False, before, 2)


def test_a_dry_run_on_a_new_index_leaves_nothing(disk):
    plan = disk.put(shop(6)).build(dry_run=True)
    assert (plan.added, plan.version, os.path.exists(disk.index)) == (6, 0, False)


def test_a_rename_is_known_by_content_not_by_size_and_date(disk):
    first, second = photo(1).ljust(3000), photo(2).ljust(3000)
    disk.put(shop(3) | {"a.jpg": first})
    os.utime(f"{disk.source}/a.jpg", (1, 1))
    disk.build()
    disk.put({"b.jpg": second}).delete(["a.jpg"])
    os.utime(f"{disk.source}/b.jpg", (1, 1))
    disk.build()
    assert disk.rows()["b.jpg"] == disk.rows()["shoes/002.jpg"]


def test_an_update_keeps_the_recipe_and_retraining_keeps_what_is_not_named(disk):
    disk.put(shop()).build(recipe="edbtc", kernel="jarvis", block_size=8, colors_max=5)
    settings = disk.open().recipe.settings
    assert [settings[name] for name in ("kernel", "colors_min", "colors_max")] == ["jarvis", 8, 5]
    assert btc_dask.build_index(disk.put({"new.jpg": photo(50)}).source, disk.index, block_size=8).added == 1
    with pytest.raises(OptionError, match=r"--block-size 4 \(not 8\) contradicts.*--retrain"):
        btc_dask.build_index(disk.source, disk.index, block_size=4)
    report = btc_dask.build_index(disk.source, disk.index, block_size=4, retrain=True)
    assert (report.decoded, report.unchanged, disk.open().recipe.settings) == (
        19,
        19,
        settings | {"block_size": 4},
    )
    btc_dask.build_index(disk.source, disk.index, recipe="btc", retrain=True)
    assert "kernel" not in disk.open().recipe.settings


def test_codebooks_are_trained_once_and_used_on_any_collection(disk, shop_index):
    disk.put({"a.jpg": photo(4), "b.jpg": photo(500)})
    with pytest.raises(OptionError, match=r"were not trained with --block-size 8 \(not 4\)"):
        disk.build(codebooks=shop_index.index, block_size=8)
    btc_dask.build_index(disk.source, disk.index, codebooks=shop_index.index)
    assert disk.rows()["a.jpg"] == shop_index.rows()["hats/004.jpg"]
    assert not disk.build(codebooks=shop_index.index).published
    disk.build(retrain=True)
    with pytest.raises(OptionError, match="has other codebooks"):
        disk.build(codebooks=shop_index.index)


@pytest.mark.parametrize("packed", [False, True])
def test_a_trial_does_not_leave_its_codebooks_to_the_full_build(disk, packed):
    disk.put({"a.tar": tar_of(shop()), "b.tar": tar_of(shop(2))} if packed else shop(20))
    assert disk.build(limit=4).items == 4
    assert (disk.build().decoded, disk.build().published) == (20, False)
    with pytest.raises(OptionError, match="make the trial in a new index"):
        disk.build(limit=4)


def test_an_unusual_loss_publishes_nothing_until_it_is_accepted(place):
    files = shop(30)
    place.put(files).build()
    most = list(files)[:20]
    place.delete(most)
    with pytest.raises(
        NotPublishedError, match=r"20 of the index's 30 images have vanished.*--accept-losses"
    ):
        place.build()
    place.put({f"other/{n}.jpg": photo(100 + n) for n in range(20)})
    with pytest.raises(NotPublishedError, match="20 of the index's 30 images have vanished"):
        place.build()
    place.delete(f"other/{n}.jpg" for n in range(20))
    with pytest.raises(
        NotPublishedError,
        match=r"20 of 30 images have newly failed \(such as bags/000.jpg: .*--accept-losses",
    ):
        place.put(dict.fromkeys(most, b"junk")).build()
    assert place.open().version == 1
    assert counts(place.build(accept_losses=True)) == (0, 0, 20, 10, 20)
    assert place.put({"new.jpg": photo(60)}).build().added == 1  # Known failures do not block the next night.


def test_renaming_everything_is_no_loss(place):
    place.put(shop()).build()
    place.delete(shop())
    report = place.put({f"moved/{name}": data for name, data in shop().items()}).build()
    assert (counts(report), report.decoded) == ((18, 0, 18, 0, 0), 0)


@pytest.mark.parametrize(
    "name", ["thesis.docx", "versions/v1.txt", "staging/site/index.html", "snapshots/a.jpg"]
)
def test_a_folder_with_other_files_is_never_used_as_an_index(place, name):
    place.put(shop(3)).put({name: "mine"}, "index")
    with pytest.raises(BadIndexError, match="is not an index and holds other files"):
        place.build()
    assert (place.files(), place.read(name)) == ([name], b"mine")
    with pytest.raises(BadIndexError, match="is not an index"):
        place.open()


def test_a_file_is_never_used_as_an_index(place):
    place.put(shop(3)).index = f"{place.source}/bags/000.jpg"
    with pytest.raises(BadIndexError, match="is not an index"):
        place.build()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block_size": 5}, "--block-size cannot be 5; choose from: 4, 8, 16, 32"),
        ({"colors": 3}, "--colors must be at least 4"),
        ({"patterns": 257}, "--patterns must be at most 256"),
        ({"recipe": "odbtc", "kernel": "jarvis"}, "--kernel applies to --recipe edbtc"),
        ({"kernel": "floyd"}, "choose from: floyd-steinberg"),
        ({"max_side": 2}, "less than one block"),
        ({"seed": -1}, "at least 0"),
        ({"colours": 8}, 'did you mean "colors"'),
    ],
)
def test_senseless_options_are_refused_before_any_work(disk, options, message):
    with pytest.raises(OptionError, match=message):
        disk.build(**options)
