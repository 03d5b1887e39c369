"""Where tasks run: on the active `distributed.Client`, else on Dask's threads."""

import importlib.metadata
import sys
import uuid
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any, TypeVar

import dask
import dask.threaded
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.system import CPU_COUNT
from toolz import partition_all

from btc_dask.allocator import call_tidily
from btc_dask.errors import BtcDaskError
from btc_dask.monitor import SILENT, Monitor
from btc_dask.stalls import stall_reported

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")

_FAN_IN = 8
_PACKAGE = "btc-dask"
_CHECKED: "weakref.WeakSet[Client]" = weakref.WeakSet()


def active_client() -> "Client | None":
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


def _check_installed(client: "Client") -> None:
    """Without this, Dask reports a missing package as a graph that it cannot read, and no version at all."""
    ours = importlib.metadata.version(_PACKAGE)
    found = client.run(importlib.metadata.version, _PACKAGE, on_error="return")
    try:
        scheduler = client.run_on_scheduler(importlib.metadata.version, _PACKAGE)
    except importlib.metadata.PackageNotFoundError as error:
        scheduler = error
    for place, theirs in {
        **{f"worker {name}": one for name, one in found.items()},
        "scheduler": scheduler,
    }.items():
        if isinstance(theirs, str | importlib.metadata.PackageNotFoundError) and theirs != ours:
            has = (
                f"has {_PACKAGE} {theirs}"
                if isinstance(theirs, str)
                else f"does not have {_PACKAGE} installed"
            )
            raise BtcDaskError(f"the Dask {place} {has}; the scheduler and all workers need version {ours}")


def thread_count() -> int:
    """How many tasks can run at once."""
    if client := active_client():
        return max(1, sum(client.nthreads().values()))
    return int(dask.config.get("num_workers", None) or CPU_COUNT)


def process_count() -> int:
    return max(1, len(client.nthreads())) if (client := active_client()) else 1


def task(function: Callable[..., Any], /, *inputs: Any, **constants: Any) -> Delayed:
    """A call on other tasks' results. Dask neither hashes nor looks inside the constants."""
    name = getattr(function, "func", function).__name__.strip("_").replace("_", "-")
    call = dask.delayed(partial(call_tidily, function, **constants), name=name)
    return call(*inputs, dask_key_name=f"{name}-{uuid.uuid4().hex}")


def constant(value: Any) -> Delayed:
    """A value that many tasks use, sent to each worker once."""
    return task(_given, value=value)


def _given(value: T) -> T:
    return value


def tree_reduce(
    merge: Callable[..., Any], leaves: Sequence[Delayed], until: int = 1, **constants: Any
) -> list[Delayed]:
    """Merge in rounds, `merge(*a_few, **constants)`, until at most `until` results are left."""
    level = list(leaves)
    while len(level) > until:
        level = [task(merge, *some, **constants) for some in partition_all(_FAN_IN, level)]
    return level


def persist(tasks: Iterable[Delayed]) -> list[Delayed]:
    """Keep results in memory, dealt evenly over the threads. A cluster recomputes any that it loses."""
    client = active_client()
    if client is None:
        return list(dask.persist(*tasks, scheduler="threads", optimize_graph=False))
    # Left to itself, the scheduler may put two on one worker, and every later pass takes twice as long.
    seats = sorted((seat, worker) for worker, count in client.nthreads().items() for seat in range(count))
    workers = cycle([worker for _, worker in seats] or [None])
    return [
        client.persist(one, workers=next(workers), allow_other_workers=True, optimize_graph=False)
        for one in tasks
    ]


def are_lost(persisted: Sequence[Delayed]) -> bool:
    """Whether a cluster has given up on any of these, so that it will not compute them again."""
    from distributed import futures_of

    return any(future.status in {"cancelled", "error"} for future in futures_of(list(persisted)))


def run(
    tasks: Sequence[Delayed],
    stage: str = "",
    monitor: Monitor = SILENT,
    *,
    sizes: Sequence[int] | None = None,
    watch: Sequence[Delayed] | None = None,
    allow_deaths: bool = False,
    waiting: bool = False,
) -> list[Any]:
    """The tasks' results, in order.

    Progress counts the tasks in `watch` (by default all), each by its size. With `allow_deaths`,
    a task that keeps killing its worker gives None. Tasks that spend time `waiting` for a
    network get twice the threads, where this process chooses their number.
    """
    if not tasks:
        return []
    watched = tasks if watch is None else watch
    amounts = dict(zip((one.key for one in watched), sizes or [1] * len(watched), strict=True))
    with monitor.stage(stage, sum(amounts.values())) as advance:
        client = active_client()
        if client is None:
            hooks = (None, None, None, lambda key, *_: advance(amounts.get(key, 0)), None)
            pool: dict[str, Any] = {"num_workers": thread_count() * (2 if waiting else 1)}
            # `dask.compute` would import `distributed`, which is a tenth of a quick command's time.
            graph = HighLevelGraph.merge(*(one.dask for one in tasks))
            return list(dask.threaded.get(dict(graph), [one.key for one in tasks], callbacks=[hooks], **pool))
        if monitor is SILENT and not allow_deaths:
            futures = client.compute(list(tasks), optimize_graph=False)
            with stall_reported(client, lambda: client.cancel(futures)):
                return list(client.gather(futures))
        return _run_watched(
            client, tasks, watch or (), lambda key: advance(amounts.get(key, 0)), allow_deaths
        )


def _run_watched(
    client: "Client",
    tasks: Sequence[Delayed],
    watch: Sequence[Delayed],
    finished: Callable[[Any], None],
    allow_deaths: bool,
) -> list[Any]:
    from distributed import KilledWorker, as_completed

    wanted = {one.key: one for one in (*tasks, *watch)}
    results = dict.fromkeys(one.key for one in tasks)
    # No list of the futures is kept: the cluster may drop each result once it has been seen.
    pending = as_completed(client.compute(list(wanted.values()), optimize_graph=False))

    def cancel() -> None:
        client.cancel(list(pending.futures))

    try:
        with stall_reported(client, cancel):
            for future in pending:
                try:
                    if future.key in results or future.status != "finished":
                        results[future.key] = future.result()
                except KilledWorker:
                    if not allow_deaths:
                        raise
                finished(future.key)
    finally:
        cancel()
    return [results[one.key] for one in tasks]


def run_each(
    function: Callable[..., T],
    calls: Iterable[dict[str, Any]],
    stage: str,
    monitor: Monitor,
    **constants: Any,
) -> list[T]:
    """`function(**call, **constants)` for each call, in parallel."""
    return run([task(function, **call, **constants) for call in calls], stage, monitor)
