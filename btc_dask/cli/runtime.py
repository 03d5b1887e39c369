"""Where a command runs, and what it shows meanwhile."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import dask.config
from dask.system import CPU_COUNT

from btc_dask.errors import BtcDaskError, OptionError
from btc_dask.monitor import Monitor

_LOG_EVERY = 10  # Seconds between progress lines where there is no terminal.
_WAIT_FOR_WORKERS = 120
# A cluster takes seconds to start. It repays that by sharing no interpreter lock among many cores,
# and on long jobs by outliving an image that kills its worker.
_SECONDS_THAT_REPAY_A_CLUSTER = 30 * CPU_COUNT if CPU_COUNT > 4 else 300 * CPU_COUNT


class Runtime(Monitor):
    def __init__(self, stack: ExitStack, may_start_cluster: bool) -> None:
        self._stack, self._may_start_cluster = stack, may_start_cluster

    def expect(self, cpu_seconds: float) -> None:
        if self._may_start_cluster and cpu_seconds > _SECONDS_THAT_REPAY_A_CLUSTER:
            self.start_cluster(CPU_COUNT)

    def announce(self, estimate: str) -> None:
        print(estimate, file=sys.stderr)

    def start_cluster(self, workers: int) -> None:
        from distributed import Client, LocalCluster

        self._may_start_cluster = False
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            # With no address, or None, the scheduler would serve HTTP on every interface.
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            env={"PYTHONWARNINGS": "ignore"},
        )
        self._stack.enter_context(Client(self._stack.enter_context(cluster)))

    def connect(self, address: str, workers: int | None) -> None:
        from distributed import Client

        try:
            client = self._stack.enter_context(Client(address))
        except ValueError as error:
            raise OptionError(f'--scheduler "{address}" is no address: {error}') from None
        except OSError:
            raise BtcDaskError(f"no Dask scheduler answers at {address}") from None
        try:
            client.wait_for_workers(workers or 1, timeout=_WAIT_FOR_WORKERS)
        except TimeoutError:
            found = f"{len(client.nthreads())} of {workers or 1} workers"
            raise BtcDaskError(
                f"the scheduler at {address} has {found} after {_WAIT_FOR_WORKERS} s"
            ) from None

    @contextmanager
    def stage(self, name: str, total: int | None) -> Iterator[Callable[[int], None]]:
        if not name:
            yield lambda amount: None
            return
        with (_bar if sys.stderr.isatty() else _log_lines)(name, total if total != 1 else None) as advance:
            yield advance


@contextmanager
def _bar(name: str, total: int | None) -> Iterator[Callable[[int], None]]:
    from rich import progress
    from rich.console import Console

    counts = (progress.MofNCompleteColumn(), progress.TimeRemainingColumn()) if total else ()
    columns = (progress.TextColumn(name), progress.BarColumn(), progress.TimeElapsedColumn(), *counts)
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(name, total=total)
        yield lambda amount: bar.advance(task, amount)


@contextmanager
def _log_lines(name: str, total: int | None) -> Iterator[Callable[[int], None]]:
    done, logged = 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, logged
        done += amount
        if time.monotonic() - logged >= _LOG_EVERY:
            logged = time.monotonic()
            print(f"{name}: {done:,}" + (f" of {total:,}" if total else ""), file=sys.stderr)

    yield advance


@contextmanager
def running(scheduler: str | None, workers: int | None) -> Iterator[Monitor]:
    """A named scheduler, else a local cluster of a named size, else whatever the job turns out to need."""
    address = (
        scheduler or os.environ.get("DASK_SCHEDULER_ADDRESS") or dask.config.get("scheduler-address", None)
    )
    with ExitStack() as stack:
        runtime = Runtime(stack, may_start_cluster=not address and workers is None)
        if address:
            runtime.connect(address, workers)
        elif workers:
            runtime.start_cluster(workers)
        yield runtime
