"""Dask pauses a worker at 80% of its limit, and nothing that it does then lowers the memory."""

import sys
import time

import dask
import psutil
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster

from btc_dask import BtcDaskError, Monitor
from btc_dask.runtime import execution
from btc_dask.runtime.monitor import reporting_to
from tests.conftest import LOOPBACK

LIMIT = 600_000_000


@pytest.fixture
def tight():
    with (
        dask.config.set({"btc_dask.stall_seconds": 1.5}),
        LocalCluster(n_workers=1, threads_per_worker=1, memory_limit=LIMIT, **LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        yield client


def fill(allocate, kept_every):
    """Past the pause. What is kept lies between the rest, so that no allocator returns that unasked."""
    pieces = []
    while psutil.Process().memory_info().rss < 0.85 * LIMIT:
        pieces.append(allocate())
    sys.kept = pieces[::-kept_every]


def from_malloc():
    return b"x" * 100_000


def from_arrow():
    return pa.repeat(1, 1_000_000)


def memory_share():
    return psutil.Process().memory_info().rss / LIMIT


@pytest.mark.parametrize("allocate", [from_malloc, from_arrow])
def test_freed_memory_does_not_hold_up_the_next_task(tight, allocate):
    execution.run([execution.task(fill, allocate=allocate, kept_every=20)])
    assert tight.run(memory_share).popitem()[1] < 0.6
    assert execution.run([execution.constant(7)]) == [7]


@pytest.mark.parametrize("watching", [{}, {"stage": "Waiting"}, {"allow_deaths": True}])
def test_a_worker_that_stays_paused_ends_the_job_with_an_error(tight, watching):
    execution.run([execution.task(fill, allocate=from_malloc, kept_every=1)])
    time.sleep(0.5)  # Dask looks at the memory ten times a second.
    stalled = pytest.raises(BtcDaskError, match=r"stalled: .* worker tcp://127.* of its 572.20 MiB; restart")
    with reporting_to(Monitor()), stalled:
        execution.run([execution.constant(7)], **watching)


def test_a_paused_worker_may_finish_a_long_task(tight):
    def hold():
        fill(from_malloc, 1)
        time.sleep(5)
        del sys.kept
        return "finished"

    assert execution.run([execution.task(hold)]) == ["finished"]


def test_a_local_cluster_that_has_lost_its_workers_ends_the_job_with_an_error(tight):
    tight.cluster.scale(0)
    while tight.nthreads():
        time.sleep(0.05)
    with pytest.raises(BtcDaskError, match="has no worker left"):
        execution.run([execution.constant(7)])
