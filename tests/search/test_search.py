import io
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from btc_dask import BadIndexError, ImageError, OptionError
from btc_dask.kernels.parts import DISTANCES
from tests import oracles
from tests.samples import photo, picture, shop
from tests.servers import web_server


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("weights", [{}, {"bhf": 0, "chf_min": 2.5}])
def test_search_equals_brute_force_on_the_public_features(shop_index, distance, weights):
    index = shop_index.open()
    features, items = index.features.compute(), index.items.compute()
    hits = index.search(
        [f"{shop_index.source}/{one}" for one in items["id"][::9]], 8, distance=distance, weights=weights
    )
    assert list(hits.columns) == ["query", "rank", "id", "distance", "folder"]
    for row, (_, found) in zip(features[::9], hits.groupby("query", sort=False), strict=True):
        expected = oracles.distances(row, features, index.parts, weights, distance)
        order = np.argsort(expected, kind="stable")[:8]
        assert found[["id", "folder"]].to_numpy().tolist() == items.iloc[order].to_numpy().tolist()
        assert found["rank"].tolist() == list(range(1, 9))
        np.testing.assert_allclose(found["distance"], expected[order], rtol=1e-4)


def test_features_and_items_are_row_for_row(shop_index):
    index = shop_index.open()
    assert (index.features.shape, index.features.dtype, len(index)) == ((62, 28), np.float32, 62)
    assert index.parts == {"chf_min": slice(0, 8), "chf_max": slice(8, 16), "bhf": slice(16, 28)}
    assert index.items.compute()["id"].tolist() == sorted(shop_index.files("photos"))
    for part in index.parts.values():
        np.testing.assert_allclose(index.features[:, part].sum(axis=1), 1, atol=0.02)


def test_every_kind_of_query_gives_the_same_hits_and_ties_break_by_id(shop_index):
    path = Path(shop_index.source, "hats/001.jpg")
    with web_server(shop_index.source) as server, Image.open(path) as image:
        url = f"{server.url}/hats/001.jpg"
        queries = [path, str(path), path.as_uri(), url, path.read_bytes(), image, np.asarray(image)]
        hits = shop_index.open().search(queries, top=3)
        singles = [shop_index.open().search(query, top=3)["id"].tolist() for query in queries]
    assert singles == [["bags/copy.jpg", "hats/001.jpg", "shoes/copy.jpg"]] * 7
    assert hits["id"].tolist() == singles[0] * 7
    assert hits["query"][::3].tolist() == [str(path), str(path), path.as_uri(), url, "4", "5", "6"]
    assert not hits["distance"].any()


def test_a_search_by_id_leaves_that_item_out(shop_index):
    index = shop_index.open()
    hits = index.search(ids=["shoes/copy.jpg", "bags/copy.jpg"], top=1)
    assert hits[["query", "id"]].to_numpy().tolist() == [
        ["shoes/copy.jpg", "bags/copy.jpg"],
        ["bags/copy.jpg", "hats/001.jpg"],
    ]
    both = index.search(photo(0), ids="bags/000.jpg", top=10**9)
    assert both["query"].value_counts().to_dict() == {"0": 62, "bags/000.jpg": 61}


def test_threads_a_client_and_persisting_all_agree(shop_index, cluster):
    from distributed import Client

    def answers(index):
        return index.search([photo(seed) for seed in range(100, 140)], top=9, ids=["hats/004.jpg"])

    index = shop_index.open()
    expected, on_threads = answers(index), index.persist()
    pd.testing.assert_frame_equal(answers(on_threads), expected)
    with Client(cluster) as client:
        on_cluster = index.persist()
        for searched in (index, on_cluster, on_threads):
            pd.testing.assert_frame_equal(answers(searched), expected)
        assert all(client.has_what().values())  # Each worker holds a share.
    pd.testing.assert_frame_equal(answers(on_cluster), expected)  # It outlives its Client.


