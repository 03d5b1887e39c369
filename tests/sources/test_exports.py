"""Each platform's export, with no flags; and the same mechanisms by flags."""

import random
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import btc_dask
from btc_dask import NotPublishedError, OptionError, SourceError
from tests.samples import SMALL, cli, photo
from tests.servers import web_server
from tests.sources.exports import EXPORTS, SHOP, Product, Variant, shopify, written
from tests.sources.rows import items

PHOTOS = {f"p/{number}.jpg": photo(number) for number in range(10)}
TITLES = {one.key: one.title for one in SHOP}


def export(name, products=SHOP, url="p/{}.jpg".format, seed=None):
    rows = list(EXPORTS[name][0](products, url))
    if seed is not None:
        random.Random(seed).shuffle(rows)
    return {name: EXPORTS[name][1](rows)}


def cells(place, *columns):
    found = items(place)
    return dict(zip(found["id"], zip(*map(found.get, columns), strict=True), strict=True))


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_its_products_in_any_order_of_rows(disk, small_chunks, monkeypatch, name):
    monkeypatch.setattr("btc_dask.storage.batching.BATCH_ROWS", 3)
    report, (*_, platform, title, price) = disk.put(PHOTOS | export(name)).build(name), EXPORTS[name]
    assert (report.platform, report.products, report.without_photo, report.failed) == (platform, 3, 1, 0)
    found = cells(disk, "product", title, price)
    owners = dict.fromkeys("012", "mule") | dict.fromkeys("34", "cap") | {"5": "007"}
    owners = {f"p/{at}.jpg": key for at, key in owners.items()} | {
        f"p/9.jpg#{key}": key for key in ("007", "cap")
    }
    assert {one: row[:2] for one, row in found.items()} == {
        one: (key, TITLES[key]) for one, key in owners.items()
    }
    # The price of the size that is in stock, of the variant whose own photo it is, and of the only one.
    assert [found[f"p/{at}.jpg"][2] for at in (0, 4, 5)] == [1200.5, 11, 25]
    hits = disk.open().search(product="mule", where=f"{price}<20")
    assert hits["product"].tolist() == ["cap"]
    assert disk.open().search(product="mule-36").equals(disk.open().search(product="mule"))
    labels = pd.DataFrame({"sku": ["mule-36", "cap-blue", "007"], "look": list("aab")})
    assert disk.open().evaluate("look", 1, labels=labels).queries == 8
    for seed in (None, 0, 1):
        assert not disk.put(export(name, seed=seed)).build(name).published


@given(st.sampled_from(sorted(EXPORTS)), st.randoms(use_true_random=False))
def test_every_photo_of_every_product_is_one_item_with_its_title(disk, small_chunks, name, chance):
    products = [
        Product(
            f"k{at}",
            f"Title {at}",
            photos := chance.sample(range(10), chance.randint(not at, 3)),
            [
                Variant(
                    f"k{at}" + f"-{size}" * (count > 1),
                    chance.randint(1, 3),
                    1,
                    chance.choice([None, *photos]),
                )
                for count in [chance.randint(1, 3)]
                for size in range(count)
            ],
        )
        for at in range(chance.randint(1, 6))
    ]
    disk.put(PHOTOS | export(name, products, seed=chance.randint(0, 9))).build(name, accept_losses=True)
    found = cells(disk, "product", EXPORTS[name][3])
    assert sorted((one.partition("#")[0], *row) for one, row in found.items()) == sorted(
        (f"p/{number}.jpg", one.key, one.title) for one in products for number in one.photos
    )


@pytest.mark.parametrize("name", EXPORTS)
@pytest.mark.parametrize("layout", ["{number}.jpg", "{key}/{place}.jpg", "{sku}.jpg"])
def test_an_export_as_the_feed_finds_photos_by_name_product_or_sku(place, name, layout):
    shown = [("mule", "mule-37", 0, 1), ("cap", "cap-blue", 4, 1), ("007", "007", 5, 1)]
    paths = [layout.format(key=key, sku=sku, number=number, place="a") for key, sku, number, _ in shown]
    place.put({path: photo(at) for at, path in enumerate([*paths, "other/x.jpg"])})
    place.put(export(name, url="https://cdn.example/files/{}.jpg?v=1".format), "feeds")
    assert place.build(metadata=f"{place.url}/feeds/{name}").platform == EXPORTS[name][2]
    found = cells(place, "product", *EXPORTS[name][3:])
    assert [found[path][:2] for path in paths] == [(key, TITLES[key]) for key, *_ in shown]
    assert (found["other/x.jpg"], found[paths[2]][2]) == ((None,) * 3, 25)
    assert "key" in layout or found[paths[1]][2] == 11
    assert (place.open().info().product_column, place.build().published) == ("product", False)


def test_cells_of_a_variant_or_a_photo_pass_to_no_other(disk):
    rows = list(shopify(SHOP[1:2], "p/{}.jpg".format))
    rows[0] |= {"Variant Compare At Price": 20, "Image Alt Text": "chart"}
    rows[1]["Variant Image"] = "p/3.jpg"
    disk.put(PHOTOS | {"a.csv": written(rows)}).build("a.csv")
    assert cells(disk, "variant sku", "variant compare at price", "image position", "image alt text") == {
        "p/9.jpg": ("cap-red", 20, 1, "chart"),
        "p/4.jpg": ("cap-red", 20, 2, None),
        "p/3.jpg": ("cap-blue", None, 3, None),
    }


