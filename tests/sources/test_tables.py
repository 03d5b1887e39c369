import gzip
import io
import json
import re
import socket
import uuid

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from btc_dask import NotPublishedError, OptionError, SourceError, StorageError
from btc_dask.sources import web
from tests.samples import counts, photo, shop, tar_of
from tests.servers import web_server

IMAGES = {f"img/{n}.jpg": photo(n) for n in range(3)}
CLEAN = 'id,path,title,price\n00123,img/0.jpg,"Hat, red",9.5\n7,img/1.jpg,Größe,10\nNA,img/2.jpg,=1+1,\n'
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
}


def items(place):
    frame = place.items()
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def table(**columns):
    count = len(next(iter(columns.values())))
    return pd.DataFrame({"id": [f"{n:03d}" for n in range(count)], "path": "img/0.jpg", **columns}).to_csv(
        index=False, sep=";"
    )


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
        (CLEAN.encode("cp1252"), "is not UTF-8 text"),
        (CLEAN.encode("utf-16"), "is not UTF-8 text"),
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


def test_empty_and_dead_paths_are_failures_that_every_run_tries_again(place):
    rows = CLEAN + f"e,,,\nd,img/later.jpg,,\n,img/0.jpg,,\nf,img,,\nu,bogus://a.jpg,,\nl,{'x' * 300},,\n"
    report = place.put(IMAGES | {"items.csv": rows}).build("items.csv")
    assert {one["id"]: one["reason"] for one in report.failures} == {
        **dict.fromkeys("dful", "there is no such file"),
        "e": "the path is empty",
        "items.csv/5": "the row of img/0.jpg has no id",
    }
    assert not place.build("items.csv").published
    assert counts(place.put({"img/later.jpg": photo(5)}).build("items.csv")) == (1, 0, 0, 3, 5)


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


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1", "-20", "", "N/A"], "integer", [1, -20, None, None]),
        (["1"] * 20 + ["2.5"], "number", [1] * 20 + [2.5]),
        (["1.234,5", "2", "0,25"], "number", [1234.5, 2, 0.25]),
        (["1,234.5", "1,000"], "number", [1234.5, 1000]),
        (["1 200", "1\u202f000\u202f000", "\u22125"], "integer", [1200, 1_000_000, -5]),
        (["TRUE", "false"], "boolean", [True, False]),
        (["12"] * 20 + ["007"], "text", None),
        (["12345678901234567890", "12345678901234567891"], "text", None),
        (["38", "39", "40", "S", "XL"], "text", None),
    ],
)
def test_columns_are_typed_over_the_whole_table(disk, monkeypatch, cells, kind, values):
    monkeypatch.setattr("btc_dask.sources.entries.batches.__defaults__", (2,))
    disk.put(IMAGES | {"items.csv": table(cell=cells)}).build("items.csv")
    assert (disk.open().info().columns, items(disk)["cell"]) == ({"cell": kind}, values or cells)


@pytest.mark.parametrize(
    ("price", "options", "stock"),
    [
        ("9,5", {}, 1200),
        ("9.5", {}, 1.2),
        ("9", {"decimal": "comma"}, 1200),
        ("9", {"decimal": "point"}, 1.2),
    ],
)
def test_the_decimal_mark_comes_from_other_columns_or_from_the_user(disk, price, options, stock):
    disk.put(IMAGES | {"items.csv": table(price=[price], stock=["1.200"])}).build("items.csv", **options)
    assert items(disk)["stock"] == [stock]


def test_json_as_python_writes_it(disk):
    rows = [
        {"id": n, "path": "img/0.jpg", "price": price, "title": "\ud83d"}
        for n, price in enumerate([0.1, float("nan")])
    ]
    disk.put(IMAGES | {"a.jsonl": "\n".join(map(json.dumps, rows))}).build("a.jsonl")
    assert items(disk) == {"id": ["0", "1"], "price": [0.1, None], "title": ["?", "?"]}


def test_one_odd_cell_never_turns_prices_into_text(disk):
    report = disk.put(IMAGES | {"items.csv": table(price=["5.5", "6", "7", "call us"])}).build("items.csv")
    assert 'such as "call us"' in report.warnings[0]
    assert [items(disk)[name] for name in ("price", "price_text")] == [
        [5.5, 6, 7, None],
        [None, None, None, "call us"],
    ]
    disk.put({"items.csv": table(price=["5", "6", "7", "8"])}).build("items.csv")
    assert disk.open().info().columns == {"price": "number"}
    disk.put({"items.csv": table(price=["5 EUR", "6 EUR", "7 EUR", "8"])})
    with pytest.raises(SourceError, match=r"stored as number.*--column-types price=text"):
        disk.build("items.csv")
    disk.build("items.csv", column_types="price=text")
    assert items(disk)["price"][0] == "5 EUR"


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


