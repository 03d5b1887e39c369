import os
import re
import socket
import time
import tracemalloc
from email.utils import formatdate

import dask
import pandas as pd
import pytest

from btc_dask import NotPublishedError, StorageError
from btc_dask.storage import http, validators
from tests.samples import At, assert_equals_a_fresh_build, counts, interrupt, photo, shop
from tests.servers import answer, free_port, trickle, web_server
from tests.sources.rows import items


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(http, "_FIRST_PAUSE", 0)


@pytest.fixture
def site(disk, tmp_path):
    """Twelve photos on the web, and a table of their URLs."""
    with web_server(tmp_path / "site") as server:
        disk.put(shop(12), "site")
        rows = (f"{name},{server.url}/{name},1" for name in shop(12))
        disk.put({"items.csv": "\n".join(["id,path,stamp", *rows, ""])})
        yield server


def night(disk, site, **options):
    site.statuses.clear()
    return disk.build("items.csv", **options)


def replace_photo(disk, name, data):
    disk.put({name: data}, "site")
    os.utime(f"{disk.path}/site/{name}", (time.time() + 5,) * 2)


def test_web_urls(disk, tmp_path):
    files = shop(30)
    disk.put(files, "site")
    with web_server(tmp_path / "site") as server:
        host = server.url.replace("//", "//me:hunter2@")
        urls = [f"{host}/{name}?w=1&X-Amz-Signature=hunter2" for name in [*files, "gone.jpg"]]
        server.fault = lambda path: 503 if server.requests.count(path) == 1 and "/bags/" in path else None
        report = disk.put({"items.csv": "\n".join(["path", *urls])}).build("items.csv", host_connections=3)
        assert (report.items, report.failures[0]["reason"], server.most_busy <= 3) == (30, "HTTP 404", True)
        server.statuses.clear()
        assert not disk.build("items.csv").published
        assert sorted(server.statuses) == [304] * 30 + [404]
    stored = [
        pd.read_parquet(f"{disk.index}/{name}").to_csv() for name in disk.files() if name.endswith(".parquet")
    ]
    assert not re.search("hunter2", "".join(stored) + str(report))


def test_a_host_that_throttles_fails_the_job(disk, tmp_path):
    with web_server(tmp_path) as server:
        server.fault = lambda path: 429
        disk.put({"items.csv": "\n".join(["path", *(f"{server.url}/{n}.jpg" for n in range(60))])})
        with pytest.raises(StorageError, match="failed 25 requests in a row"):
            disk.build("items.csv")


def test_an_outage_is_no_removal(disk, tmp_path):
    def rows(day):
        lines = (
            f"{n},{server.url}/{name}?token={day},https://u:p@cdn.example/{n}?sig=x"
            for n, name in enumerate(shop(6))
        )
        return {"items.csv": "\n".join(["id,path,thumb", *lines, "x,http://[bad/x.jpg,"])}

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


def test_a_host_that_never_answers_fails_the_job(disk):
    with (
        socket.create_server(("127.0.0.1", 0), backlog=512) as silent,
        dask.config.set({"btc_dask.stall_seconds": 0.3}),
    ):
        urls = (f"http://127.0.0.1:{silent.getsockname()[1]}/{n}.jpg" for n in range(40))
        with pytest.raises(StorageError, match="failed 25 requests in a row"):
            disk.put({"items.csv": "\n".join(["path", *urls])}).build("items.csv")


BODY, HEADERS = b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n", b"HTTP/1.1 200 OK\r\nX-Slow: "


@pytest.mark.parametrize("start", [BODY, HEADERS], ids=["body", "headers"])
def test_a_server_that_trickles_costs_one_image(disk, site, start):
    site.fault = lambda path: trickle(start) if "001" in path else None
    with dask.config.set({"btc_dask.stall_seconds": 2}):
        report = night(disk, site)
    assert (report.items, report.failures) == (
        11,
        [{"id": "hats/001.jpg", "reason": "the server gave no image (it is too slow)"}],
    )


def test_a_table_that_trickles_fails_the_job(disk, site):
    site.fault = lambda path: trickle(BODY)
    with dask.config.set({"btc_dask.stall_seconds": 0.5}), pytest.raises(StorageError, match="too slow"):
        disk.build("items.csv", metadata=f"{site.url}/feed.csv")


