"""Every wait for a cluster goes through here, so that none is endless. Dask's own have no limit."""

import asyncio
import contextlib
import queue
from collections.abc import Awaitable, Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future
from typing import Any

import dask.config
from dask.utils import format_bytes
lazy from distributed import Client, LocalCluster

from btc_dask.errors import BtcDaskError

# How many looks in a row must find a cluster stalled. One that only idles may be waiting for a machine.
_LOOKS_AT_A_STUCK_CLUSTER, _LOOKS_AT_AN_IDLE_CLUSTER = 6, 60


def stall_seconds() -> float:
    """The unit of all patience with what neither answers nor fails."""
    return float(dask.config.get("btc_dask.stall_seconds", 30))


def awaited[T](client: Client, work: Awaitable[T], nudge: Callable[[], object] | None = None) -> T:
    (result,) = as_finished(client, [work], nudge)
    return result


def as_finished[T](
    client: Client, works: Iterable[Awaitable[T]], nudge: Callable[[], object] | None = None
) -> Generator[T]:
    """The results of the client's asynchronous calls, as they come. `nudge` is called while none does."""
    finished, pause = queue.SimpleQueue[Future[T]](), stall_seconds() / 3
    stalled, heartbeats = 0, dict[str, float]()
    pending = {_started(client, work) for work in works}
    for one in pending:
        one.add_done_callback(finished.put)
    try:
        while pending:
            try:
                one = finished.get(timeout=pause)
            except queue.Empty:
                workers = _workers(client, pause)
                problem, looks = _stall(client, workers, heartbeats, pause)
                if (stalled := stalled + 1 if problem else 0) >= looks:
                    raise BtcDaskError(f"the job has stalled: {problem}") from None
                heartbeats = {address: worker["last_seen"] for address, worker in (workers or {}).items()}
                if nudge and workers:
                    nudge()
            else:
                pending.remove(one)
                stalled = 0
                yield one.result()
    except CancelledError as error:
        raise BtcDaskError(f"the Dask cluster dropped the job, or went away: {error}") from None
    finally:
        for one in pending:
            one.cancel()


def _started[T](client: Client, work: Awaitable[T]) -> Future[T]:
    async def result() -> T:
        return await work

    return asyncio.run_coroutine_threadsafe(result(), client.loop.asyncio_loop)  # type: ignore[union-attr]


def _workers(client: Client, seconds: float) -> dict[str, Any] | None:
    with contextlib.suppress(AttributeError, OSError, CancelledError):  # A closed client has no scheduler.
        asking = asyncio.wait_for(client.scheduler.identity(n_workers=-1), seconds)  # type: ignore[union-attr]
        return _started(client, asking).result(2 * seconds)["workers"]
    return None


def _stall(
    client: Client, workers: dict[str, Any] | None, heartbeats: dict[str, float], seconds: float
) -> tuple[str, int]:
    """Why nothing runs, if nothing does, and after how many looks that is final."""
    if workers is None:  # Such a look takes twice as long.
        return "the Dask scheduler does not answer", _LOOKS_AT_AN_IDLE_CLUSTER // 2
    if isinstance(client.cluster, LocalCluster) and not client.cluster.workers:
        problem = "the LocalCluster has no worker left; start one with more memory for each"
        return problem, _LOOKS_AT_A_STUCK_CLUSTER
    # A frozen worker seems busy for ever, but its heartbeat stands still.
    beating = (
        worker for address, worker in workers.items() if worker["last_seen"] != heartbeats.get(address)
    )
    if any(worker["metrics"]["task_counts"].get("executing") for worker in beating):
        return "", 1
    for address, worker in workers.items():
        if worker["status"] == "paused" and not worker["metrics"]["task_counts"].get("executing"):
            used, limit = map(format_bytes, (worker["metrics"]["memory"], worker["memory_limit"]))
            return (
                f"Dask has paused the worker {address}, which holds {used} of its {limit}; "
                "restart the workers with more memory each (with --workers, use fewer or raise --memory)"
            ), _LOOKS_AT_A_STUCK_CLUSTER
    idle = (
        f"none of the {len(workers)} worker(s) has run a task" if workers else "the cluster has had no worker"
    )
    return f"{idle} for {seconds * _LOOKS_AT_AN_IDLE_CLUSTER:.0f} s", _LOOKS_AT_AN_IDLE_CLUSTER
