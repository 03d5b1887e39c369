"""End a wait that Dask never would: for a worker that stays paused, or for a local one that is gone."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import TYPE_CHECKING

from dask.utils import format_bytes

from btc_dask.errors import BtcDaskError

if TYPE_CHECKING:
    from distributed import Client

_SECONDS_APART, _LOOKS = 10.0, 6


@contextmanager
def stall_reported(client: "Client", cancel: Callable[[], object]) -> Iterator[None]:
    """Around a wait for the cluster, which `cancel` ends."""
    is_over, stalls = threading.Event(), list[str]()

    def watch() -> None:
        while len(stalls) < _LOOKS:
            if is_over.wait(_SECONDS_APART):
                return
            stalls[:] = [*stalls, stall] if (stall := _stall(client)) else []
        cancel()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except CancelledError:
        if len(stalls) < _LOOKS:
            raise
        raise BtcDaskError(stalls[-1]) from None
    finally:
        is_over.set()


def _stall(client: "Client") -> str | None:
    from distributed import LocalCluster

    # Any other cluster may be waiting for a machine.
    if isinstance(client.cluster, LocalCluster) and not client.cluster.workers:
        return "the job has stalled: the LocalCluster has no worker left; start one with more memory for each"
    workers = client.scheduler_info(n_workers=-1).get("workers", {})
    paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
    if not paused or any(worker["metrics"]["task_counts"].get("executing") for worker in workers.values()):
        return None
    worker = workers[paused[0]]
    used, limit = map(format_bytes, (worker["metrics"]["memory"], worker["memory_limit"]))
    return (
        f"the job has stalled: Dask has paused the worker {paused[0]}, which holds {used} of its {limit}; "
        "restart the workers with more memory each (with --workers, use fewer or raise --memory)"
    )
