import re
import socket

import pandas as pd
import pytest

from btc_dask import StorageError
from btc_dask.sources import web
from tests.samples import counts, photo, shop
from tests.servers import web_server
from tests.sources.rows import items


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
