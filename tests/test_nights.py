"""Ten bad nights of a real catalogue, through the CLI, with the index on MinIO.

Every thirtieth garment takes part. With BTC_DASK_EVERY=1 all do, and `pytest -s` prints each night.
"""

import json
import os
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest
from PIL import Image

import btc_dask
from tests.samples import assert_equals_a_fresh_build, cli, saved
from tests.servers import answer, trickle, web_server

EVERY = int(os.environ.get("BTC_DASK_EVERY", "30"))
COMING_SOON = saved(Image.linear_gradient("L").resize((96, 128)), "JPEG")
PATIENCE = {"DASK_BTC_DASK__STALL_SECONDS": "6"}


class Shop:
    """Its photos are behind `server` and listed in a table, or else in the bucket. A feed has the rest."""

    def __init__(self, data, s3, disk, server, proxy):
        table = pd.read_csv(data / "apparel/items.csv", dtype=str)[::EVERY]
        self.real = {row.id: (data / "apparel" / row.path).read_bytes() for row in table.itertuples()}
        self.feed = table[["id", "look", "title"]].assign(price=1299.5)
        self.s3, self.server, self.proxy, self.shown = s3, server, proxy, {}
        self.home, self.metadata = disk if server else s3, f"{server.url if server else s3.source}/feed.csv"
        self.source = f"{server.url}/items.csv" if server else s3.source

    def show(self, photos):
        self.home.delete(f"{one}.jpg" for one in self.shown.keys() - photos.keys())
        changed = {one: data for one, data in photos.items() if self.shown.get(one) != data}
        self.home.fs.pipe({f"{self.home.path}/photos/{one}.jpg": data for one, data in changed.items()})
        self.shown = dict(photos)

    def export(self, spoil=lambda text: text):
        table = self.feed[["id"]].assign(path=self.feed["id"] + ".jpg").to_csv(index=False)
        self.home.put({"feed.csv": spoil(self.feed.to_csv(index=False)), "items.csv": table})

    def call(self, *flags):
        return ["index", self.source, self.s3.index, "--metadata", self.metadata, "--json", *flags]

    def night(self, name, *flags):
        finished = cli(*self.call(*flags), **PATIENCE, AWS_ENDPOINT_URL=self.proxy.endpoint)
        assert finished.returncode == 0, finished.stderr
        return self.checked(name, json.loads(finished.stdout))

    def checked(self, name, report):
        print(name, {key: value for key, value in report.items() if value and key != "failures"})
        if self.server:
            self.server.fault = lambda path: None
        options = {"metadata": self.metadata, "accept_losses": True, **self.proxy.options}
        assert_equals_a_fresh_build(self.s3, self.source, f"fresh-{time.time_ns()}", **options)
        return report

    def refusal(self):
        version, finished = self.s3.open().version, cli(*self.call())
        assert (finished.returncode, self.s3.open().version) == (1, version)
        print(last := finished.stderr.splitlines()[-1])
        return last

    def start(self, *flags):
        """Returns once it has finished a shard."""
        call = [sys.executable, "-m", "btc_dask", *self.call(*flags)]
        before, job = self.s3.files(), subprocess.Popen(call, stdout=subprocess.PIPE, text=True)
        while not any("/shared/" in name for name in set(self.s3.files()) - set(before)):
            assert job.poll() is None
        return job


@pytest.mark.timeout(3000 // EVERY + 300)
@pytest.mark.parametrize("where", ["web", "bucket"])
def test_ten_nights(data, s3, disk, proxy, where):
    with web_server(disk.put({"feed.csv": ""}).source) as server:
        shop = Shop(data, s3, disk, server if where == "web" else None, proxy)
        ids, photos = list(shop.real), dict(shop.real)
        shop.show(dict.fromkeys(ids, COMING_SOON))
        shop.export()
        assert shop.night("1: all are placeholders")["added"] == len(ids)

        shop.show(photos)
        assert shop.night("2: the photos arrive")["retrained"]

        photos |= {ids[1]: shop.real[ids[2]], ids[2]: shop.real[ids[1]]}
        del photos[ids[3]]
        shop.feed.loc[shop.feed.index[::3], "price"] = 19.99
        shop.show(photos)
        shop.export()
        report = shop.night("3: two swapped, one deleted, a sale")
        assert (report["changed"], report["removed"], report["decoded"]) == (2, 1, 0)

        for spoil in (lambda text: text[:-5], lambda text: text + "\0" * 99):
            shop.export(spoil)
            assert "--accept-losses" in shop.refusal()
        shop.export()
        assert not shop.night("4: the feed is whole again")["published"]

        faults = [answer(429, Retry_After="1.0"), answer(403, b"Human?"), answer(200, b"<p>Back soon")]
        faults = dict(
            zip((f"/{one}.jpg" for one in ids[10:]), [*faults * 5, trickle(b"HTTP/1.1 2")], strict=False)
        )
        server.fault, proxy.fault = (
            faults.get,
            lambda request: "archived" if f"{ids[3]}.jpg" in request else None,
        )
        shop.show(photos := photos | {ids[3]: shop.real[ids[3]]})
        report = shop.night("5: the host misbehaves, a photo is archived")
        assert (report["removed"], report["stale"], report["failed"]) == (
            (0, 16, 0) if shop.server else (0, 0, 1)
        )

        proxy.fault = lambda request: None
        shop.show(dict.fromkeys(ids, COMING_SOON))
        assert "like a placeholder" in shop.refusal()
        shop.show(photos)
        assert shop.night("6: the placeholders are gone again")["decoded"] <= 1

        shop.show(photos := {one: data + b"7" for one, data in photos.items()})
        with shop.start() as job:
            job.kill()
        assert shop.night("7: all are saved anew, and the job is killed")["changed"] == len(ids)

        shop.show({one: data + b"8" for one, data in photos.items()})
        with shop.start("--workers=1") as job:
            max(psutil.Process(job.pid).children(), key=lambda one: one.memory_info().rss).kill()
            assert shop.checked("8: the only worker is killed", json.loads(job.stdout.read()))[
                "changed"
            ] == len(ids)

        shop.export(lambda text: text.replace("1299.5", "").replace("19.99", ""))
        assert '"price" has 0 filled cells' in shop.refusal()
        shop.feed = shop.feed[:-2]
        shop.export()
        report = shop.night("9: two rows leave the export")
        assert report["removed" if shop.server else "lost_feed_rows"] == 2

        assert btc_dask.prune(s3.index, keep_days=0, keep_snapshots=1).expired > 5
        assert not shop.night("10: pruned, and no change")["published"]
        btc_dask.build_index(shop.source, disk.index, metadata=shop.metadata)
    kept, fresh = (place.open().evaluate("look", 10, queries=6000).precision for place in (s3, disk))
    print(f"Precision at 10: {kept:.4f}, and {fresh:.4f} for a fresh build")
    assert (s3.open().verify().ok, abs(kept - fresh) < 0.01) == (True, True)
