import os

import dask.config
import pytest
from distributed import Client, KilledWorker

from btc_dask.cli.runtime import Sizing, running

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