def test_a_persisted_index_outlives_a_restart(shop_index, client):
    held = shop_index.open().persist()
    expected = held.search(photo(3))
    client.restart()
    pd.testing.assert_frame_equal(held.search(photo(3)), expected)


def test_a_folder_or_glob_is_its_images(shop_index, place, caplog):
    place.put({"b/2.JPG": photo(4), "a.jpg": photo(3), "bad.jpg": b"text", "notes.txt": "x", ".a.jpg": b""})
    for query, names in (("/", ["a.jpg", "b/2.JPG"]), ("/*/*.JPG", ["b/2.JPG"])):
        hits = shop_index.open().search(place.source + query, top=1)
        assert hits["query"].tolist() == [f"{place.source}/{name}" for name in names]
        assert hits["id"].iloc[-1] == "hats/004.jpg"
    assert [message.split(": ")[0] for message in caplog.messages] == [
        f"skipped the query {place.source}/bad.jpg"
    ]
    with pytest.raises(ImageError, match="holds no images"):
        shop_index.open().search(f"{shop_index.index}/versions")


def test_an_upload_is_one_query(shop_index):
    for upload in (
        io.BytesIO(photo(3)),
        bytearray(photo(3)),
        fsspec.open(f"{shop_index.source}/bags/003.jpg").open(),
    ):
        assert shop_index.open().search(upload, top=1)["id"].tolist() == ["bags/003.jpg"]


def test_a_persisted_index_does_not_read_storage_again(disk):
    disk.put(shop()).build()
    index = disk.open().persist()
    disk.delete(disk.files(), "index")
    assert index.search(photo(3), top=1)["id"].tolist() == ["bags/003.jpg"]


def test_a_persisted_index_answers_its_first_image_after_its_version_expired(disk):
    disk.put(shop()).build()
    opened, held = disk.open(), disk.open().persist()
    disk.put({"new.jpg": photo(70)}).build(retrain=True, keep_snapshots=1, keep_days=0)
    with pytest.raises(BadIndexError, match="expired"):
        opened.search(photo(3))
    assert held.search(photo(3), top=1)["id"].tolist() == ["bags/003.jpg"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ({"images": "nowhere.jpg"}, ImageError, "query nowhere.jpg: there is no such file"),
        ({"images": [photo(1), b"text"]}, ImageError, "query 1: not a JPEG"),
        ({"images": picture(1) / 255}, ImageError, "must be uint8"),
        ({"images": 5}, OptionError, "not int"),
        ({"images": []}, OptionError, "nothing to search with"),
        ({"ids": ["hats/1.jpg"]}, OptionError, r'id "hats/1.jpg"; the nearest is "hats/0(.1|1.).jpg"'),
        ({"ids": ["zzz"]}, OptionError, 'no item with the id "zzz"'),
        ({"ids": ["004"]}, OptionError, 'the nearest is "hats/004.jpg"'),
        ({"top": 0}, OptionError, "--top must be at least 1"),
        ({"top": 2.5}, OptionError, "--top must be a whole number"),
        ({"distance": "cosine"}, OptionError, "choose from: canberra, l1, l2, chi2"),
        ({"weights": {"bfh": 1}}, OptionError, 'unknown part "bfh"; did you mean "bhf"'),
        ({"weights": {"bhf": -1}}, OptionError, "weight of bhf must be a number, 0 or more, not -1"),
        ({"weights": "bhf=nan"}, OptionError, "must be a number"),
        ({"weights": "bhf=inf"}, OptionError, "must be 0 or from"),
        ({"weights": "1,2,3"}, OptionError, "takes PART=W"),
        ({"weights": "bhf=0,chf_min=0,chf_max=0"}, OptionError, "all weights are 0"),
        ({"wieghts": {}}, OptionError, 'did you mean "weights"'),
    ],
)
def test_wrong_calls_are_explained(shop_index, call, error, message):
    with pytest.raises(error, match=message):
        shop_index.open().search(**call)
