"""Where tasks run: on the active `distributed.Client`, else on Dask's threads."""

import asyncio
import importlib.metadata
import sys
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, nullcontext
from contextvars import ContextVar
from functools import partial
from itertools import cycle
from typing import Any

import dask
import dask.threaded
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.system import CPU_COUNT
from toolz import identity, partition_all
lazy from distributed import Client, Future, KilledWorker, Scheduler, futures_of

from btc_dask.errors import BtcDaskError
from btc_dask.runtime import monitor
from btc_dask.runtime.allocator import call_tidily
from btc_dask.runtime.stalls import as_finished, awaited

_FAN_IN = 8
_PACKAGE = "btc-dask"
_CHECKED: weakref.WeakSet[Client] = weakref.WeakSet()
_CALLER = threading.local()

#: Told roughly how many CPU seconds of work come next. A Client that it starts takes that work.
ON_DEMAND = ContextVar[Callable[[float], None]]("on_demand", default=lambda _: None)


def expect(cpu_seconds: float) -> None:
    ON_DEMAND.get()(cpu_seconds)


def active_client() -> Client | None:
    if distributed := sys.modules.get("distributed"):  # Never imported, so there is none.
        try:
            client = distributed.Client.current()
        except ValueError:
            return None
        if client not in _CHECKED:
            _check_installed(client)
            _CHECKED.add(client)
        return client
    return None


def _check_installed(client: Client) -> None:
    """Without this, Dask reports a missing package as a graph that it cannot read, and no version at all."""
    ours = importlib.metadata.version(_PACKAGE)
    found = _on_workers(client, partial(importlib.metadata.version, _PACKAGE))
    try:
        scheduler = _on_scheduler(client, partial(importlib.metadata.version, _PACKAGE))
    except importlib.metadata.PackageNotFoundError as error:
        scheduler = error
    places = {f"worker {name}": one for name, one in found.items()} | {"scheduler": scheduler}
    for place, theirs in places.items():
        if isinstance(theirs, str | importlib.metadata.PackageNotFoundError) and theirs != ours:
            has = (
                f"has {_PACKAGE} {theirs}"
                if isinstance(theirs, str)
                else f"does not have {_PACKAGE} installed"
            )
            raise BtcDaskError(f"the Dask {place} {has}; the scheduler and all workers need version {ours}")


def _on_workers(client: Client, function: Callable[[], Any]) -> dict[str, Any]:
    return awaited(client, client.run(function, on_error="return", asynchronous=True))


def _on_scheduler(client: Client, function: Callable[..., Any], *arguments: Any) -> Any:
    return awaited(client, client.run_on_scheduler(function, *arguments, asynchronous=True))


def holds_everywhere(test: Callable[[], bool]) -> bool:
    """On each worker that lives to answer."""
    client = active_client()
    return not client or False not in _on_workers(client, test).values()


def _threads_of(client: Client) -> dict[str, int]:
    return awaited(client, client.nthreads(asynchronous=True))


def thread_count() -> int:
    """How many tasks can run at once."""
    if client := active_client():
        return max(1, sum(_threads_of(client).values()))
    return int(dask.config.get("num_workers", None) or CPU_COUNT)


def process_count() -> int:
    return max(1, len(_threads_of(client))) if (client := active_client()) else 1


def _pool(threads: int) -> Any:
    """The calling thread's own, which ends with it. Dask would leave an atexit hook for each such thread."""
    pools = vars(_CALLER)
    if str(threads) not in pools:
        pools[str(threads)] = dask.threaded.ContextAwareThreadPoolExecutor(threads)
    return dask.config.get("pool", None) or pools[str(threads)]


def task(function: Callable[..., Any], /, *inputs: Any, **constants: Any) -> Delayed:
    """A call on other tasks' results. Dask neither hashes nor looks inside the constants."""
    name = getattr(function, "func", function).__name__.strip("_").replace("_", "-")
    call = dask.delayed(partial(call_tidily, function, **constants), name=name)
    return call(*inputs, dask_key_name=f"{name}-{uuid.uuid4().hex}")


def constant(value: Any) -> Delayed:
    """A value that many tasks use, sent to each worker once."""
    return task(partial(identity, value))


def tree_reduce(
    merge: Callable[..., Any], leaves: Sequence[Delayed], until: int = 1, **constants: Any
) -> list[Delayed]:
    """Merge in rounds, `merge(*a_few, **constants)`, until at most `until` results are left."""
    level = list(leaves)
    while len(level) > until:
        level = [task(merge, *some, **constants) for some in partition_all(_FAN_IN, level)]
    return level


