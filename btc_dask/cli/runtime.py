"""Where a command runs."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import dask.config
from dask.system import CPU_COUNT
from dask.utils import format_bytes, parse_timedelta
lazy from distributed import Client, LocalCluster
lazy from distributed.exceptions import WorkerStartTimeoutError
lazy from distributed.system import MEMORY_LIMIT

from btc_dask.cli.progress import Progress, compiling_explained
from btc_dask.cli.waits import shield_children, try_briefly, within
from btc_dask.errors import BtcDaskError, OptionError
from btc_dask.runtime import execution
from btc_dask.runtime.monitor import Monitor
lazy from btc_dask.cli.tls import secured

_log = logging.getLogger(__name__)

_WAIT_FOR_WORKERS, _WAIT_TO_START = 120, 300  # Seconds.
# A cluster takes seconds to start. Indexing holds the interpreter lock for a tenth to a third of its time, so
# past four cores processes soon repay that. On fewer, a long job gains by outliving an image that kills it.
_SECONDS_THAT_REPAY_A_CLUSTER = 60 if CPU_COUNT > 4 else 300 * CPU_COUNT
# An idle worker that has compiled the kernels holds 600 MB, and Dask pauses one at 80% of its limit.
_SMALLEST_WORKER, _BESIDE_A_LOCAL_CLUSTER = 10**9, 768 * 2**20

# With no address, or None, Dask would serve HTTP on every interface.
QUIET: dict[str, Any] = {"dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}


@dataclass(frozen=True)
class Sizing:
    """What a machine or a pod may use."""

    processes: int
    memory: int | None

    def shared(self, reserved: int) -> tuple[int, int]:
        """The worker processes that fit beside `reserved` bytes, and each one's memory."""
        memory = self.memory or MEMORY_LIMIT
        free = max(memory - reserved, _SMALLEST_WORKER)
        if (processes := min(self.processes, free // _SMALLEST_WORKER)) < self.processes:
            _log.warning("%s has room for %d of %d workers", format_bytes(memory), processes, self.processes)
        return processes, free // processes


@contextmanager
def own_cluster(key: bytes, **options: Any) -> Iterator[Client]:
    """A client of a `LocalCluster` with these options, which admits only those who have `key`."""

    def start() -> tuple[LocalCluster, Client]:
        shield_children()
        cluster = LocalCluster(**options, **QUIET)
        return cluster, Client(cluster)

    # Else a worker is given up for good if it is restarting 15 s after an earlier death.
    with secured(key), dask.config.set({"distributed.deploy.lost-worker-timeout": "365d"}):
        try:
            cluster, client = within(_WAIT_TO_START, start)
        except TimeoutError:
            raise BtcDaskError(f"the Dask cluster did not start within {_WAIT_TO_START} s") from None
        except (OSError, RuntimeError) as error:
            raise BtcDaskError(f"the Dask cluster could not start: {first_cause(error)}") from None
        try:
            with _using(client):
                yield client
        finally:
            try_briefly(cluster.close)


@contextmanager
def _using(client: Client) -> Iterator[None]:
    try:
        with client.as_current():
            yield
    finally:
        try_briefly(client.close)


def first_cause(error: BaseException) -> BaseException:
    """Dask wraps the reason in a "failed to start" for each layer."""
    return first_cause(error.__cause__) if error.__cause__ else error


def _local_cluster(workers: int, memory: int | None) -> AbstractContextManager[Client]:
    processes, share = Sizing(workers, memory).shared(_BESIDE_A_LOCAL_CLUSTER)
    sizes = {"n_workers": processes, "threads_per_worker": 1, "memory_limit": share}
    key = secrets.token_bytes()  # Loopback is open to every user of the machine.
    return own_cluster(key, **sizes, host="127.0.0.1", scheduler_kwargs={"dashboard": False})


def _connect(address: str, workers: int, stack: ExitStack) -> None:
    import distributed.config  # noqa: F401  It gives Dask the settings' defaults.

    # Dask allows itself that long for each of three steps.
    patience = 3 * parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    try:
        client = within(patience, lambda: Client(address))
        stack.enter_context(_using(client))
        within(_WAIT_FOR_WORKERS + patience, lambda: client.wait_for_workers(workers, _WAIT_FOR_WORKERS))
    except ValueError as error:
        raise OptionError(f'--scheduler "{address}" is no address: {error}') from None
    except WorkerStartTimeoutError as error:
        found = f"{error.available_workers} of {workers} workers"
        raise BtcDaskError(f"the scheduler at {address} has {found} after {_WAIT_FOR_WORKERS} s") from None
    except OSError:
        raise BtcDaskError(f"no Dask scheduler answers at {address}") from None


@contextmanager
def running(scheduler: str | None, workers: int | None, memory: int | None = None) -> Iterator[Monitor]:
    """A named scheduler, else a local cluster of a named size, else whatever the job turns out to need."""
    address = (
        scheduler or os.environ.get("DASK_SCHEDULER_ADDRESS") or dask.config.get("scheduler-address", None)
    )

    def on_demand(cpu_seconds: float) -> None:
        if cpu_seconds > _SECONDS_THAT_REPAY_A_CLUSTER and not execution.active_client():
            stack.enter_context(_local_cluster(CPU_COUNT, memory))

    with ExitStack() as stack, compiling_explained():
        if memory is not None:
            stack.enter_context(dask.config.set({"btc_dask.memory": memory}))
        if address:
            _connect(address, workers or 1, stack)
        elif workers:
            stack.enter_context(_local_cluster(workers, memory))
        elif workers is None:
            stack.callback(execution.ON_DEMAND.reset, execution.ON_DEMAND.set(on_demand))
        yield Progress()
