"""`verify`, retention and `prune` know an artifact only from the list in its record."""

import json
from dataclasses import replace

import numpy as np
import pytest

import btc_dask
from btc_dask import BadIndexError
from btc_dask.storage.location import Location
from btc_dask.store import layout, versions
from btc_dask.store.artifacts import Matrix
from tests.samples import photo, shop


@pytest.fixture
def sketch(disk):
    """The file of an artifact that version 2 adds, in a folder that nothing else uses."""
    disk.put(shop(6)).build()
    root, matrix = (
        Location.parse(disk.index),
        Matrix(layout.RunFolders(layout.new_run(), None).array("x"), 6, 4, 6),
    )
    matrix = replace(matrix, checksums=(matrix.write_chunk(root, 0, np.ones((6, 4), np.uint8)),))
    record = versions.open_record(root)
    versions.publish_after(
        root, record, "index", snapshot=replace(record.snapshot, extras={"sketch": matrix})
    )
    return f"{matrix.path}/c/0/0"


def test_verify_reads_every_listed_artifact(disk, sketch):
    assert disk.open().verify().objects == disk.open(1).verify().objects + 2
    disk.put({sketch: b"damaged!"}, "index")
    assert [sketch in problem for problem in disk.open().verify().problems] == [True]


def test_an_artifact_stays_as_long_as_a_version_lists_it(disk, sketch):
    btc_dask.prune(disk.index)
    disk.put({"new.jpg": photo(9)}).build()
    btc_dask.rollback(disk.index, 2)
    btc_dask.prune(disk.index, keep_snapshots=1, keep_days=0)
    assert (sketch in disk.files(), disk.open().verify().ok) == (True, True)
    disk.build(release=True, keep_snapshots=1, keep_days=0)
    assert sketch not in disk.files()


def test_an_artifact_of_an_unknown_kind_is_refused_by_name(disk, sketch):
    record = json.loads(disk.read("versions/00000002.json"))
    record["snapshot"]["artifacts"]["sketch"] = "hologram"
    disk.put({"versions/00000002.json": json.dumps(record)}, "index")
    with pytest.raises(BadIndexError, match='"sketch", of the unknown kind "hologram"; upgrade'):
        btc_dask.prune(disk.index)
    assert sketch in disk.files()
