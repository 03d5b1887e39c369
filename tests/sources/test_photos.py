"""How a row names its photos, and that an error's advice about them works."""

import csv
import io
import json
import re
import shlex

import pyarrow as pa
import pytest

import btc_dask
from btc_dask import SourceError
from btc_dask.sources.settings import SourceOptions
from btc_dask.sources.source import Source
from btc_dask.sources.tables.photos import mentions, tidied
from btc_dask.storage.location import Location
from btc_dask.storage.pieces import to_parquet
from tests.samples import photo
from tests.sources.rows import IMAGES, items

A, B = "https://cdn.example/w_300,h_200/a.jpg?crop=1,2", "//cdn.example/b"


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (A, [A]),
        *((f"{A}{mark}{B}{mark}{A}", [A, B]) for mark in (",", ", ", "|", " ; ", " ", "\r\n")),
        ("https://cdn.example/a.jpg,w_300", ["https://cdn.example/a.jpg,w_300"]),
        ("https://x.example/a\\,b.jpg, c.jpg,", ["https://x.example/a,b.jpg", "c.jpg"]),
        ("red, large hat.JPG,/b.png;c d.jpeg", ["red, large hat.JPG", "/b.png", "c d.jpeg"]),
        ("[new] a.jpg", ["[new] a.jpg"]),
        (json.dumps([A, None, "b"]), [A, "b"]),
        ([A, None, "b"], [A, "b"]),
        (str([A, "b"]), [A, "b"]),
        ("N/A", []),
        (None, []),
    ],
)
def test_a_list_in_a_cell(cell, expected):
    assert mentions(pa.table({"path": [cell]}), ["path"])["_file"].to_pylist() == expected


@pytest.mark.parametrize(
    ("root", "path", "expected"),
    [
        (None, "//cdn.example/a.jpg", "https://cdn.example/a.jpg"),
        (None, "/m/b/a.jpg", "/m/b/a.jpg"),
        ("/srv/media", "/m/b/a.jpg", "m/b/a.jpg"),
        ("/srv/media", "/srv/media/a.jpg", "/srv/media/a.jpg"),
        ("/srv/media", __file__, __file__),
        ("https://shop.example/media", "/m/a.jpg?v=1", "m/a.jpg?v=1"),
        ("https://shop.example/media", "/media/a.jpg", "/media/a.jpg"),
    ],
)
def test_slashes_at_the_start(root, path, expected):
    source = Source.at(Location.parse(__file__), SourceOptions(image_root=root))
    assert tidied([path], "", source) == [expected]


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ("id,a,b\nx,img/0.jpg,img/1.jpg\ny,,img/2.jpg\nz,,\n", ["A", "b"]),
        ("id,path,path\nx,img/0.jpg,img/1.jpg\nz,,\ny,img/2.jpg,img/2.jpg\n", []),
        ('id,path\nz,\nx,"img/0.jpg, img/1.jpg"\ny,img/2.jpg\n', []),
    ],
)
def test_a_row_with_several_photos_is_a_product(disk, monkeypatch, rows, columns):
    monkeypatch.setattr("btc_dask.storage.batching.BATCH_ROWS", 1)
    report = disk.put(IMAGES | {"a.csv": rows}).build("a.csv", path_column=columns)
    assert (report.failed, report.without_photo) == (0, 1)
    assert items(disk) == {"id": ["x", "x#2", "y"], "product": ["x", "x", "y"]}
    assert disk.open().search(photo(1))["id"].tolist() == ["x#2", "y"]
    header, *lines = rows.splitlines(keepends=True)
    assert not disk.put({"a.csv": "".join([header, *lines[::-1]])}).build("a.csv").published


