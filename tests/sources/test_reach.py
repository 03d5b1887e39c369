"""What a table from the web may lead to. Only loopback is ever contacted: 127.0.0.2 plays a public host."""

import ipaddress
import json

import pytest

import btc_dask
from btc_dask import SourceError
from btc_dask.storage import addresses
from tests.samples import SMALL, photo, shop
from tests.servers import answer, web_server

PRIVATE = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 0.0.0.0 224.0.0.1 :: ::1"
PRIVATE += " fe80::1 fd00:ec2::254 fec0::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a9fe:a9fe 2002:a00:1::1"


def test_the_address_rule():
    assert not [one for one in PRIVATE.split() if addresses.is_public(one)]
    public = ["93.184.215.14", "2606:4700::1", "::ffff:93.184.215.14", "64:ff9b::5db8:d70e"]
    assert all(map(addresses.is_public, public))
    assert not any(map(addresses.is_public_host, ["localhost", "2130706433", "0x7f.1", "127.1", "::1"]))


@pytest.fixture
def hosts(disk, tmp_path, monkeypatch):
    monkeypatch.setattr(addresses, "is_public", lambda one: ipaddress.ip_address(one).packed[-1] == 2)
    disk.put(shop(4), "public").put({"secret.jpg": photo(70)}, "private")
    with web_server(tmp_path / "public", "127.0.0.2") as public, web_server(tmp_path / "private") as private:
        public.fault = lambda path: answer(302, Location=path[4:]) if path.startswith("/go?") else None
        yield public, private


def build(disk, server, folder, paths, **options):
    rows = (f"{name},{path}" for name, path in ({"good": "bags/000.jpg"} | paths).items())
    disk.put({"items.csv": "\n".join(["id,path", *rows])}, folder)
    report = btc_dask.build_index(f"{server.url}/items.csv", disk.index, **SMALL, **options)
    return {failure["id"]: failure["reason"] for failure in report.failures}


def test_a_table_from_the_web_names_no_file_and_no_bucket(disk, hosts, s3):
    secret, public = f"{disk.path}/private/secret.jpg", hosts[0]
    paths = {
        "file": f"file://{secret}",
        "short": f"file:{secret}",
        "s3": f"{s3.put({'a.jpg': photo(71)}).source}/a.jpg",
        "chained": f"simplecache::file://{secret}",
        "redirected": f"{public.url}/go?file://{secret}",
    }
    reasons = build(disk, public, "public", paths)
    assert (reasons.keys(), all("web URL" in one for one in reasons.values())) == (paths.keys(), True)


def test_below_a_root_that_the_user_names_it_may_but_not_beside_it(disk, hosts):
    paths = {"up": "../private/secret.jpg", "absolute": f"{disk.path}/private/secret.jpg"}
    assert build(disk, hosts[0], "public", paths, image_root=f"{disk.path}/public").keys() == paths.keys()


def test_nothing_public_leads_to_a_private_address(disk, hosts):
    public, private = hosts
    secret = f"{private.url}/secret.jpg"
    paths = {
        "direct": secret,
        "named": secret.replace("127.0.0.1", "localhost"),
        "numeric": secret.replace("127.0.0.1", "2130706433"),
        "relative": secret.removeprefix("http:"),
        "redirected": f"{public.url}/go?{secret}",
    }
    reasons = build(disk, public, "public", paths)
    assert (reasons.keys(), all("private address" in one for one in reasons.values())) == (paths.keys(), True)
    with pytest.raises(SourceError, match="private address"):
        disk.put(shop(3)).build(metadata=f"{public.url}/go?{private.url}/feed.csv")
    assert private.requests == []


def test_the_shops_own_table_may_name_private_hosts_but_a_public_one_may_not_redirect_there(disk, hosts):
    public, private = hosts
    paths = {"good": "secret.jpg", "far": f"{public.url}/bags/000.jpg"}
    reasons = build(disk, private, "private", paths | {"back": f"{public.url}/go?{private.url}/secret.jpg"})
    assert list(reasons) == ["back"]


def test_a_name_that_turns_private_after_its_check_is_not_connected_to(disk, hosts, monkeypatch):
    public, private = hosts
    monkeypatch.setattr(addresses, "is_public_host", lambda host: True)
    assert list(build(disk, public, "public", {"rebound": f"{private.url}/secret.jpg"})) == ["rebound"]
    assert private.requests == []


def test_a_gallery_keeps_to_the_rule_for_rows_that_were_indexed_without_it(disk, hosts):
    public, private = hosts
    paths = [
        f"{public.url}/bags/000.jpg",
        f"file://{disk.path}/private/secret.jpg",
        f"{private.url}/secret.jpg",
    ]
    disk.put({"items.csv": "\n".join(["path", *paths])}).build("items.csv")
    assert disk.open().gallery(photo(1)).html().count("<img") == 4
    record = json.loads(disk.read("versions/00000001.json"))
    record["snapshot"]["source"] = f"{public.url}/items.csv"
    del record["snapshot"]["public_table"]
    disk.put({"versions/00000001.json": json.dumps(record)}, "index")
    assert disk.open().gallery(photo(1)).html().count("<img") == 2
