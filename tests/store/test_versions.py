import json
from datetime import timedelta

import pandas as pd
import pytest
import zarr

import btc_dask
from btc_dask import BadIndexError, NotPublishedError, OptionError
from btc_dask.indexing import publishing
from btc_dask.store.manifest import now
from tests.samples import photo, rows_by_id, shop


def add_versions(place, numbers, **options):
    for number in numbers:
        place.put({f"new/{number}.jpg": photo(100 + number)}).build(**options)


@pytest.mark.parametrize(("recipe", "power", "part"), [("product", 1, "color"), ("edbtc", 2, "chf_min")])
def test_a_version_opens_with_plain_zarr_and_pandas(place, small_chunks, recipe, power, part):
    place.put(shop()).build(recipe=recipe)
    index, info = place.open(), place.open().info()
    assert (zarr.open(info.features, mode="r")[:] / 255) ** power == pytest.approx(index.features.compute())
    assert pd.read_parquet(info.table)["id"].tolist() == sorted(shop())
    assert zarr.open(info.codebooks, mode="r")[part].shape == (8, 3)
    assert pd.read_parquet(info.failures_table).empty


@pytest.mark.parametrize(
    "target", ["features.zarr/c/1/0", "items.parquet/part-000001.parquet", "codebooks.zarr/bhf/c/0/0"]
)
@pytest.mark.parametrize("harm", ["delete", "flip", "truncate", "swap"])
def test_a_missing_or_damaged_object_is_named_and_never_read_as_zeros(place, small_chunks, target, harm):
    place.put(shop()).build(recipe="edbtc")  # It has codebooks to swap.
    (name,) = (one for one in place.files() if one.endswith(target))
    data = place.read(name)
    if harm == "delete":
        place.delete([name], "index")
    else:
        other = place.read(
            name.replace("c/1/", "c/0/").replace("000001.", "000000.").replace("bhf", "chf_min")
        )
        harmed = {"flip": data[:9] + bytes([data[9] ^ 1]) + data[10:], "truncate": data[:-5], "swap": other}
        place.put({name: harmed[harm]}, "index")
    message = f"{target} is {'missing' if harm == 'delete' else 'damaged'}"
    with pytest.raises(BadIndexError, match=message):
        place.open().search(photo(1))
    if "codebooks" not in target:
        with pytest.raises(BadIndexError, match=message):
            place.rows()
    (problem,) = place.open().verify().problems
    assert message in problem
    with pytest.raises(BadIndexError, match=message):
        add_versions(place, [1])
    place.build(retrain=True)
    assert place.open().verify().ok


def test_a_rollback_holds_the_index_until_it_is_released(place):
    place.put(shop()).build()
    add_versions(place, [2])
    restored = btc_dask.rollback(place.index, 1)
    assert (restored.version, place.rows(), place.open().info().held) == (3, rows_by_id(place.open(1)), True)
    with pytest.raises(NotPublishedError, match=r"held after a rollback.*--release"):
        place.build()
    assert (place.build(release=True).added, place.open().info().held) == (1, False)
    assert [one["action"] for one in place.open().info().history] == ["index", "rollback", "index", "index"]
    with pytest.raises(OptionError, match="already the current"):
        btc_dask.rollback(place.index, 4)
    with pytest.raises(BadIndexError, match=r"version 9 of .* does not exist; it has 1 to 4"):
        btc_dask.rollback(place.index, 9)


def test_recent_versions_stay_and_old_ones_expire(place, monkeypatch):
    place.put(shop(6)).build()
    first = place.open()
    add_versions(place, [2, 3, 4, 5])
    assert first.verify().ok
    snapshot = next(name for name in place.files() if name.startswith("snapshots")).split("/")[1]
    mine = ["notes.txt", "snapshots/mine/a.parquet", f"snapshots/{snapshot}/notes.txt", "staging/plan.pieces"]
    place.put(dict.fromkeys(mine, "mine"), "index")
    monkeypatch.setattr(publishing, "now", lambda: now() + timedelta(days=8))
    add_versions(place, [6])
    assert [one["expired"] for one in place.open().info().history] == [False] * 3 + [True] * 3
    assert all(place.open(version).verify().ok for version in (4, 5, 6))
    assert sum(name.endswith("features.zarr/c/0/0") for name in place.files()) == 3
    assert (set(mine) <= set(place.files()), sum(name.startswith("versions") for name in place.files())) == (
        True,
        6,
    )
    for late in (
        lambda: place.open(1),
        lambda: first.search(photo(1)),
        lambda: btc_dask.rollback(place.index, 1),
        first.verify,
    ):
        with pytest.raises(BadIndexError, match=r"version 1 of .* has expired; it has 4 to 6"):
            late()


def test_objects_that_a_kept_version_shares_outlive_their_own(place):
    def feed(price):
        place.put({"feed.csv": f"id,price\n000,{price}\n"}, "feeds")
        place.build(metadata=f"{place.url}/feeds/feed.csv", keep_snapshots=1, keep_days=0)

    place.put(shop(6))
    for price in (1, 2, 3):
        feed(price)
    assert place.open().verify().ok
    assert sum("items.parquet" in name for name in place.files()) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3, "snapshot": "new"}, "index format 3.*upgrade btc-dask"),
        ({"snapshot": 5}, "not a valid version record"),
    ],
)
def test_a_record_from_the_future_is_refused_by_name(disk, change, message):
    disk.put(shop(3)).build()
    disk.put(
        {"versions/00000002.json": json.dumps(json.loads(disk.read("versions/00000001.json")) | change)},
        "index",
    )
    for use in (disk.open, disk.build):
        with pytest.raises(BadIndexError, match=message):
            use()


def test_retraining_takes_no_copied_row_from_a_failed_update(disk):
    disk.put(shop()).build()
    expected = disk.rows()
    disk.delete([name for name in disk.files() if name.endswith("features.zarr/c/0/0")], "index")
    with pytest.raises(BadIndexError, match="is missing"):
        disk.put(shop()).build()  # The same bytes with new dates, so every row is to be copied.
    assert (disk.build(retrain=True).decoded, disk.rows()) == (18, expected)
