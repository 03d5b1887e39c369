import csv
import gzip
import io
import json
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from btc_dask import SourceError
from btc_dask.storage.pieces import to_parquet
from tests.samples import counts, photo, shop
from tests.sources.rows import CLEAN, IMAGES, items, table, workbook

EXPECTED = {"id": ["00123", "7", "NA"], "title": ["Hat, red", "Größe", "=1+1"], "price": [9.5, 10, None]}
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype={"id": str}, keep_default_na=False, na_values=[""])
SAVED = {
    "clean.csv": CLEAN,
    "excel.CSV": "\ufeff"
    + FRAME.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n").replace("img/", "img\\"),
    "hint.csv": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "tabs.tsv": FRAME.to_csv(index=False, sep="\t"),
    "pipes.txt": FRAME.to_csv(index=False, sep="|"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "header.csv": CLEAN.replace("id,path,title,price", " ID ,Path, TITLE,Price ").replace(",img", ", ./img"),
    "gaps.csv": "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "title.csv": "Spring catalogue, by path and id\nExported 2026-01-05,,,\n\n" + CLEAN,
    "spaces.csv": CLEAN.replace('"Hat, red"', ' "Hat, red" '),
    "trailing.csv": CLEAN.replace("\n", ",,\n"),
    "short.csv": CLEAN.rstrip(",\n"),
    "joined.csv": CLEAN.replace("7,", "id,path,title,price\n7,"),
    "zipped.csv.gz": gzip.compress(CLEAN.encode()),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True) + "\n",
    "table.parquet": FRAME.to_parquet(),
    "unicode.txt": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "big-endian.csv": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "quoted.tsv": FRAME.to_csv(index=False, sep="\t", quoting=csv.QUOTE_ALL),
    "book.xlsx": workbook([[], ["Spring"], *FRAME.T.reset_index().T.replace({np.nan: None}).values.tolist()]),
    "export": CLEAN,
    "export.php": gzip.compress(FRAME.to_json(orient="records", lines=True).encode()),
    "download": FRAME.to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_people_save_it_gives_the_clean_result(disk, name):
    assert counts(disk.put(IMAGES | {name: SAVED[name]}).build(name)) == (3, 0, 0, 0, 0)
    assert items(disk) == EXPECTED
    assert disk.open().search(photo(1), top=1)["id"].tolist() == ["7"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sku,image\n1,a.jpg\n", r'no "path" column \(found: sku, image\); name one with --path-column'),
        (CLEAN + "7,img/0.jpg,,\n", r'the id "7" is repeated \(for img/\d.jpg and img/\d.jpg\)'),
        (CLEAN.replace('"Hat, red"', "Hat, red"), "line 2: 5 cells under 4 headers"),
        (CLEAN.replace("Größe", '"Größe'), "line 3: a quote is not closed"),
        (CLEAN.replace("title", "Price"), '2 columns named "price"'),
        (CLEAN.encode("cp1252"), "is not UTF-8 text; name its encoding with --encoding"),
        (CLEAN.encode("utf-16-le"), "is not UTF-8 text; name its encoding with --encoding"),
        (CLEAN.replace("img/", "elsewhere/"), 'such as "elsewhere/0.jpg".*--image-root'),
        ("id,path\n", "has no images"),
        (table(price=["1,234", "5"]), 'has "1,234", where the mark may be for decimals or for thousands'),
        (table(price=["1.200", "5"]), "say which with --decimal"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_explained(disk, content, message):
    with pytest.raises(SourceError, match=message):
        disk.put(IMAGES | {"items.csv": content}).build("items.csv")


def test_named_columns_and_an_image_root_are_kept_for_updates(place):
    place.put(IMAGES, "pictures").put(
        {"a.csv": "SKU,Image,id,distance\n01,img/0.jpg,x,5\n02,img/1.jpg,y,6\n"}
    )
    place.build("a.csv", id_column="sku", path_column="image", image_root=f"{place.url}/pictures")
    assert items(place) == {"id": ["01", "02"], "item_id": ["x", "y"], "item_distance": [5, 6]}
    assert counts(place.put({"img/1.jpg": photo(9)}, "pictures").build("a.csv")) == (0, 1, 0, 1, 0)


def test_a_table_in_several_files_with_paths_of_every_kind(place):
    place.put(IMAGES, "pictures").put(
        {
            "a/1.csv": "path,size\n../../pictures/img/0.jpg,38\n",
            "2.csv": f"path,size\n{place.url}/pictures/img/1.jpg,38.5\n",
        }
    )
    place.build()
    assert items(place) == {
        "id": ["../pictures/img/0.jpg", f"{place.url}/pictures/img/1.jpg"],
        "size": [38, 38.5],
    }


def test_dead_paths_are_failures_that_every_run_tries_again(place):
    rows = CLEAN + f"e,,,\nd,img/later.jpg,,\n,img/0.jpg,,\nf,img,,\nu,bogus://a.jpg,,\nl,{'x' * 300},,\n"
    report = place.put(IMAGES | {"items.csv": rows}).build("items.csv")
    assert {one["id"]: one["reason"] for one in report.failures} == {
        **dict.fromkeys("dful", "there is no such file"),
        "img/0.jpg (no id)": "its row has no id",
    }
    assert not place.build("items.csv").published
    assert counts(place.put({"img/later.jpg": photo(5)}).build("items.csv")) == (1, 0, 0, 3, 4)


def test_malformed_s3_paths_are_dead_paths(s3, disk):
    s3.put(IMAGES)
    odd = [
        "s3:///x.jpg",
        "s3://shop",
        "s3://shop/",
        "s3://a b/c.jpg",
        "s3://absent/a.jpg",
        f"{s3.source}//img/0.jpg",
        "s3://",
    ]
    for place in (s3, disk):
        report = place.put({"a.csv": "\n".join(["path", f"{s3.source}/img/0.jpg", *odd])}).build("a.csv")
        assert (report.items, [one["reason"] for one in report.failures]) == (
            1,
            ["there is no such file"] * 7,
        )


def test_fingerprints_come_from_a_listing_or_from_a_column(s3, proxy):
    files = shop(30)
    rows = "id,path,etag\n" + "".join(f"{n},{name},v1\n" for n, name in enumerate(files))
    s3.put(files | {"items.csv": rows}).build("items.csv")
    assert not s3.build("items.csv", **proxy.options).published
    assert not [request for request in proxy.requests if request.partition("?")[0].endswith(".jpg")]
    assert s3.build("items.csv", fingerprint_column="etag").decoded == 0
    s3.put({"bags/000.jpg": photo(70), "hats/001.jpg": photo(71), "items.csv": rows.replace("v1", "v2", 1)})
    assert counts(s3.build("items.csv")) == (0, 1, 0, 29, 0)


def test_json_as_python_writes_it(disk):
    rows = [
        {"id": n, "path": "img/0.jpg", "price": price, "title": "\ud83d"}
        for n, price in enumerate([0.1, float("nan")])
    ]
    disk.put(IMAGES | {"a.jsonl": "\n".join(map(json.dumps, rows))}).build("a.jsonl")
    assert items(disk) == {"id": ["0", "1"], "price": [0.1, None], "title": ["?", "?"]}


def test_cells_of_several_lines_and_stray_quotes(disk):
    rows = 'id,path,title\n1,img/0.jpg,"two\nlines, ""quoted"" here" \n2,img/1.jpg,5" heel\n'
    disk.put(IMAGES | {"items.csv": rows}).build("items.csv")
    assert items(disk)["title"] == ['two\nlines, "quoted" here', '5" heel']


@pytest.mark.parametrize("one", [uuid.UUID(int=5), b"007"])
def test_parquet_ids_of_other_types(disk, one):
    ids = pa.array([one.bytes], pa.uuid()) if isinstance(one, uuid.UUID) else [one]
    disk.put(IMAGES)
    pq.write_table(pa.table({"id": ids, "path": ["img/0.jpg"]}), f"{disk.source}/a.parquet")
    disk.build("a.parquet")
    assert items(disk) == {"id": [str(one) if isinstance(one, uuid.UUID) else "007"]}


def test_a_nan_in_a_list_is_no_change(disk):
    def sized(last):
        rows = pa.table({"path": list(shop(2)), "sizes": [[1.0, float("nan")], [last]]})
        return {"items.parquet": to_parquet(rows)}

    disk.put(shop(2) | sized(2.0)).build("items.parquet")
    assert not disk.build("items.parquet").published
    assert disk.put(sized(3.0)).build("items.parquet").published
