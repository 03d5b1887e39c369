import json
import os
import signal
import subprocess
import sys
import time
from datetime import timedelta

import pytest

import btc_dask
from btc_dask import BadIndexError, StorageError
from btc_dask.indexing import publishing
from btc_dask.store import leases
from btc_dask.store.manifest import now
from tests.conftest import missing
from tests.samples import At, cli, cli_json, interrupt, photo, shop
from tests.servers import deny_deletes

KILLED = """
import contextlib, os, sys, btc_dask
class Fatal(btc_dask.Monitor):
    @contextlib.contextmanager
    def stage(self, name, total):
        is_last = name in ("Writing", "Finding neighbours", "Comparing pixels")
        yield lambda _: is_last and os.kill(os.getpid(), 9)
source, index, out = sys.argv[1:]
"""
JOBS = {
    "index": "btc_dask.build_index(source, index, retrain=True, monitor=Fatal())",
    "neighbors": "btc_dask.open_index(index, monitor=Fatal()).write_neighbors(out)",
    "duplicates": "btc_dask.open_index(index, monitor=Fatal()).duplicates(out)",
}


def nights(place, days, monkeypatch, **options):
    for day in days:
        monkeypatch.setattr(publishing, "now", lambda day=day: now() + timedelta(days=day))
        place.put({f"{day}.jpg": photo(100 + day)}).build(**options)


def live(place):
    return [one["version"] for one in place.open().info().history if not one["expired"]][::-1]


def test_retention_is_stored_and_outlasts_a_rollback(disk, monkeypatch):
    nights(disk, [0], monkeypatch)
    assert disk.build(keep_days=90).published
    nights(disk, [10, 20, 30], monkeypatch)
    btc_dask.rollback(disk.index, 3)
    nights(disk, [40, 50], monkeypatch, release=True)
    assert live(disk) == list(range(1, 9))
    nights(disk, [51], monkeypatch, keep_days=0, keep_snapshots=1)
    nights(disk, [52], monkeypatch)
    assert live(disk) == [10]


def test_history_that_was_kept_by_a_flag_that_is_not_on_record_stays(disk, monkeypatch):
    nights(disk, range(0, 60, 10), monkeypatch, keep_days=90)
    record = json.loads(disk.read("versions/00000006.json"))
    del record["retention"]
    disk.put({"versions/00000006.json": json.dumps(record)}, "index")
    nights(disk, [51], monkeypatch)
    assert live(disk) == list(range(1, 8))


def test_prune_expires_versions_for_that_call_alone(place, monkeypatch):
    nights(place, range(-4, 0), monkeypatch)
    place.put({"staging/notes.txt": "mine"}, "index")
    before, plan = place.files(), btc_dask.prune(place.index, keep_days=0, keep_snapshots=1, dry_run=True)
    assert (btc_dask.prune(place.index).files, place.files()) == (0, before)
    report = cli_json("prune", place.index, "--keep-days=0", "--keep-snapshots=1")
    assert (report["expired"], report["bytes"], report["version"]) == (3, plan.bytes, 5)
    assert len(set(before) - set(place.files())) == report["files"] > 0
    assert (live(place), place.open().verify().ok, place.read("staging/notes.txt")) == ([4, 5], True, b"mine")
    nights(place, [1], monkeypatch)
    assert live(place) == [4, 5, 6]


@pytest.mark.parametrize("job", JOBS)
def test_prune_sweeps_what_a_killed_job_left(place, tmp_path, job):
    place.put(shop(9)).build()
    (temporary := tmp_path / "temporary").mkdir()
    before, call = place.files("."), [sys.executable, "-c", KILLED + JOBS[job], place.source, place.index]
    killed = subprocess.run([*call, f"{place.url}/out/a.csv"], env=os.environ | {"TMPDIR": str(temporary)})
    left = len(place.files(".")) - len(before) + len(list(temporary.glob("*/*"))) * (place.url != place.path)
    assert (killed.returncode, btc_dask.prune(place.index).files) == (-signal.SIGKILL, left)
    assert (left > 2, place.files("."), list(temporary.iterdir())) == (True, before, [])


