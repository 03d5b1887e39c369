import contextlib
import os
import signal
import socket
import ssl
import threading

import pytest
from distributed import Security

from btc_dask.cli import pod, waits
from btc_dask.cli.runtime import Sizing, own_cluster
from btc_dask.errors import BtcDaskError
from tests.cli.processes import command, ending_of
from tests.samples import cli
from tests.servers import free_port

KEY = "test-cluster-key-0123456789abcdef"


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("BTC_DASK_CLUSTER_KEY", KEY)


@contextlib.contextmanager
def worker(port, first=""):
    call = "member", f"--leader=127.0.0.1:{port}", "--pods=1", "--rank=1", "verify", "index"
    with command(*call, first=f"from btc_dask.cli import pod; {first}") as job:
        yield job


def until_joined(job):
    assert [job.stderr.readline().split()[0] for _ in range(2)] == ["Waiting", "Joined"]


def test_a_worker_gives_up_on_a_leader_that_never_comes(monkeypatch):
    monkeypatch.setattr(pod, "_WAIT_FOR_ANY", 0.5)
    with pytest.raises(pod.LeaderLost, match="never came") as raised:
        pod.work("127.0.0.1", free_port(), Sizing(1, None))
    assert raised.value.exit_code == 75


@pytest.mark.parametrize(("rank", "key", "fault"), [(0, "", "is not set"), (1, "hunter2", "is too short")])
def test_a_member_needs_a_key(rank, key, fault):
    call = "member", "--leader=127.0.0.1:9", "--pods=1", f"--rank={rank}", "verify", "index"
    finished = cli(*call, BTC_DASK_CLUSTER_KEY=key)
    assert (finished.returncode, f"BTC_DASK_CLUSTER_KEY {fault}" in finished.stderr) == (2, True)
    assert "hunter2" not in finished.stderr


def test_a_worker_with_another_key_says_so():
    port = free_port()
    with (
        own_cluster(b"another key", n_workers=0, scheduler_port=port),
        pytest.raises(BtcDaskError, match="has another key"),
    ):
        pod.work("127.0.0.1", port, Sizing(1, None))


def test_a_worker_gives_up_on_a_frozen_leader():
    port, thaw = free_port(), threading.Event()
    hurry = "pod._PROBE_EVERY, pod._LONGEST_SILENCE = 0.5, 3"
    with own_cluster(KEY.encode(), n_workers=0, scheduler_port=port) as client, worker(port, hurry) as job:
        until_joined(job)
        client.loop.add_callback(thaw.wait)
        try:
            code, lines = ending_of(job)
        finally:
            thaw.set()
    assert (code, lines) == (75, [f"Error: {pod.LeaderLost().message}"])


def test_a_frozen_worker_does_not_hold_a_leader_that_is_done(monkeypatch, capsys):
    def on_loopback(key, scheduler_kwargs, **options):
        return own_cluster(key, scheduler_kwargs=scheduler_kwargs | {"host": "127.0.0.1"}, **options)

    def freeze_and_succeed():
        os.killpg(job.pid, signal.SIGSTOP)
        print("the result")

    monkeypatch.setattr(pod, "own_cluster", on_loopback)
    monkeypatch.setattr(waits, "_WAIT_TO_CLOSE", 2)
    with worker(port := free_port()) as job:
        pod.lead(port, 1, freeze_and_succeed)
    assert capsys.readouterr().out == "the result\n"


def test_ctrl_c_stops_a_worker_quietly():
    port = free_port()
    with own_cluster(KEY.encode(), n_workers=0, scheduler_port=port), worker(port) as job:
        until_joined(job)
        os.killpg(job.pid, signal.SIGINT)
        assert ending_of(job) == (1, ["Error: interrupted"])


def what_a_healthy_connection_says_after_another_broke():
    security = Security()
    serving = security.get_listen_args("worker")["ssl_context"]
    calling = security.get_connection_args("worker")["ssl_context"]

    def connected():
        ours, theirs = socket.socketpair()
        caller = waits.in_background(lambda: calling.wrap_socket(theirs))
        return serving.wrap_socket(ours, server_side=True), caller.result()

    (healthy, _peer), (broken, gone) = connected(), connected()
    gone.close()
    healthy.setblocking(False)
    with contextlib.suppress(BrokenPipeError):
        broken.send(b"x")
    try:
        healthy.recv(1)
    except OSError as error:
        return type(error)


def test_a_broken_connection_leaves_the_others_alone():
    """Here, where the scheduler is, and in a worker's own process."""
    ask = what_a_healthy_connection_says_after_another_broke
    with own_cluster(KEY.encode(), n_workers=1, host="127.0.0.1") as client:
        assert [ask(), *client.run(ask).values()] == [ssl.SSLWantReadError] * 2
