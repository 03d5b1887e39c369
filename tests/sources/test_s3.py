import re
from urllib.parse import unquote

import dask
import fsspec
import fsspec.implementations.memory
import pytest

import btc_dask
from btc_dask import OptionError, StorageError
from btc_dask.sources import files
from btc_dask.storage import s3 as bulk
from btc_dask.storage.location import Location
from tests.samples import SMALL, counts, photo, rows_by_id, shop, tar_of
from tests.servers import s3_mock


def test_an_archived_photo_or_archive_is_listed_until_it_is_restored(s3, proxy):
    s3.put(shop(6) | {"a.tar": tar_of({"a.jpg": photo(90)})})
    proxy.fault = lambda request: "archived" if re.match(r"GET .*(001\.jpg|a\.tar)$", request) else None
    report = s3.build(**proxy.options)
    assert [(one["id"], "archived" in one["reason"]) for one in report.failures] == [
        ("a.tar", True),
        ("hats/001.jpg", True),
    ]
    assert (report.items, s3.build(**proxy.options).published) == (5, False)
    assert counts(s3.build()) == (2, 0, 0, 5, 0)
    assert counts(s3.build(retrain=True, **proxy.options)) == (0, 0, 2, 5, 2)


@pytest.mark.parametrize("prefix", ["", "photos/"])
def test_keys_with_slashes_in_odd_places_keep_their_own_photos(disk, prefix):
    """MinIO refuses such keys, and AWS takes them."""
    names = ["-a.jpg", "/a.jpg", "/b.jpg", "//a.jpg", "a.jpg", "b//c..jpg", "b/c..jpg", "z.jpg"]
    with s3_mock({prefix + name: photo(at) for at, name in enumerate(names)}, page=2) as options:
        btc_dask.build_index(f"s3://shop/{prefix}", disk.index, storage_options=options, **SMALL)
    hits = disk.open().search([photo(at) for at in range(len(names))], top=1)
    assert (hits["id"].tolist(), hits["distance"].any(), len(disk.open())) == (names, False, len(names))


def test_a_fingerprint_column_needs_no_right_to_list(s3, disk, proxy):
    rows = (f"{s3.source}/{name},1" for name in ["a-dead.jpg", *shop(6)])
    s3.put(shop(6) | {"items.csv": "\n".join(["path,stamp", *rows])})
    proxy.fault = lambda request: "403" if "list-type" in request or "dead" in request else None
    disk.source = s3.source
    report = disk.build("items.csv", fingerprint_column="stamp", **proxy.options)
    assert (report.items, "missing or forbidden" in report.failures[0]["reason"]) == (6, True)


def test_a_glob_lists_only_what_starts_like_it(s3, proxy):
    s3.put({f"{start}-{number}.jpg": b"x" for start in ("autumn", "spring", "winter") for number in range(3)})
    found = files.expand(Location.parse(f"{s3.source}/spring-*.jpg", **proxy.options))[1]
    assert [file.path for file in found] == [f"spring-{number}.jpg" for number in range(3)]
    assert all("photos/spring-" in unquote(request) for request in proxy.requests)


def test_a_glob_of_many_pages_stops_past_its_keys():
    keys = [f"{start}{number}.jpg" for start in "abc" for number in range(7)]
    with s3_mock(dict.fromkeys(keys, b"x"), page=2) as options:
        assert [one.path for one in files.expand(Location.parse("s3://shop/b*", options))[1]] == keys[7:14]


def test_a_failing_quick_path_is_reported_and_given_up(s3, proxy, monkeypatch, caplog):
    attempts = []
    monkeypatch.setattr(bulk, "_store", lambda *_: attempts.append(1) or 1 / 0)
    assert s3.put(shop(60)).build(**proxy.options).items == 60
    assert re.findall(r"(\w+) requests to s3://shop take a slower way.*division", caplog.text) == [
        "some",
        "all",
    ]
    assert len(attempts) < 100


def test_the_quick_path_is_taken_in_silence(s3, caplog):
    s3.put(shop(6)).build()
    assert (rows_by_id(s3.open()).keys(), caplog.text) == (shop(6).keys(), "")


@pytest.mark.parametrize(
    ("settings", "bucket", "endpoint"),
    [
        ({}, "shop", "https://shop.s3.us-west-2.amazonaws.com"),
        ({}, "my.shop", "https://s3.us-west-2.amazonaws.com"),
        ({"AWS_USE_FIPS_ENDPOINT": "true"}, "shop", "https://shop.s3-fips.us-west-2.amazonaws.com"),
        ({"AWS_USE_DUALSTACK_ENDPOINT": "true"}, "shop", "https://shop.s3.dualstack.us-west-2.amazonaws.com"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:9"}, "shop", "http://127.0.0.1:9"),
    ],
)
def test_the_region_and_the_kind_of_endpoint_are_those_of_the_environment(
    monkeypatch, settings, bucket, endpoint
):
    """No request is made."""
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    for name, value in {"AWS_REGION": "us-east-2", **settings}.items():
        monkeypatch.setenv(name, value)
    meta = Location.parse(f"s3://{bucket}/a", {"skip_instance_cache": True}).fs.connect().meta
    assert (meta.region_name, bulk.addressing(meta.endpoint_url, bucket, "us-west-2")["endpoint"]) == (
        "us-east-2",
        endpoint,
    )


def test_s3_express_is_refused(disk):
    with pytest.raises(OptionError, match=r"S3 Express.*general purpose bucket"):
        btc_dask.build_index("s3://shop--use1-az4--x-s3/photos", disk.index)


def test_storage_that_trickles_fails_the_request():
    with s3_mock({"a": b"x"}, is_slow=True) as options:
        location = Location.parse("s3://shop/a", options)
        patience = {"btc_dask.stall_seconds": 0.05, "btc_dask.retry_seconds": 0.1}
        with dask.config.set(patience), pytest.raises(StorageError, match="cannot read s3://shop/a"):
            location.read()


class Hosted(fsspec.implementations.memory.MemoryFileSystem):
    """Like sftp or abfs, it leaves the URL's authority out of its paths."""

    protocol = ("sftp", "abfs")

    @classmethod
    def _strip_protocol(cls, path):
        user, path = re.fullmatch(r"(?:abfs://(\w+)@[^/]*|sftp://[^/]*)?(.*)", path).groups()
        return ((user or "") + path).rstrip("/")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("sftp://me:hunter2@files.example:22/srv/photos", "sftp://me@files.example:22/srv/photos"),
        ("sftp://files.example/srv/photos/", "sftp://files.example/srv/photos"),
        ("abfs://box@shop.dfs.core.windows.net/photos", "abfs://box@shop.dfs.core.windows.net/photos"),
    ],
)
def test_a_locations_name_keeps_its_host(monkeypatch, url, shown):
    monkeypatch.setattr(fsspec, "url_to_fs", lambda url, **_: (Hosted(), Hosted._strip_protocol(url)))
    location = Location.parse(url)
    assert (str(location), str(location / "a/b.jpg")) == (shown, f"{shown}/a/b.jpg")
    assert str(location.parent).rstrip("/") == shown.rpartition("/")[0]
