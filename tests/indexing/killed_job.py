"""Run as `killed_job SOURCE INDEX MOMENT`: an indexing job that kills itself outright at that moment."""

import contextlib
import os
import signal
import sys

import dask

import btc_dask
from btc_dask.storage.location import Location
from tests.samples import SMALL

source, index, moment = sys.argv[1:]


def reach(name):
    if name == moment:
        os.kill(os.getpid(), signal.SIGKILL)


class Fatal(btc_dask.Monitor):
    @contextlib.contextmanager
    def stage(self, name, total):
        done = []

        def advance(amount):
            done.append(amount)
            if 2 * sum(done) >= (total or 6):
                reach(name)

        yield advance


def create(self, data, create=Location.create):
    reach("before publishing")
    create(self, data)
    reach("after publishing")


Location.create = create
with dask.config.set({"btc_dask.chunk_rows": 7, "btc_dask.shard_bytes": 60_000}):
    btc_dask.build_index(source, index, monitor=Fatal(), retrain=True, **SMALL)
