"""The top L of a batch of queries among the partitions, and how many cells they should visit for it."""

import time
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from btc_dask.kernels import topl
from btc_dask.kernels.distances import Rows, as_queries
from btc_dask.kernels.sampling import Sample
from btc_dask.kernels.topl import NO_HIT, Integers, Top
from btc_dask.pairs.partitions import Partitions
from btc_dask.pairs.quantizer import Probes
from btc_dask.runtime import execution

#: Cells to visit, tried in turn.
_EFFORTS = (32, 40, 48, 64, 80, 96, 128, 192, 256, 384, 512)
_WANTED_RECALL = 0.975
_RECALL_TASKS = 8


class Found(NamedTuple):
    """A row for each hit, query by query and best first."""

    query: Integers
    place: Integers
    distance: np.ndarray
    #: The hits' `id`, `cell` and any `product`.
    items: pa.Table
    scanning_seconds: float


def nearest(
    partitions: Partitions, rows: Rows, own: Integers, probes: Probes, top: int, home: int = 0
) -> Found:
    terms, found, seconds = partitions.quantizer.terms, Top.empty(len(rows), top), 0.0
    queries, own, seen = as_queries(rows, terms), np.array(own), []
    for table, candidates, visits in partitions.visited(probes, home):
        started = time.perf_counter()
        topl.scan(candidates, visits, queries, own, terms, found)
        seconds += time.perf_counter() - started
        seen.append(table.drop_columns("row").filter(np.isin(candidates.numbers, topl.rows_hit(found))))
    hits, items = found.sorted().hits, pa.concat_tables(seen).sort_by("number")
    query, place = np.nonzero(hits != NO_HIT)
    items = items.take(items["number"].to_numpy().searchsorted(topl.rows_of(hits[query, place])))
    return Found(query, place, topl.distances_of(hits[query, place]), items, seconds)


def choose_effort(partitions: Partitions, held_out: Sample, top: int) -> tuple[int | None, float]:
    """The cells that a query should visit (None: all), and the recall that gives.

    The sample's exact neighbours are found once. Half of it chooses, and the other half reports.
    """
    quantizer, shared = partitions.quantizer, execution.constant(partitions)
    categories = quantizer.keys.searchsorted(held_out.classes)
    groups = np.array_split(np.arange(len(categories)), min(_RECALL_TASKS, len(categories)))
    tasks = [execution.task(_true_cells, shared, sample=held_out.take(at), top=top) for at in groups]
    outcomes = execution.run(tasks, "Measuring recall")
    query = np.concatenate([at[found] for at, (found, _) in zip(groups, outcomes, strict=True)])
    needed = np.concatenate([cell for _, cell in outcomes]) * len(categories) + query
    chooses, reports = query % 2 == 0, query % 2 == min(len(categories) - 1, 1)
    for effort in _EFFORTS if chooses.any() and reports.any() else ():
        probes = quantizer.probes(held_out.rows, categories, effort)
        is_found = np.isin(needed, probes.low * len(categories) + probes.visitors)
        if is_found[chooses].mean() >= _WANTED_RECALL:
            return effort, float(is_found[reports].mean())
    return None, 1.0


def _true_cells(partitions: Partitions, sample: Sample, top: int) -> tuple[Integers, Integers]:
    probes = partitions.quantizer.probes(
        sample.rows, partitions.quantizer.keys.searchsorted(sample.classes), None
    )
    found = nearest(partitions, sample.rows, sample.owners, probes, top)
    return found.query, found.items["cell"].to_numpy()
