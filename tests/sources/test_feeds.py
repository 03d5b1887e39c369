import json

import pytest

from btc_dask import NotPublishedError, OptionError, SourceError
from tests.samples import counts, photo, shop, tar_of
from tests.sources.rows import items


@pytest.mark.parametrize(
    ("keys", "on"),
    [
        (["bags/000.jpg", "hats\\001.jpg"], "id"),
        (["000.jpg", "001.jpg"], "file"),
        (["000", "001"], "sku"),
        (["000", "001"], "id"),
        (["bags", "hats"], "folder"),
    ],
)
def test_a_feed_joins_on_whatever_names_the_items(disk, small_chunks, keys, on):
    feed = f"Prices\n{on.upper()};price;rank\n{keys[1]};2,5;1\nunknown;9;2\n{keys[0]};1;3\n;4;4\n"
    disk.put(shop(3)).put({"feed.csv": feed}, "feeds").build(metadata=f"{disk.url}/feeds/feed.csv", on=on)
    assert [items(disk)[name] for name in ("folder", "price", "item_rank")] == [
        ["bags", "hats", "shoes"],
        [1, 2.5, None],
        [3, 1, None],
    ]


def test_new_prices_make_a_new_table_on_the_same_features(place, small_chunks):
    def feed(price):
        return {"feed.jsonl": "".join(json.dumps({"sku": n, "price": n + price}) + "\n" for n in range(20))}

    members = {
        f"{n}.{kind}": data
        for n in range(20)
        for kind, data in [("jpg", photo(n)), ("json", b'{"sku": %d}' % (n // 2))]
    }
    place.put({"a.tar": tar_of(members)}).put(feed(100), "feeds").build(
        metadata=f"{place.url}/feeds/feed.jsonl", on="sku"
    )
    before = place.open().info()
    report = place.put(feed(200), "feeds").build()
    assert (report.version, counts(report), report.decoded) == (2, (0, 0, 0, 20, 0), 0)
    assert (place.open().info().features, place.open().info().table != before.table) == (
        before.features,
        True,
    )
    assert items(place)["price"] == [200 + sku for sku in items(place)["sku"]]
    assert not place.build().published
    place.build(metadata="")
    assert ("price" in items(place), place.open().info().source_options) == (False, {})


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ("id,price\n000,1\n000,2\n", 'more than one row for "000"'),
        ("id,price\nabc,1\n", r'no "id" of .* \(such as "abc"\) matches'),
        ("sku,price\n000,1\n", "name one with --on"),
        ("id,price\n", "has no rows"),
    ],
)
def test_a_feed_that_cannot_be_joined_is_explained(disk, feed, message):
    with pytest.raises(SourceError, match=message):
        disk.put(shop(3)).put({"feed.csv": feed}, "feeds").build(metadata=f"{disk.url}/feeds/feed.csv")
    with pytest.raises(OptionError, match="needs --metadata"):
        disk.build(on="sku")


def test_a_feed_that_was_cut_short_blanks_nothing(disk):
    lines = ["id,price", *(f"{n:03d},{n}" for n in range(18))]
    disk.put(shop()).put({"feed": "\n".join(lines)}, "feeds").build(metadata=f"{disk.url}/feeds/feed")
    with pytest.raises(NotPublishedError, match="rows for 1 images, down from 18"):
        disk.put({"feed": "\n".join(lines[:2])}, "feeds").build()
    renamed = disk.put({"feed": "\n".join(["id,cost", *lines[1:]])}, "feeds").build()
    assert renamed.warnings == ["the source has lost the column(s) price"]
