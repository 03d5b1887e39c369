"""Every item's top L: the "similar products" of a whole catalogue."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pyarrow as pa
from toolz import partition_all

from btc_dask import execution
from btc_dask.features.distances import Metric
from btc_dask.monitor import Monitor
from btc_dask.pairs.nearest import Found, choose_effort, nearest
from btc_dask.pairs.scratch import Scratch, dump, load, scratch_for
from btc_dask.pairs.shelves import Batch, Shelves, rows_in, shelve
from btc_dask.pairs.survey import Scope, cell_rows, survey
from btc_dask.results import Result
from btc_dask.retrieval.settings import NeighborOptions
from btc_dask.storage import Location
from btc_dask.store import export

_log = logging.getLogger(__name__)

# A part is the unit of resuming, so its size must not depend on the cluster.
_PAIRS_IN_A_PART, _HITS_IN_A_PART, _FEWEST_PARTS, _SMALLEST_PART = 2**32, 2**18, 32, 256
_PARTS_AT_ONCE = 10_000  # Keeps each task graph small.


@dataclass(frozen=True)
class NeighborsReport(Result):
    out: str
    version: int
    queries: int
    rows: int
    approximate: bool
    #: The share of a sample's exact neighbours that are found; 1 if the search was exact.
    recall: float
    #: Parts that an interrupted run had finished.
    resumed: int
    seconds: float


@dataclass(frozen=True)
class _Outcome:
    scratch: Scratch
    parts: int
    queries: int
    is_approximate: bool
    recall: float
    resumed: int


def neighbors_table(
    scope: Scope, metric: Metric, options: NeighborOptions, monitor: Monitor
) -> tuple[pa.Table, float]:
    """Sorted by id and rank, and the recall."""
    with _computed(scope, metric, options, None, monitor) as outcome:
        table = pa.concat_tables(_parts(outcome.scratch, outcome.parts))
    return table.sort_by("id"), outcome.recall


def write_neighbors(
    scope: Scope, metric: Metric, options: NeighborOptions, out: Location, monitor: Monitor
) -> NeighborsReport:
    started = time.monotonic()
    with _computed(scope, metric, options, out, monitor) as outcome:
        joining = {"scratch": outcome.scratch, "parts": outcome.parts, "out": out}
        if outcome.scratch.is_shared:
            (rows,) = execution.run_each(_join, [joining], "Writing", monitor)
        else:
            rows = _join(outcome.scratch, outcome.parts, out)
    return NeighborsReport(
        out=str(out),
        version=scope.chunks[0].version,
        queries=outcome.queries,
        rows=rows,
        approximate=outcome.is_approximate,
        recall=outcome.recall,
        resumed=outcome.resumed,
        seconds=round(time.monotonic() - started, 3),
    )


@contextmanager
def _computed(
    scope: Scope, metric: Metric, options: NeighborOptions, out: Location | None, monitor: Monitor
) -> Iterator[_Outcome]:
    top, first = min(options.top, scope.rows), scope.chunks[0]
    content = (
        first.features.checksums,
        [chunk.piece.crc32 for chunk in scope.chunks],
        scope.layout,
        cell_rows(),
    )
    job = f"{content} {scope.candidates} {scope.queries} {scope.same} {metric} {top} {options.approximate}"
    with scratch_for(job, out, first.root, first.version) as scratch:
        found = survey(scope, metric.terms(), options.approximate, monitor)
        shelves = shelve(scope, found, top + 1, scratch, monitor)  # One may be the query's own.
        effort, recall = (
            choose_effort(shelves, found.trial, top, monitor) if found.cells.trees else (None, 1.0)
        )
        pairs = int(effort * found.sizes.mean() if effort else scope.rows)
        size = min(_PAIRS_IN_A_PART // pairs, _HITS_IN_A_PART // top, found.queries // _FEWEST_PARTS)
        parts, finished = shelves.batches(max(size, _SMALLEST_PART)), set(scratch.folder.names())
        left = {at: one for at, one in enumerate(parts) if scratch.file("part", at).name not in finished}
        if left:
            _announce(shelves, list(left.values()), effort, top, monitor)
        for wave in partition_all(_PARTS_AT_ONCE, left):
            shared = execution.constant(shelves)
            tasks = [
                execution.task(_part, shared, batch=left[at], number=at, effort=effort, top=top)
                for at in wave
            ]
            execution.run(
                tasks, "Finding neighbours", monitor, sizes=[left[at].stop - left[at].start for at in wave]
            )
        yield _Outcome(scratch, len(parts), found.queries, bool(effort), recall, len(parts) - len(left))


def _announce(
    shelves: Shelves, left: Sequence[Batch], effort: int | None, top: int, monitor: Monitor
) -> None:
    """From a few queries of a few parts, timed where they will run."""
    tried, shared = list(left[:: -(-len(left) // 4)]), execution.constant(shelves)
    tasks = [execution.task(_seconds_each, shared, batch=one, effort=effort, top=top) for one in tried]
    queries, threads = sum(one.stop - one.start for one in left), min(execution.thread_count(), len(left))
    seconds = queries * np.mean(execution.run(tasks)) / threads
    duration = timedelta(seconds=math.ceil(seconds))
    estimate = f"{queries:,} queries should take about {duration} (h:mm:ss) on {threads} thread(s)."
    estimate += " --approximate would be much quicker." * bool(seconds > 600 and not shelves.cells.trees)
    _log.info("%s", estimate)
    monitor.announce(estimate)


def _found(shelves: Shelves, queries: pa.Table, home: int, effort: int | None, top: int) -> Found:
    probes = shelves.probes(queries, effort)
    return nearest(shelves, rows_in(queries), queries["owner"].to_numpy(), probes, top, home)


def _seconds_each(shelves: Shelves, batch: Batch, effort: int | None, top: int) -> float:
    some = shelves.queries(batch)[: 512 if effort else 32]
    _found(shelves, some[:1], batch.shelf, effort, top)  # It may have to compile.
    return _found(shelves, some, batch.shelf, effort, top).scanning_seconds / len(some)


def _part(shelves: Shelves, batch: Batch, number: int, effort: int | None, top: int) -> None:
    queries = shelves.queries(batch)
    found = _found(shelves, queries, batch.shelf, effort, top)
    columns = {
        "id": queries["id"].take(found.query),
        "rank": found.place + 1,
        "neighbor": found.items["id"],
        "distance": found.distance.astype(np.float64),
    }
    if shelves.has_products:
        columns |= {
            "product": queries["product"].take(found.query),
            "neighbor_product": found.items["product"],
        }
    shelves.scratch.file("part", number).write(dump(pa.table(columns)))


def _parts(scratch: Scratch, count: int) -> Iterator[pa.Table]:
    return (load(scratch.file("part", number)) for number in range(count))


def _join(scratch: Scratch, parts: int, out: Location) -> int:
    return export.write_tables(_parts(scratch, parts), out)
