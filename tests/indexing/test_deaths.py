"""Workers die, images kill them, clusters empty: every command ends, with its result or with the cause."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time

import dask
import pytest
from distributed import Client, LocalCluster

import btc_dask
from btc_dask import BtcDaskError, NotPublishedError
from btc_dask.runtime import execution
from tests.conftest import LOOPBACK
from tests.samples import SMALL, cli, cli_json, counts, photo, rows_by_id, shop

FATAL_IMAGES = """
import os
from btc_dask.recipes.product import descriptor
from btc_dask.images.prepare import prepare

def fatal(image, *arguments, **options):
    if isinstance(image, bytes) and image.endswith(b"fatal"):
        with open(os.environ["DEATHS"], "a") as file:
            file.write("x")
        os.kill(os.getpid(), 11)
    return prepare(image, *arguments, **options)

descriptor.prepare = fatal
"""


@contextlib.contextmanager
def one_worker(**options):
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


class Killing(btc_dask.Monitor):
    """Kills the only worker as each stage first advances."""

    def __init__(self, client):
        self.client, self.stages = client, set()

    @contextlib.contextmanager
    def stage(self, name, total):
        def advance(amount):
            if name not in self.stages:
                self.stages.add(name)
                self.client.wait_for_workers(1, timeout=60)
                for process in self.client.run(os.getpid, on_error="ignore").values():
                    os.kill(process, signal.SIGKILL)

        yield advance


def test_the_only_worker_is_killed_at_every_stage_of_every_command(disk, small_chunks):
    def everything(index, monitor):
        btc_dask.build_index(disk.source, index, metadata=feed, monitor=monitor, **SMALL)
        opened = btc_dask.open_index(index, monitor=monitor)
        return [
            rows_by_id(opened),
            opened.verify(),
            opened.persist().gallery(photo(1), top=3).html(),
            opened.neighbors(top=2).to_dict(),
            opened.duplicates().to_dict(),
            opened.evaluate("folder", 3),
            opened.tune("folder", 3, iterations=3, particles=4),
        ]

    disk.put(shop(18) | {"copy.jpg": photo(1), "feed.csv": "id,price\n000,1\n"})
    feed = f"{disk.source}/feed.csv"
    expected = everything(f"{disk.url}/calm", btc_dask.Monitor())
    with one_worker() as client:
        assert everything(disk.index, killing := Killing(client)) == expected
    assert killing.stages >= {
        "Sampling",
        "Training codebooks",
        "Indexing",
        "Writing",
        "Searching",
        "Reading photos",
        "Comparing pixels",
    }


def test_a_persisted_index_answers_after_its_cluster_has_been_empty(shop_index):
    with one_worker() as client:
        held = shop_index.open().persist()
        expected = held.search(photo(4))
        client.cluster.scale(0)
        while client.nthreads():
            time.sleep(0.05)
        client.cluster.scale(1)
        assert held.search(photo(4)).equals(expected)


def test_a_worker_that_dies_while_it_loads_is_replaced(tmp_path):
    def load(seven):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return seven

    with dask.config.set({"btc_dask.stall_seconds": 3}), one_worker() as client:
        held = execution.persist([execution.task(load, execution.constant(7))])
        assert execution.run(held) == [7]
        os.kill(*client.run(os.getpid).values(), signal.SIGKILL)  # The step before it is needed again too.
        assert execution.run(held) == [7]


@pytest.mark.parametrize("frozen", ["worker", "scheduler", "nobody"])
def test_no_wait_for_a_cluster_is_endless(tmp_path, frozen):
    """With nobody frozen, no worker ever comes."""
    dask_command, file = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    options = [
        "--host=127.0.0.1",
        "--dashboard-address=127.0.0.1:0",
        "--no-dashboard",
        f"--scheduler-file={file}",
    ]
    calls = {"scheduler": ["scheduler", "--port=0"], "worker": ["worker", "--no-nanny"]}
    with contextlib.ExitStack() as stack:
        started = {}
        for name in list(calls)[: 1 + (frozen == "worker")]:
            call = [*dask_command, *calls[name], *options]
            started[name] = stack.enter_context(subprocess.Popen(call, stderr=subprocess.DEVNULL))
            stack.callback(started[name].kill)
        client = stack.enter_context(Client(scheduler_file=str(file)))
        if frozen == "worker":
            client.wait_for_workers(1)
        execution.thread_count()
        if frozen in started:
            stack.callback(started[frozen].send_signal, signal.SIGCONT)
            threading.Timer(1, started[frozen].send_signal, [signal.SIGSTOP]).start()
        message = {
            "worker": "none of the 1 worker",
            "scheduler": "does not answer",
            "nobody": "had no worker",
        }
        with (
            dask.config.set({"btc_dask.stall_seconds": 0.15}),
            pytest.raises(BtcDaskError, match=message[frozen]),
        ):
            execution.run([execution.task(time.sleep, 100)])


@pytest.fixture
def deaths(tmp_path, monkeypatch):
    monkeypatch.setenv("DEATHS", str(file := tmp_path / "deaths"))
    return lambda: len(file.read_text())


def test_an_image_that_keeps_killing_its_worker_is_listed_and_tried_again(s3, deaths):
    s3.put(shop(9) | {"fatal.jpg": photo(70) + b"fatal"})
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), one_worker(preload=[FATAL_IMAGES]):
        report = s3.build()
    assert counts(report) == (9, 0, 0, 0, 1)
    assert (report.failures[0]["id"], "kills the worker" in report.failures[0]["reason"]) == (
        "fatal.jpg",
        True,
    )
    assert counts(s3.build()) == (1, 0, 0, 9, 0)


def test_a_job_whose_every_image_kills_gives_up_early(disk, deaths):
    disk.put({name: data + b"fatal" for name, data in shop(200).items()})
    with (
        one_worker(preload=[FATAL_IMAGES]),
        pytest.raises(NotPublishedError, match=r"every image tried .* kills"),
    ):
        disk.build()
    assert deaths() < 12


def test_on_threads_an_image_that_crashes_the_job_does_so_only_once(disk, tmp_path, deaths):
    disk.put(shop(9)).build()
    disk.put({"fatal.jpg": photo(70) + b"fatal", "new.jpg": photo(71)}).put(
        {"sitecustomize.py": FATAL_IMAGES}, "hook"
    )
    call, hooked = ("index", disk.source, disk.index, "--workers=0"), {"PYTHONPATH": f"{tmp_path}/hook"}
    assert cli(*call, **hooked).returncode == -signal.SIGSEGV
    report = cli_json(*call, **hooked)
    assert (counts(report), report["failures"][0]["id"]) == ((1, 0, 0, 9, 1), "fatal.jpg")
    assert counts(cli_json(*call, **hooked)) == (0, 0, 0, 10, 1)
