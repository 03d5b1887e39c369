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


SKUS = {f"{sku}/{number}.jpg": photo(2 * sku + number) for sku in range(1, 6) for number in (1, 2)}


def prices(skus):
    return {"feed.csv": "sku,price\n" + "".join(f"{sku},{10 * sku}\n" for sku in skus)}


@pytest.mark.parametrize("skus", [range(1, 6), [1, 2, 3], [2, 5]])
@pytest.mark.parametrize("source", [None, "items.csv"])
def test_a_key_that_fits_two_ways_is_refused_until_one_is_named(disk, skus, source):
    disk.put(SKUS | {"items.csv": "\n".join(["path", *SKUS])}).put(prices(skus), "feeds")
    feed = {"metadata": f"{disk.url}/feeds/feed.csv", "on": "sku"}
    with pytest.raises(SourceError, match=r"fits the items in two ways.*--feed-key folder"):
        disk.build(source, **feed)
    disk.build(source, **feed, feed_key="folder")
    assert items(disk)["price"] == [10 * sku if sku in skus else None for sku in range(1, 6) for _ in "12"]
    assert not disk.build(source).published
    disk.build(source, feed_key="stem")
    assert items(disk)["price"] == [10 if 1 in skus else None, 20] * 5


def test_the_key_that_was_found_stays_when_another_comes_to_fit(disk):
    disk.put(SKUS).put(prices([3, 4, 5]), "feeds").build(metadata=f"{disk.url}/feeds/feed.csv", on="sku")
    disk.put(prices(range(1, 6)), "feeds").build()
    assert items(disk)["price"] == [10, 10, 20, 20, 30, 30, 40, 40, 50, 50]


def test_a_chance_match_of_another_key_is_no_rival(disk):
    disk.put({f"{'sale' if sku else '7'}/{sku}.jpg": photo(sku) for sku in range(9)})
    disk.put(prices(range(9)), "feeds").build(metadata=f"{disk.url}/feeds/feed.csv", on="sku")
    assert items(disk)["price"] == list(range(0, 90, 10))


def test_two_keys_that_agreed_at_first_are_refused_once_they_differ(disk):
    disk.put({f"{sku}/{sku}.jpg": photo(sku) for sku in range(1, 6)}).put(prices(range(1, 6)), "feeds")
    disk.build(metadata=f"{disk.url}/feeds/feed.csv", on="sku")
    with pytest.raises(SourceError, match="fits the items in two ways"):
        disk.put(SKUS).build()


def test_a_json_field_that_few_rows_had_may_go(disk):
    def feed(on_sale):
        rows = ({"id": f"{at:03d}", "price": 5} | ({"sale": 4} if at < on_sale else {}) for at in range(12))
        return {"feed.jsonl": "\n".join(map(json.dumps, rows))}

    disk.put(shop(12)).put(feed(4), "feeds").build(metadata=f"{disk.url}/feeds/feed.jsonl")
    assert disk.put(feed(0), "feeds").build().published
