"""Which photos are worth comparing by their pixels: those whose rows are near, or nearer than the rest."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from btc_dask.kernels import topl
from btc_dask.kernels.distances import Terms, as_queries
from btc_dask.kernels.topl import NO_HIT, Integers, Top
from btc_dask.pairs.partitions import Partitions, QueryBatch, partition_rows, rows_in
from btc_dask.pairs.quantizer import Tree
from btc_dask.pairs.scratch import Scratch
from btc_dask.pairs.survey import Scope, survey
from btc_dask.runtime import execution

#: A photo stands out if it is nearer than some share of the distance to the one at this rank.
REFERENCE_RANK = 8
#: That share, by the number of queries. A copy that has lost its highlights hardly stands out, and only a
#: small job has the time to look for it.
_SIZES, _SHARES = (250, 500, 3e3, 1e4, 3e4, 1e5, 1e6), (1e3, 1.01, 1.01, 0.94, 0.86, 0.76, 0.7)
#: In a job of up to so many queries, so many prints on one template may be nearer than a copy.
_SMALL_JOB, _DEEPEST_RANK = 50_000, 32
_CELLS_VISITED = 8  # A copy is much nearer than a cell is wide, and either of a pair can find the other.
_LARGEST_BATCH, _FEWEST_BATCHES, _SMALLEST_BATCH = 2**14, 16, 256


@dataclass(frozen=True)
class Reach:
    terms: Terms
    #: Of a photo's `top` nearest, those within `near` are proposed, and those that stand out by `share`.
    top: int
    near: float
    share: float

    @classmethod
    def of(cls, terms: Terms, photos: int, usual: float, threshold: float | None) -> Self:
        """A `threshold` that the user names is the only rule."""
        top = _DEEPEST_RANK if photos <= _SMALL_JOB else REFERENCE_RANK
        if threshold is not None:
            return cls(terms, top, threshold, 0)
        return cls(terms, top, usual, float(np.interp(np.log(photos), np.log(_SIZES), _SHARES)))


class Proposals(NamedTuple):
    #: `(pairs, 2)`: a query and a candidate, each query's nearest first.
    pairs: Integers
    #: The queries, and the cells that the trees put them in.
    queries: Integers
    cells: Integers
    trees: dict[int, Tree]


def propose(scope: Scope, reach: Reach, scratch: Scratch, trees: dict[int, Tree] | None = None) -> Proposals:
    found = survey(scope, reach.terms, True, trees)
    partitions = partition_rows(scope, found, reach.top + 1, scratch)  # One may be the query itself.
    work = partitions.batches(min(max(found.queries // _FEWEST_BATCHES, _SMALLEST_BATCH), _LARGEST_BATCH))
    shared = execution.constant(partitions)
    tasks = [execution.task(_proposed, shared, batch=batch, reach=reach) for batch in work]
    outcomes = execution.run(tasks, "Finding likely copies", sizes=[one.stop - one.start for one in work])
    pairs, queries, cells = map(np.concatenate, zip(*outcomes, strict=True))
    return Proposals(pairs, queries, cells, found.quantizer.trees)


def _proposed(partitions: Partitions, batch: QueryBatch, reach: Reach) -> tuple[Integers, Integers, Integers]:
    queries = partitions.queries(batch)
    numbers, probes = np.array(queries["number"]), partitions.probes(queries, _CELLS_VISITED)
    top, asked = Top.empty(len(numbers), reach.top), as_queries(rows_in(queries), reach.terms)
    for _, candidates, visits in partitions.visited(probes, batch.partition):
        topl.scan(candidates, visits, asked, numbers, reach.terms, top)
    hits = top.sorted().hits
    distances = np.where(hits == NO_HIT, 1e30, topl.distances_of(hits))
    limits = (reach.share * distances[:, REFERENCE_RANK - 1, None]).clip(reach.near)
    query, place = np.nonzero((distances <= limits) & (hits != NO_HIT))
    pairs = np.column_stack([numbers[query], topl.rows_of(hits[query, place])])
    return pairs, numbers, queries["cell"].to_numpy()