@pytest.mark.parametrize("kinds", [{"etag"}, {"date"}, set()], ids=str)
def test_a_photo_that_is_replaced_or_deleted_behind_its_url_is_noticed(disk, site, small_chunks, kinds):
    site.validators = kinds
    replace_photo(disk, "hats/004.jpg", photo(1))  # Two items have the same bytes.
    night(disk, site)
    before, report = disk.files(), night(disk, site)
    assert (report.published, report.decoded, disk.files()) == (False, 0, before)
    assert site.statuses == [304 if kinds else 200] * 12
    replace_photo(disk, "hats/001.jpg", photo(50))
    disk.delete(["bags/000.jpg"], "site")
    report = night(disk, site)
    assert (counts(report), report.decoded) == ((0, 1, 1, 10, 1), 1)
    assert_equals_a_fresh_build(disk, f"{disk.source}/items.csv")


def test_a_fingerprint_column_spares_the_requests(disk, site):
    night(disk, site, fingerprint_column="stamp")
    assert (night(disk, site).published, site.statuses) == (False, [])


def test_a_fresh_photo_is_not_asked_for_even_after_nights_that_published_nothing(disk, site, monkeypatch):
    def requests_on(day):
        monkeypatch.setattr(time, "time", lambda: today + day * 86400)
        return night(disk, site).version, len(site.statuses)

    site.headers, today = {"Cache-Control": "public, max-age=250000"}, time.time()
    night(disk, site)
    assert list(map(requests_on, range(1, 8))) == [(1, 0), (1, 0), (1, 12), (1, 0), (1, 0), (1, 12), (1, 0)]
    assert len([name for name in disk.files() if name.startswith("staging")]) == 2
    replace_photo(disk, "hats/001.jpg", photo(50))
    assert list(map(requests_on, [8, 9, 10])) == [(1, 0), (2, 12), (2, 0)]


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({}, None),
        ({"Cache-Control": "s-maxage=900, Max-Age=60", "Age": "20"}, 40),
        ({"Cache-Control": "max-age=60", "Age": "90"}, 0),
        ({"Cache-Control": "max-age=60, no-cache"}, 0),
        ({"Expires": formatdate(1100, usegmt=True), "Date": formatdate(1000, usegmt=True)}, 100),
        ({"Expires": "0"}, 0),
    ],
)
def test_freshness_is_read_as_the_standard_says(headers, seconds):
    assert validators.lifetime(headers) == seconds


def test_a_redirect_that_moves_to_an_older_file_is_followed_anew(disk, site):
    site.validators, site.headers = {"date"}, {}
    disk.put({"real.jpg": photo(50)}, "site")
    os.utime(f"{disk.path}/site/real.jpg", (1e9, 1e9))
    for target, changed in (("/bags/000.jpg", 0), ("/real.jpg", 1)):
        site.fault = lambda path, target=target: answer(302, Location=target) if "001" in path else None
        assert night(disk, site).changed == changed


@pytest.mark.parametrize(
    "fault",
    [
        answer(429, Retry_After="0.01"),
        answer(403, b"<html>Are you human?</html>"),
        answer(200, b"<html>Back soon</html>"),
        answer(200),
        answer(401),
        answer(301),
        answer(302, Location="/challenge"),
        lambda handler: None,
    ],
    ids=["throttled", "challenge", "maintenance", "empty", "login", "nowhere", "loop", "hung up"],
)
@pytest.mark.parametrize("stamped", [False, True])
def test_only_the_word_that_a_photo_is_gone_removes_its_item(disk, site, fault, stamped):
    night(disk, site, fingerprint_column="stamp" * stamped)
    before, site.fault = disk.rows(), lambda path: fault
    disk.put({"items.csv": disk.read("items.csv", "photos").replace(b",1\n", b",2\n")})
    report = night(disk, site)
    assert (counts(report), report.stale, disk.rows()) == ((0, 0, 0, 12, 0), 12, before)
    assert set(items(disk)["stamp"]) == {2}
    site.fault = lambda path: None
    replace_photo(disk, "hats/001.jpg", photo(50))
    assert night(disk, site).decoded == 1