def test_prune_sweeps_the_parts_that_an_interrupted_job_kept(disk):
    disk.put(shop(9)).build()
    before = disk.files(".")
    with pytest.raises(KeyboardInterrupt):
        btc_dask.open_index(disk.index, monitor=At("Writing", interrupt)).write_neighbors(f"{disk.url}/a.csv")
    assert (btc_dask.prune(disk.index).files, disk.files(".")) == (2, before)


@pytest.mark.parametrize("stage", ["Sharding", "Merging", "Writing"])
def test_prune_spares_a_running_job(place, monkeypatch, stage):
    nights(place, range(-3, 0), monkeypatch)
    reports = []
    pruning = At(stage, lambda: reports.append(btc_dask.prune(place.index, keep_days=0, keep_snapshots=1)))
    assert place.put(shop(9)).build(monitor=pruning).version == 5
    assert (reports[0].running, live(place), place.open().verify().ok) == (1, [3, 4, 5], True)
    pruning = At("Writing", lambda: reports.append(btc_dask.prune(place.index)))
    assert (
        btc_dask.open_index(place.index, monitor=pruning).write_neighbors(f"{place.url}/a.csv", 2).rows == 24
    )
    assert (reports[1].running, reports[1].files) == (1, 0)


def test_a_job_on_another_machine_is_judged_by_its_heartbeat():
    assert leases.Lease("elsewhere", 1, renewed=time.time() - 120).is_held
    assert not leases.Lease("elsewhere", 1, renewed=time.time() - 3600).is_held


def test_a_job_that_was_taken_for_dead_publishes_nothing(disk, monkeypatch):
    disk.put(shop(6)).build()
    monkeypatch.setattr(leases.Lease, "is_held", False)
    write = btc_dask.indexing.build._Job._write
    monkeypatch.setattr(
        btc_dask.indexing.build._Job, "_write", lambda *all: (write(*all), btc_dask.prune(disk.index))[0]
    )
    with pytest.raises(BadIndexError, match="taken for dead"):
        disk.put(shop(9)).build()
    assert (disk.open().version, disk.open().verify().ok) == (1, True)


def test_prune_frees_a_disk_that_has_no_byte_left(disk, tmp_path):
    """In a mount namespace of its own."""
    if subprocess.call(["unshare", "--mount", "true"]):
        missing("mounting a small disk needs root")
    for number in range(3):
        disk.put(shop(3 + number)).build()
    script = """
        mkdir "$1/small" && mount -t tmpfs -o size=1m none "$1/small" && cp -r "$1/index" "$1/small" || exit 9
        cat /dev/zero > "$1/small/filler"
        "$2" -m btc_dask index "$1/photos" "$1/small/index" --retrain && exit 8
        "$2" -m btc_dask prune "$1/small/index" --keep-days 0 --keep-snapshots 1 || exit 7
        "$2" -m btc_dask verify "$1/small/index"
    """
    call = ["unshare", "--mount", "sh", "-c", script, "sh", tmp_path, sys.executable]
    finished = subprocess.run(call, capture_output=True, text=True)
    assert (finished.returncode, "Traceback" in finished.stderr) == (0, False), finished.stderr
    assert "2 version(s) expired.\nVersion 4 is whole" in finished.stdout


def test_a_denied_delete_is_reported(s3, monkeypatch):
    nights(s3, [-2], monkeypatch)
    with deny_deletes(s3) as options:
        report = s3.put(shop(3)).build(keep_days=0, keep_snapshots=1, storage_options=options)
        assert (report.version, "old files were left" in report.warnings[0]) == (2, True)
        with pytest.raises(StorageError, match=r"cannot delete .*AccessDenied; allow s3:DeleteObject"):
            btc_dask.prune(s3.index, storage_options=options)
    assert btc_dask.prune(s3.index).files > 0


def test_prune_refuses_what_is_no_index(disk):
    disk.put({"staging/site/index.html": "mine"}, "index")
    for place in (disk.index, disk.source):
        finished = cli("prune", place)
        assert (finished.returncode, "is not an index" in finished.stderr) == (1, True)


def test_prune_spares_the_version_that_a_running_job_reads(disk, monkeypatch):
    nights(disk, range(-4, 0), monkeypatch)
    pruning = At("Surveying", lambda: btc_dask.prune(disk.index, keep_days=0, keep_snapshots=1))
    assert btc_dask.open_index(disk.index, 2, monitor=pruning).neighbors(1)["id"].size == 2
    assert live(disk) == [2, 3, 4, 5]
