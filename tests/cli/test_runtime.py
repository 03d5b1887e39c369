import copy
import os
import socket
import urllib.error
import urllib.request

import dask.config
import pytest
from distributed import Client, KilledWorker, LocalCluster

from btc_dask.cli import runtime
from btc_dask.cli.runtime import Sizing, running
from btc_dask.errors import BtcDaskError
from tests.cli.processes import command, ending_of, worker_runs
from tests.conftest import LOOPBACK
from tests.deploy import visitors

GIB = 2**30


@pytest.mark.parametrize(
    ("cpus", "memory", "expected"), [(2, 5, (2, 2 * GIB)), (16, 4, (3, GIB)), (4, 1, (1, 10**9))]
)
def test_workers_are_as_many_as_the_memory_has_room_for(cpus, memory, expected):
    assert Sizing(cpus, memory * GIB).shared(reserved=GIB) == expected


def test_a_worker_that_is_slow_to_restart_is_not_given_up():
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"}), running(None, 1):
        client = Client.current()
        with pytest.raises(KilledWorker):
            client.submit(os._exit, 1).result(timeout=60)
        assert client.submit(abs, -7).result(timeout=60) == 7


def test_a_local_cluster_admits_only_its_own_client_and_leaves_no_setting():
    before = copy.deepcopy(dask.config.get("distributed"))
    with running(None, 1, 3 * GIB):
        client = Client.current()
        scheduler = client.cluster.scheduler
        (worker,) = scheduler.workers.values()
        for address in (scheduler.address, worker.address, worker.nanny):
            assert visitors.admitted(address.partition("://")[2], client.security) == ["the key"]
        for port in (scheduler.http_server.port, worker.services["dashboard"]):
            with pytest.raises(urllib.error.HTTPError, match="404"):
                urllib.request.urlopen(f"http://127.0.0.1:{port}/health")
        assert client.submit(dask.config.get, "btc_dask.memory").result() == 3 * GIB
    assert dask.config.get("distributed") == before


@pytest.mark.parametrize("memory", [None, GIB])
def test_the_memory_is_in_dasks_settings_while_a_command_runs(memory):
    with running(None, 0, memory):
        assert dask.config.get("btc_dask.memory", None) == memory
    assert dask.config.get("btc_dask.memory", None) is None


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("import time; time.sleep(600)", "did not start within 3 s"),
        ("import os; os._exit(3)", "could not start: "),
    ],
    ids=["stuck", "dying"],
)
def test_a_local_cluster_that_cannot_start_is_given_up(shop_index, code, error):
    hurry = "from btc_dask.cli import runtime; runtime._WAIT_TO_START = 3" if "sleep" in code else ""
    with command("verify", shop_index.index, "--workers=1", first=hurry, **worker_runs(code)) as job:
        code, (line,) = ending_of(job)
    assert (code, line.startswith(f"Error: the Dask cluster {error}")) == (1, True), line


def test_a_scheduler_that_accepts_and_says_nothing_is_given_up():
    with (
        socket.create_server(("127.0.0.1", 0)) as frozen,
        command(
            *("verify", "index", f"--scheduler=tcp://127.0.0.1:{frozen.getsockname()[1]}"),
            DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT="300ms",
        ) as job,
    ):
        code, (line,) = ending_of(job)
    assert (code, line.startswith("Error: no Dask scheduler answers")) == (1, True), line


def test_a_scheduler_with_too_few_workers_is_given_up(monkeypatch):
    monkeypatch.setattr(runtime, "_WAIT_FOR_WORKERS", 0.1)
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as empty,
        pytest.raises(BtcDaskError, match="has 0 of 2 workers"),
        running(empty.scheduler_address, 2),
    ):
        pass