def persist(given: Iterable[Delayed]) -> list[Delayed]:
    """Compute, and keep the results dealt evenly over the threads. A cluster recomputes any that it loses."""
    client, tasks = active_client(), list(given)
    if client is None:
        pool = _pool(thread_count())
        return list(dask.persist(*tasks, scheduler="threads", pool=pool, optimize_graph=False))

    # Left to itself, the scheduler may put two on one worker, and every later pass takes twice as long.
    seats = sorted((seat, worker) for worker, count in _threads_of(client).items() for seat in range(count))
    workers = cycle([worker for _, worker in seats] or [None])
    held = [
        client.persist(one, workers=next(workers), allow_other_workers=True, optimize_graph=False)
        for one in tasks
    ]
    # The pin is on every step that leads to a result.
    unpin = partial(_on_scheduler, client, _unpin, list({key for one in tasks for key in one.dask}))
    awaiting = (_finished(future, fetch=False) for future in futures_of(held))
    list(as_finished(client, awaiting, nudge=partial(unpin, False)))
    unpin(True)
    return held


def _unpin(keys: Sequence[str], are_placed: bool, dask_scheduler: Scheduler) -> None:
    """Once a cluster has been empty, Dask never again runs a task that names a worker, however loosely."""
    known = [dask_scheduler.tasks[key] for key in keys if key in dask_scheduler.tasks]
    stranded = [one.key for one in known if one.state == "no-worker"]
    dask_scheduler.set_restrictions(dict.fromkeys([one.key for one in known] if are_placed else stranded))
    if dask_scheduler.running:
        dask_scheduler.transitions(dict.fromkeys(stranded, "processing"), f"unpin-{uuid.uuid4().hex}")


def are_lost(persisted: Sequence[Delayed]) -> bool:
    """Whether a cluster has given up on any of these, so that it will not compute them again."""
    return any(future.status in {"cancelled", "error"} for future in futures_of(list(persisted)))


def run(
    tasks: Sequence[Delayed],
    stage: str | Callable[[int], None] = "",
    *,
    sizes: Sequence[int] | None = None,
    watch: Sequence[Delayed] | None = None,
    allow_deaths: bool = False,
    waiting: bool = False,
) -> list[Any]:
    """The tasks' results, in order.

    Progress counts the tasks in `watch` (by default all), each by its size, toward a `stage` of that name or
    one that is open. With `allow_deaths`, a task that keeps killing its worker gives None. Tasks that spend
    time `waiting` for a network get twice the threads, where this process chooses their number.
    """
    if not tasks:
        return []
    watched = tasks if watch is None else watch
    amounts = dict(zip((one.key for one in watched), sizes or [1] * len(watched), strict=True))
    watcher = monitor.current() if stage else monitor.SILENT
    with nullcontext(stage) if callable(stage) else watcher.stage(stage, sum(amounts.values())) as advance:
        client = active_client()
        if client is None:
            hooks = (None, None, None, lambda key, *_: advance(amounts.get(key, 0)), None)
            pool = _pool(thread_count() * (2 if waiting else 1))
            # `dask.compute` would import `distributed`, which is a tenth of a quick command's time.
            graph = HighLevelGraph.merge(*(one.dask for one in tasks))
            return list(
                dask.threaded.get(dict(graph), [one.key for one in tasks], callbacks=[hooks], pool=pool)
            )
        if watcher is monitor.SILENT and not allow_deaths:
            futures = client.compute(list(tasks), optimize_graph=False)
            try:
                return list(awaited(client, _gathered(client, futures)))
            finally:
                for future in futures:
                    future.release()
        wanted, results = (
            {one.key: one for one in (*tasks, *watched)},
            dict.fromkeys(one.key for one in tasks),
        )
        # No list of the futures is kept: the cluster may drop each result once it has been seen.
        awaiting = (
            _finished(future, future.key in results, allow_deaths)
            for future in client.compute(list(wanted.values()), optimize_graph=False)
        )
        with closing(as_finished(client, awaiting)) as finished:
            for key, result in finished:
                results[key] = result
                advance(amounts.get(key, 0))
        return [results[one.key] for one in tasks]


async def _gathered(client: Client, futures: Any) -> Any:
    return await asyncio.shield(client.gather(futures))  # If cancelled, it would log a traceback later.


async def _finished(future: Future[Any], fetch: bool, allow_deaths: bool = False) -> tuple[Any, Any]:
    try:
        is_needed = fetch or await future.exception() or future.status != "finished"
        return future.key, await future.result() if is_needed else None
    except KilledWorker:
        if not allow_deaths:
            raise
        return future.key, None


def run_each[T](
    function: Callable[..., T], stage: str, /, *iterables: Iterable[Any], **constants: Any
) -> list[T]:
    """`map`, in parallel, with the same `constants` for every call."""
    calls = zip(*iterables, strict=True)
    return run([task(partial(function, *call), **constants) for call in calls], stage)