@pytest.mark.parametrize(
    ("rows", "options", "count"),
    [
        ("id,path,size\n1,img/0.jpg,S\n1,img/0.jpg,M\n1,img/1.jpg,M\n", {}, 2),
        ("id,path,sku\n1,img/0.jpg,a\n1,img/1.jpg,a\n", {"product_column": "sku"}, 2),
        ("Art No,path\n1,img/0.jpg\n1,img/1.jpg\n", {"id_column": "Art No"}, 2),
    ],
)
def test_the_advice_on_a_repeated_id_works(disk, rows, options, count):
    with pytest.raises(SourceError, match="--product-column") as refusal:
        disk.put(IMAGES | {"a.csv": rows}).build("a.csv", **options)
    column = shlex.split(re.split("--product-column", str(refusal.value))[1])[0]
    assert disk.build("a.csv", **options | {"product_column": column}).items == count


def test_sizes_that_share_a_photo_are_the_cheapest_in_stock(disk):
    rows = [
        "a,img/0.jpg,S,5,out of stock",
        "a,img/0.jpg,XS,5,0.0",
        "a,img/0.jpg,M,10,in stock",
        "a,img/0.jpg,L,9.5,in stock",
    ]
    disk.put(IMAGES)
    for order in (rows, rows[::-1]):
        disk.put({"a.csv": "\n".join(["sku,path,size,price,availability", *order, ""])})
        assert disk.build("a.csv", product_column="sku").version == 1
    assert (items(disk)["id"], items(disk)["size"]) == (["img/0.jpg"], ["L"])


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("/img/0.jpg", "with --image-root"),
        ("Red hat", "with --path-column"),
        ("file:///absent/0.jpg", "correct them in the table"),
        ("C:\\Photos\\0.jpg", "correct them in the table"),
    ],
)
def test_a_root_is_advised_only_where_it_can_help(disk, path, advice):
    with pytest.raises(SourceError, match=advice):
        disk.put(IMAGES | {"a.csv": f"path\n{path}\n"}).build("a.csv")
    assert path[0] != "/" or disk.build("a.csv", image_root=disk.source).items == 1


@pytest.mark.parametrize("with_status", [True, False])
def test_rows_of_a_shard_with_no_image_are_no_failures(disk, with_status):
    rows = {"id": list("abc"), "jpg": [photo(0), None, photo(1)]}
    status = {"status": ["success", "failed_to_download", "success"]} if with_status else {}
    report = disk.put({"a.parquet": to_parquet(pa.table(rows | status))}).build()
    assert (report.failed, items(disk)["id"]) == (0, ["a", "c"])
    assert disk.open().search(photo(1), top=1)["id"][0] == "c"


def test_other_photos_that_need_a_flag_say_how_to_give_it(disk):
    csv.writer(file := io.StringIO()).writerows([["bild"], ["img/0.jpg"]])
    disk.put(IMAGES | {"a.csv": file.getvalue()}).build()
    with pytest.raises(SourceError, match=r"--path-column.*index it with that flag and --codebooks"):
        disk.open().duplicates(against=f"{disk.source}/a.csv")
    btc_dask.build_index(
        f"{disk.source}/a.csv", f"{disk.url}/other", path_column="bild", codebooks=disk.index
    )
    assert disk.open().duplicates(against=f"{disk.url}/other")["id"].tolist() == ["img/0.jpg"]


def test_rows_with_no_id_stay_apart_and_may_come_to_have_one_photo_each(disk):
    disk.put(IMAGES | {"a.csv": "sku,path\na,img/0.jpg|img/1.jpg\nb,img/0.jpg|img/2.jpg\n"}).build("a.csv")
    assert (
        len(set(zip(items(disk)["sku"], items(disk)["product"], strict=True)))
        == 2
        == len(set(items(disk)["product"]))
    )
    assert disk.put({"a.csv": "sku,path\na,img/1.jpg\nb,img/2.jpg\n"}).build("a.csv").warnings == []


def test_a_list_of_structs_is_refused(disk):
    with pytest.raises(SourceError, match="cannot serve as text"):
        disk.put({"a.parquet": to_parquet(pa.table({"path": [[{"src": "a.jpg"}]]}))}).build("a.parquet")