def test_web_urls(disk, tmp_path):
    files = shop(30)
    disk.put(files, "site")
    with web_server(tmp_path / "site") as server:
        host = server.url.replace("//", "//me:hunter2@")
        urls = [f"{host}/{name}?w=1&X-Amz-Signature=hunter2" for name in [*files, "gone.jpg"]]
        server.fault = lambda path: 503 if server.requests.count(path) == 1 and "/bags/" in path else None
        report = disk.put({"items.csv": "\n".join(["path", *urls])}).build("items.csv", host_connections=3)
        assert (report.items, report.failures[0]["reason"], server.most_busy <= 3) == (30, "HTTP 404", True)
        server.requests.clear()
        assert not disk.build("items.csv").published
        assert [path.partition("?")[0] for path in server.requests] == ["/gone.jpg"]
    stored = [
        pd.read_parquet(f"{disk.index}/{name}").to_csv() for name in disk.files() if name.endswith(".parquet")
    ]
    assert not re.search("hunter2", "".join(stored) + str(report))


def test_a_host_that_throttles_fails_the_job(disk, tmp_path, monkeypatch):
    monkeypatch.setattr(web.Retry, "get_backoff_time", lambda self: 0)
    with web_server(tmp_path) as server:
        server.fault = lambda path: 429
        disk.put({"items.csv": "\n".join(["path", *(f"{server.url}/{n}.jpg" for n in range(60))])})
        with pytest.raises(StorageError, match="failed 25 requests in a row"):
            disk.build("items.csv")


def test_an_outage_is_no_removal(disk, tmp_path, monkeypatch):
    def rows(day):
        lines = (
            f"{n},{server.url}/{name}?token={day},https://u:p@cdn.example/{n}?sig=x"
            for n, name in enumerate(shop(6))
        )
        return {"items.csv": "\n".join(["id,path,thumb", *lines, "x,http://[bad/x.jpg,"])}

    monkeypatch.setattr(web.Retry, "get_backoff_time", lambda self: 0)
    disk.put(shop(6) | {"bags/000.jpg": b"<html>Back soon</html>"}, "site")
    with web_server(tmp_path / "site") as server:
        assert counts(disk.put(rows(1)).build("items.csv")) == (5, 0, 0, 0, 2)
        assert counts(disk.put(shop(6), "site").build("items.csv")) == (1, 0, 0, 5, 1)
        before, server.fault = disk.rows(), lambda path: 503 if "hats" in path else None
        report = disk.put(rows(2)).put({"hats/001.jpg": photo(50)}, "site").build("items.csv")
        assert (counts(report), disk.rows()) == ((0, 4, 0, 2, 1), before)
        assert report.warnings == ["2 image(s) keep their last features, because their host is down"]
        server.fault = lambda path: None
        assert disk.build("items.csv").decoded == 1
    assert items(disk)["thumb"][0] == "https://cdn.example/0?sig="


def test_a_host_that_never_answers_fails_the_job(disk, monkeypatch):
    monkeypatch.setattr(web.Retry, "get_backoff_time", lambda self: 0)
    monkeypatch.setattr(web, "_TIMEOUT", (5, 0.02))
    with socket.create_server(("127.0.0.1", 0), backlog=512) as silent:
        urls = (f"http://127.0.0.1:{silent.getsockname()[1]}/{n}.jpg" for n in range(40))
        with pytest.raises(StorageError, match="failed 25 requests in a row"):
            disk.put({"items.csv": "\n".join(["path", *urls])}).build("items.csv")


def test_the_decimal_mark_is_remembered(disk):
    for middle in ("12,50", "12"):
        disk.put(IMAGES | {"items.csv": table(price=["1.299", middle, "2.499"])}).build("items.csv")
        assert items(disk)["price"][::2] == [1299, 2499]


def test_a_feed_that_was_cut_short_blanks_nothing(disk):
    lines = ["id,price", *(f"{n:03d},{n}" for n in range(18))]
    disk.put(shop()).put({"feed": "\n".join(lines)}, "feeds").build(metadata=f"{disk.url}/feeds/feed")
    with pytest.raises(NotPublishedError, match="rows for 1 images, down from 18"):
        disk.put({"feed": "\n".join(lines[:2])}, "feeds").build()
    renamed = disk.put({"feed": "\n".join(["id,cost", *lines[1:]])}, "feeds").build()
    assert renamed.warnings == ["the source has lost the column(s) price"]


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
