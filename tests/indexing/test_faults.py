"""Whatever happens to a job: no wrong answer, no lost version, and readers keep answering."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import pytest

import btc_dask
from btc_dask import NotPublishedError, StorageError
from btc_dask.sources import files
from tests import servers
from tests.samples import SMALL, At, cli, counts, interrupt, photo, rows_by_id, shop, tar_of


@contextlib.contextmanager
def readers(place):
    """Search all the while. Every answer must be right, whichever version gave it."""
    stop = threading.Event()

    def read():
        answers = []
        while not answers or not stop.wait(0.05):
            answers.append(tuple(place.open().search(photo(4), top=1).loc[0, ["id", "distance"]]))
        return answers

    with ThreadPoolExecutor(1) as pool:
        answers = pool.submit(read)
        try:
            yield
        finally:
            stop.set()
    assert set(answers.result()) == {("hats/004.jpg", 0)}


def fresh_rows(place, **options):
    btc_dask.build_index(place.source, f"{place.url}/fresh", **SMALL, **options)
    return rows_by_id(btc_dask.open_index(f"{place.url}/fresh"))


MOMENTS = ["Listing", "Planning", "Sampling", "Training codebooks", "Indexing", "Merging", "Writing"]


@pytest.mark.parametrize(
    ("where", "moment"),
    [
        *(("disk", one) for one in [*MOMENTS, "before publishing", "after publishing"]),
        ("s3", "Indexing"),
        ("s3", "before publishing"),
    ],
)
def test_a_killed_job_loses_nothing_and_is_resumed(request, where, small_chunks, moment):
    place = request.getfixturevalue(where)
    place.put(shop(12)).build()
    place.put(shop(30))
    with readers(place):
        call = [sys.executable, "-m", "tests.indexing.killed_job", place.source, place.index, moment]
        assert subprocess.run(call, cwd=Path(__file__).parents[2], check=False).returncode == -signal.SIGKILL
        assert len(place.open()) == (30 if moment == "after publishing" else 12)
        assert place.open().verify().ok
        report = place.build(retrain=True)
    if moment == "Indexing":
        assert 0 < report.decoded <= 15
    elif moment in {"Merging", "Writing", "before publishing"}:
        assert report.decoded == 0
    assert place.rows() == fresh_rows(place)
    assert len(place.open(1)) == 12
    assert not [name for name in place.files() if name.startswith("staging")]
    assert (
        len({name.split("/")[1] for name in place.files() if name.startswith("snapshots")}) == report.version
    )


def test_one_new_file_does_not_shift_the_finished_shards(disk):
    disk.put(shop(150))
    with dask.config.set({"btc_dask.shard_bytes": 150_000}):
        with pytest.raises(KeyboardInterrupt):
            disk.build(monitor=At("Merging", interrupt))
        staged = [name for name in disk.files() if name.endswith(".parquet")]
        disk.put({staged[0]: b"PAR1 half a file"}, "index").put({"bags/0.jpg": photo(500)})
        report = disk.build()
    assert (report.items, 2 < report.decoded < 45) == (151, True)
    btc_dask.build_index(disk.source, f"{disk.url}/fresh", codebooks=disk.index)
    assert disk.rows() == rows_by_id(btc_dask.open_index(f"{disk.url}/fresh"))


@pytest.mark.parametrize("stage", ["Planning", "Indexing", "Writing"])
@pytest.mark.parametrize("first", [True, False])
def test_of_two_racing_jobs_one_publishes_and_the_other_says_so(place, stage, first):
    if not first:
        place.put(shop(6)).build()
    with pytest.raises(NotPublishedError, match="another job published version"):
        place.put(shop(9)).build(monitor=At(stage, place.build))
    assert (place.open().version, len(place.open()), place.open().verify().ok) == (2 - first, 9, True)


def test_jobs_that_reach_the_record_together(place):
    place.put(shop(6)).build()
    place.put(shop(9))
    barrier = threading.Barrier(4)

    def race(_):
        try:
            return place.build(monitor=At("Writing", barrier.wait)).version
        except NotPublishedError:
            return 0

    with readers(place), ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(race, range(4))) == [0, 0, 0, 2]
    assert place.open().verify().ok


def test_a_job_that_lost_only_to_new_weights_adopts_them(place):
    place.put(shop(45)).build()
    tuning = At("Writing", lambda: place.open().tune("folder", 5, iterations=15, particles=12, apply=True))
    report = place.put({"new.jpg": photo(80)}).build(monitor=tuning)
    assert (report.version, len(place.open())) == (3, 46)
    assert place.open().weights == place.open(2).weights != place.open(1).weights


def test_throttling_and_dropped_connections_change_nothing(s3, proxy):
    s3.put(shop(9)).build()
    s3.put(shop(24) | {"a.tar": tar_of({"a.jpg": photo(90)})})
    chance, faults = random.Random(0), ["503", "drop", "cut", "mute"]
    proxy.fault = lambda request: chance.choice(faults) if chance.random() < 0.15 else None
    with readers(s3):
        assert counts(s3.build(**proxy.options)) == (16, 0, 0, 9, 0)
        assert btc_dask.open_index(s3.index, **proxy.options).search(photo(20))["id"][0] == "shoes/020.jpg"
    assert s3.rows() == fresh_rows(s3, codebooks=s3.index)


def test_a_create_that_loses_to_its_own_first_try_has_won(s3, proxy):
    faults = ["mute"]
    proxy.fault = lambda request: (
        faults.pop() if faults and request.startswith("PUT") and "versions/" in request else None
    )
    assert (s3.put(shop(6)).build(**proxy.options).version, faults) == (1, [])


@pytest.mark.parametrize("fault", ["503", "403"])
@pytest.mark.parametrize("target", ["new.jpg", "photos%2F"])
def test_storage_that_keeps_refusing_fails_the_job(s3, proxy, monkeypatch, fault, target):
    s3.put(shop(6)).build()
    proxy.fault = lambda request: fault if target in request.replace("photos/&", "photos%2F") else None
    proxy.options["storage_options"]["config_kwargs"] = {"retries": {"total_max_attempts": 1}}
    monkeypatch.setattr(type(s3.fs), "retries", 1)
    with (
        dask.config.set({"btc_dask.retry_seconds": 0.5}),
        pytest.raises(StorageError, match=r"cannot (read|list) s3://"),
    ):
        s3.put({"new.jpg": photo(50)}).build(**proxy.options)
    assert sum(proxy.fault(request) is not None for request in proxy.requests) > 3
    assert counts(s3.build()) == (1, 0, 0, 6, 0)


@pytest.mark.parametrize("denied", ["file", "folder"])
def test_a_disk_that_denies_access_fails_the_job(disk, monkeypatch, denied):
    disk.put(shop(6)).build()
    disk.put({"hats/new.jpg": photo(50)})

    def refusing(call):  # Permissions would not stop root, who runs these tests in CI.
        def guarded(path, *arguments, **options):
            if "photos/hats" in str(path):
                raise PermissionError(13, "Permission denied")
            return call(path, *arguments, **options)

        return guarded

    with monkeypatch.context() as patch:
        if denied == "file":
            patch.setattr("builtins.open", refusing(open))
        else:
            patch.setattr(files.os, "scandir", refusing(os.scandir))
        with pytest.raises(StorageError, match=r"photos/hats.*Permission denied"):
            disk.build()
    assert counts(disk.build()) == (1, 0, 0, 6, 0)


def test_no_secret_reaches_the_index_a_log_or_an_error(s3, client, caplog):
    s3.put(shop(6) | {"bad.jpg": b"junk"})
    options = {
        "storage_options": {
            "key": servers.KEY,
            "secret": servers.SECRET,
            "endpoint_url": os.environ["AWS_ENDPOINT_URL"],
        }
    }
    said = [s3.build(**options), index := btc_dask.open_index(s3.index, **options), index.info(), vars(index)]
    with pytest.raises(btc_dask.SourceError) as raised:
        s3.build("missing", **options)
    wrong = cli(
        "info", s3.index, AWS_SECRET_ACCESS_KEY=servers.SECRET + "x", DASK_BTC_DASK__RETRY_SECONDS="0.1"
    )
    in_url = cli("info", f"s3://{servers.KEY}:{servers.SECRET}@shop/index")
    assert (wrong.returncode, in_url.returncode) == (1, 2)
    said += [
        raised.value,
        wrong.stderr,
        in_url.stderr,
        caplog.text,
        client.get_worker_logs(),
        client.get_scheduler_logs(),
    ]
    assert servers.SECRET not in str(said) + str([s3.read(name) for name in s3.files()])
