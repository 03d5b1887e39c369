"""The top L of a batch of queries among the shelves, and how many cells they should visit for it."""

import time
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from btc_dask import execution
from btc_dask.features.distances import Rows, as_queries
from btc_dask.monitor import Monitor
from btc_dask.pairs.cells import Probes
from btc_dask.pairs.shelves import Shelves
from btc_dask.pairs.survey import Drawn
from btc_dask.retrieval import topl
from btc_dask.retrieval.topl import NO_HIT, Integers, Top

#: Cells to visit, tried in turn.
_EFFORTS = (32, 40, 48, 64, 80, 96, 128, 192, 256, 384, 512)
_WANTED_RECALL = 0.975
_TRIAL_TASKS = 8


class Found(NamedTuple):
    """A row for each hit, query by query and best first."""

    query: Integers
    place: Integers
    distance: np.ndarray
    #: The hits' `id`, `cell` and any `product`.
    items: pa.Table
    scanning_seconds: float


def nearest(shelves: Shelves, rows: Rows, own: Integers, probes: Probes, top: int, home: int = 0) -> Found:
    terms, found, seconds = shelves.cells.terms, Top.empty(len(rows), top), 0.0
    queries, own, seen = as_queries(rows, terms), np.array(own), []
    for table, candidates, visits in shelves.visited(probes, home):
        started = time.perf_counter()
        topl.scan(candidates, visits, queries, own, terms, found)
        seconds += time.perf_counter() - started
        is_hit = np.isin(candidates.numbers, topl.rows_of(found.hits[found.hits != NO_HIT]))
        seen.append(table.drop_columns("row").filter(is_hit))
    hits, items = found.sorted().hits, pa.concat_tables(seen).sort_by("number")
    query, place = np.nonzero(hits != NO_HIT)
    items = items.take(items["number"].to_numpy().searchsorted(topl.rows_of(hits[query, place])))
    return Found(query, place, topl.distances_of(hits[query, place]), items, seconds)


def choose_effort(shelves: Shelves, trial: Drawn, top: int, monitor: Monitor) -> tuple[int | None, float]:
    """The cells that a query should visit (None: all), and the recall that gives.

    The trial's exact neighbours are found once. Half of it chooses, and the other half reports.
    """
    cells, shared = shelves.cells, execution.constant(shelves)
    categories = cells.keys.searchsorted(trial.keys)
    groups = np.array_split(np.arange(len(categories)), min(_TRIAL_TASKS, len(categories)))
    tasks = [
        execution.task(
            _true_cells, shared, rows=trial.rows[at], own=trial.owners[at], categories=categories[at], top=top
        )
        for at in groups
    ]
    outcomes = execution.run(tasks, "Measuring recall", monitor)
    query = np.concatenate([at[found] for at, (found, _) in zip(groups, outcomes, strict=True)])
    needed = np.concatenate([cell for _, cell in outcomes]) * len(categories) + query
    chooses, reports = query % 2 == 0, query % 2 == min(len(categories) - 1, 1)
    for effort in _EFFORTS if chooses.any() and reports.any() else ():
        probes = cells.probes(trial.rows, categories, effort)
        is_found = np.isin(needed, probes.low * len(categories) + probes.asking)
        if is_found[chooses].mean() >= _WANTED_RECALL:
            return effort, float(is_found[reports].mean())
    return None, 1.0


def _true_cells(
    shelves: Shelves, rows: Rows, own: Integers, categories: Integers, top: int
) -> tuple[Integers, Integers]:
    found = nearest(shelves, rows, own, shelves.cells.probes(rows, categories, None), top)
    return found.query, found.items["cell"].to_numpy()