@pytest.mark.parametrize(
    ("rows", "flags"),
    [
        ("art,bild,titel\nA,p/1.jpg,\nA,p/0.jpg,Hut\n", {"head_column": "Titel"}),
        ("art,bild,titel,von\nA1,p/1.jpg,,A\nA,p/0.jpg,Hut,\n", {"parent_column": "von"}),
        ("art,bild,titel,land\nA,p/1.jpg|p/0.jpg,Hat,uk\nA,p/0.jpg,Hut,\n", {"view_column": "land"}),
    ],
)
def test_any_table_can_be_described_by_flags(disk, rows, flags):
    disk.put(PHOTOS | {"a.csv": rows}).build("a.csv", path_column="bild", product_column="art", **flags)
    assert cells(disk, "product", "titel") == dict.fromkeys(["p/0.jpg", "p/1.jpg"], ("A", "Hut"))
    assert not disk.build("a.csv").published


def test_a_named_path_column_reads_an_export_as_a_plain_table(disk):
    report = disk.put(PHOTOS | export("google.tsv")).build("google.tsv", path_column="image_link")
    assert (report.platform, items(disk)["id"]) == (
        None,
        ["007", "cap-blue", "cap-red", "mule-36", "mule-37"],
    )
    with pytest.raises(OptionError, match="--id-column ''"):
        disk.build("google.tsv", path_column="", id_column="id")
    with pytest.raises(SourceError, match='no "path" column'):
        disk.build("google.tsv", path_column="", platform="none")


def test_an_export_from_a_url_with_signed_photos_on_a_cluster(disk, client, tmp_path):
    with web_server(tmp_path / "photos") as server:
        url = f"{server.url.removeprefix('http:')}/p/{{}}.jpg?crop=1,2&X-Amz-Signature=hunter2".format
        disk.put(PHOTOS | {"export": export("woocommerce.csv", url=url)["woocommerce.csv"]})
        source = f"{server.url}/export?format=a/b.zip"
        assert btc_dask.build_index(source, disk.index, **SMALL).items == 8
        assert not btc_dask.build_index(source, disk.index).published
        assert "/p/0.jpg?crop=1,2&X-Amz-Signature=hunter2" in server.requests
    assert not any(b"hunter2" in disk.read(name) for name in disk.files())


def test_an_export_that_ends_within_a_row_is_refused(disk):
    whole = export("shopify.csv", SHOP[:3])["shopify.csv"]
    disk.put(PHOTOS | {"a.csv": whole}).build("a.csv")
    with pytest.raises(NotPublishedError, match="cut off"):
        disk.put({"a.csv": whole[: whole.rindex("007") + 4]}).build("a.csv")


def test_the_command_says_what_it_read(disk):
    disk.put(PHOTOS | export("shopify.csv"))
    said = cli("index", f"{disk.source}/shopify.csv", disk.index).stdout
    assert said.startswith("Read a Shopify export, with 3 product(s).\nPublished version 1: 8 items")
    assert said.endswith("Passed over 1 product(s) with no photo.\n")
    assert "Belt & buckle" in cli("search", disk.index, "--product", "cap").stdout


@pytest.mark.parametrize(
    ("name", "options", "products", "photos", "cheap"),
    [
        ("shopify.csv", {}, 2, 5, None),
        ("woocommerce.csv", {}, 2, 5, None),
        ("magento.csv", {"image_root": "catalog/images"}, 2, 3, ["DS", "KT"]),
        ("google.tsv", {}, 3, 6, ["DS", "KT"]),
        ("google.xml", {}, 3, 6, ["DS", "KT"]),
        ("excel.xlsx", {}, 0, 3, ["007", "008"]),
        ("excel-unicode.txt", {}, 0, 3, ["007", "008"]),
        ("excel-1252.csv", {"encoding": "cp1252"}, 0, 3, ["007", "008"]),
    ],
)
def test_the_shared_exports(data, disk, monkeypatch, name, options, products, photos, cheap):
    monkeypatch.chdir(data)
    report = btc_dask.build_index(Path(data).resolve().parent / "exports" / name, disk.index, **options)
    assert (report.products, report.items, report.failed) == (products, photos, 0)
    for where in (["price<50"] if cheap else []) + ["added>=2026-01-01"] * (not products):
        assert sorted(disk.open().search(photo(0), where=where)["product" if products else "id"]) == cheap


def test_a_gallery_photo_has_the_best_offer_and_not_its_rows(disk):
    rows = "Handle,Title,Variant SKU,Variant Price,Image Src\na,A,'01,1.200 €,p/0.jpg\na,,'02,\"950,50 €\",\n"
    disk.put(PHOTOS | {"a.csv": rows}).build("a.csv")
    assert cells(disk, "variant sku", "variant price", "variants") == {"p/0.jpg": ("02", 950.5, "01, 02")}


@pytest.mark.parametrize("listed", [1, 2])
def test_photos_with_one_name_are_told_by_their_folders(disk, listed):
    paths = ["2026/02/shoe.jpg", "2025/02/shoe.jpg"]
    rows = [
        {"SKU": f"k{at}", "Parent": "", "Images": f"https://shop.example/up/{one}"}
        for at, one in enumerate(paths)
    ]
    disk.put({one: photo(at) for at, one in enumerate(paths)}).put({"a.csv": written(rows[:listed])}, "feeds")
    disk.build(metadata=f"{disk.url}/feeds/a.csv")
    assert items(disk)["product"] == ["k1" if listed > 1 else None, "k0"]
