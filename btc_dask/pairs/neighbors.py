"""Every item's top L: the "similar products" of a whole catalogue."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

import numpy as np
import pyarrow as pa
from toolz import partition_all

from btc_dask.kernels.distances import Metric
from btc_dask.pairs.nearest import Found, choose_effort, nearest
from btc_dask.pairs.partitions import Partitions, QueryBatch, partition_rows, rows_in
from btc_dask.pairs.scratch import Scratch, scratch_for
from btc_dask.pairs.survey import Scope, cell_rows, survey
from btc_dask.runtime import execution, monitor
from btc_dask.runtime.results import Result
from btc_dask.search.settings import NeighborOptions
from btc_dask.storage import export
from btc_dask.storage.location import Location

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


def neighbors_table(scope: Scope, metric: Metric, options: NeighborOptions) -> tuple[pa.Table, float]:
    """Sorted by id and rank, and the recall."""
    with _computed(scope, metric, options, None) as (scratch, parts, report):
        table = pa.concat_tables(map(scratch.read_part, parts))
    return table.sort_by("id"), report.recall


def write_neighbors(scope: Scope, metric: Metric, options: NeighborOptions, out: Location) -> NeighborsReport:
    started = time.monotonic()
    with _computed(scope, metric, options, out) as (scratch, parts, report):
        write = partial(_write, scratch, parts)
        rows = execution.run_each(write, "Writing", [out])[0] if scratch.is_shared else write(out)
    return replace(report, rows=rows, seconds=round(time.monotonic() - started, 3))


@contextmanager
def _computed(
    scope: Scope, metric: Metric, options: NeighborOptions, out: Location | None
) -> Iterator[tuple[Scratch, range, NeighborsReport]]:
    """The finished parts, and all that is known before they are written."""
    top, first = min(options.top, scope.rows), scope.chunks[0]
    content = first.features.checksums, [one.piece.crc32 for one in scope.chunks], scope.spec, cell_rows()
    job = f"{content} {scope.candidates} {scope.queries} {scope.same} {metric} {top} {options.approximate}"
    with scratch_for(job, out, first.root, first.version) as scratch:
        found = survey(scope, metric.terms(), options.approximate)
        partitions = partition_rows(scope, found, top + 1, scratch)  # One may be the query's own.
        effort, recall = (
            choose_effort(partitions, found.held_out, top) if found.quantizer.trees else (None, 1.0)
        )
        pairs = int(effort * found.sizes.mean() if effort else scope.rows)
        size = min(_PAIRS_IN_A_PART // pairs, _HITS_IN_A_PART // top, found.queries // _FEWEST_PARTS)
        parts, finished = partitions.batches(max(size, _SMALLEST_PART)), set(scratch.folder.names())
        left = {at: one for at, one in enumerate(parts) if scratch.name("part", at) not in finished}
        if left:
            _announce(partitions, list(left.values()), effort, top)
        for wave in partition_all(_PARTS_AT_ONCE, left):
            shared = execution.constant(partitions)
            tasks = [
                execution.task(_part, shared, batch=left[at], number=at, effort=effort, top=top)
                for at in wave
            ]
            execution.run(tasks, "Finding neighbours", sizes=[left[at].stop - left[at].start for at in wave])
        facts = str(out), first.version, found.queries, 0, bool(effort), recall, len(parts) - len(left), 0
        yield scratch, range(len(parts)), NeighborsReport(*facts)


def _announce(partitions: Partitions, left: Sequence[QueryBatch], effort: int | None, top: int) -> None:
    """From a few queries of a few parts, timed where they will run."""
    tried, shared = list(left[:: -(-len(left) // 4)]), execution.constant(partitions)
    tasks = [execution.task(_seconds_each, shared, batch=one, effort=effort, top=top) for one in tried]
    queries, threads = sum(one.stop - one.start for one in left), min(execution.thread_count(), len(left))
    seconds = queries * np.mean(execution.run(tasks)) / threads
    duration = timedelta(seconds=math.ceil(seconds))
    estimate = f"{queries:,} queries should take about {duration} (h:mm:ss) on {threads} thread(s)."
    estimate += " --approximate would be much quicker." * bool(
        seconds > 600 and not partitions.quantizer.trees
    )
    _log.info("%s", estimate)
    monitor.current().announce(estimate)


def _found(partitions: Partitions, queries: pa.Table, home: int, effort: int | None, top: int) -> Found:
    probes = partitions.probes(queries, effort)
    return nearest(partitions, rows_in(queries), queries["owner"].to_numpy(), probes, top, home)


def _seconds_each(partitions: Partitions, batch: QueryBatch, effort: int | None, top: int) -> float:
    some = partitions.queries(batch)[: 512 if effort else 32]
    _found(partitions, some[:1], batch.partition, effort, top)  # It may have to compile.
    return _found(partitions, some, batch.partition, effort, top).scanning_seconds / len(some)


def _part(partitions: Partitions, batch: QueryBatch, number: int, effort: int | None, top: int) -> None:
    queries = partitions.queries(batch)
    found = _found(partitions, queries, batch.partition, effort, top)
    columns = {
        "id": queries["id"].take(found.query),
        "rank": found.place + 1,
        "neighbor": found.items["id"],
        "distance": found.distance.astype(np.float64),
    }
    if partitions.has_products:
        columns["product"] = queries["product"].take(found.query)
        columns["neighbor_product"] = found.items["product"]
    partitions.scratch.write_part(number, pa.table(columns))


def _write(scratch: Scratch, parts: range, out: Location) -> int:
    return export.write_tables(map(scratch.read_part, parts), out)