def test_a_pause_that_a_host_asks_for_is_kept(disk, site, monkeypatch):
    pauses, sleep = [], http.asyncio.sleep
    monkeypatch.setattr(http.asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    site.fault = lambda path: answer(429, Retry_After="2.0") if site.requests.count(path) == 1 else None
    assert (night(disk, site).items, pauses.count(2)) == (12, 12)


def test_a_host_that_is_down_is_not_asked_about_every_known_photo(disk, site):
    urls = (f"{site.url}/hats/001.jpg?v={number}" for number in range(150))
    disk.put({"items.csv": "\n".join(["path", *urls])}).build("items.csv")
    site.fault = lambda path: 503
    assert (night(disk, site, host_connections=2).stale, len(site.statuses) < 200) == (150, True)


@pytest.mark.parametrize("stamped", [False, True])
def test_the_placeholders_of_a_refused_night_are_not_resumed_from(disk, site, stamped):
    night(disk, site, fingerprint_column="stamp" * stamped)
    before, site.fault = disk.rows(), lambda path: answer(200, photo(99), Cache_Control="max-age=9999")
    disk.put({"items.csv": disk.read("items.csv", "photos").replace(b",1\n", b",2\n")})
    with pytest.raises(NotPublishedError, match="12 of 12 different photos have become the same"):
        night(disk, site)
    site.fault = lambda path: None
    assert (night(disk, site).decoded, disk.rows()) == (0, before)


def test_an_interrupted_run_resumes_with_what_the_server_confirms(disk, site):
    with pytest.raises(KeyboardInterrupt):
        night(disk, site, monitor=At("Merging", interrupt))
    replace_photo(disk, "hats/001.jpg", photo(50))
    assert (night(disk, site).decoded, site.statuses.count(304)) == (1, 11)
    assert_equals_a_fresh_build(disk, f"{disk.source}/items.csv")


def test_photos_and_feeds_go_through_the_proxy_of_the_environment(disk, site, monkeypatch):
    site.proxied = f"http://127.0.0.1:{free_port()}"  # Nothing listens there.
    disk.put(
        {"feed.csv": "id,price\na,5\n", "items.csv": f"id,path\na,{site.proxied}/hats/001.jpg\n"}, "site"
    )
    monkeypatch.setenv("http_proxy", site.url)
    monkeypatch.setenv("no_proxy", "")
    disk.source = site.proxied
    disk.build("items.csv", metadata=f"{site.proxied}/feed.csv")
    assert items(disk) == {"id": ["a"], "price": [5]}


def test_a_url_is_sent_as_it_was_signed(disk, site):
    disk.put({"größe 1.jpg": photo(1)}, "site")
    disk.put({"items.csv": f"path\n{site.url}/größe 1.jpg?X-Amz-Credential=a%2Fb%3d~&x=%7E\n"}).build(
        "items.csv"
    )
    assert set(site.requests) == {"/gr%C3%B6%C3%9Fe%201.jpg?X-Amz-Credential=a%2Fb%3d~&x=%7E"}


def test_large_photos_are_not_all_held_at_once(disk, site):
    night(disk, site)
    large = answer(200, photo(1).ljust(2**23))
    site.fault = lambda path: large if "large" in path else None
    rows = "".join(f"z{number},{site.url}/large{number}.jpg,1\n" for number in range(40))
    disk.put({"items.csv": disk.read("items.csv", "photos") + rows.encode()})
    tracemalloc.start()
    try:
        with dask.config.set(num_workers=1):
            assert (night(disk, site).items, tracemalloc.get_traced_memory()[1] < 2**26) == (52, True)
    finally:
        tracemalloc.stop()


def test_retraining_does_not_drop_the_items_of_a_host_that_refuses(disk, site):
    night(disk, site)
    site.fault = lambda path: 403 if "001" in path else None
    with pytest.raises(NotPublishedError, match="the host of 1 indexed image"):
        night(disk, site, retrain=True)


@pytest.mark.parametrize("start", ["{url}/", "", "//me:hunter2@{host}/"])
def test_a_url_that_is_signed_anew_each_night_is_the_same_and_is_stored_unsigned(disk, site, start):
    start = start.format(url=site.url, host=site.url.removeprefix("http://"))
    for day in (1, 2):
        urls = (f"{start}{name}?Expires={day}&Signature=hunter2//{day}" for name in shop(3))
        report = night(disk.put({"items.csv": "\n".join(["path", *urls])}), site, image_root=site.url)
    assert (report.published, site.statuses) == (False, [304] * 3)
    assert all(path.endswith("hunter2//2") for path in site.requests[-3:])
    assert "hunter2" not in pd.read_parquet(disk.open().info().table).to_csv()
