"""Which photos are worth comparing by their pixels: those whose rows are near, or much nearer than the rest."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from btc_dask.kernels.distances import Terms
from btc_dask.kernels.topl import Integers
from btc_dask.pairs.nearest import nearest
from btc_dask.pairs.partitions import Partitions, QueryBatch, partition_rows, rows_in
from btc_dask.pairs.quantizer import Tree
from btc_dask.pairs.scratch import Scratch
from btc_dask.pairs.survey import Scope, survey
from btc_dask.runtime import execution

#: A photo stands out if it is nearer than some share of the distance to the one at this rank.
REFERENCE_RANK = 8
#: By the number of queries, that share. A copy that has lost its highlights hardly stands out, and a small job
#: has the time to look for it.
_SIZES, _SHARES = (5e3, 1e4, 3e4, 1e5, 1e6), (1.01, 0.95, 0.85, 0.76, 0.7)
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
    numbers, probes = queries["number"].to_numpy(), partitions.probes(queries, _CELLS_VISITED)
    found = nearest(partitions, rows_in(queries), numbers, probes, reach.top, batch.partition)
    references, is_reference = np.full(len(numbers), 1e30), found.place == REFERENCE_RANK - 1
    references[found.query[is_reference]] = found.distance[is_reference]
    stands_out = (found.place < REFERENCE_RANK) & (found.distance < reach.share * references[found.query])
    pairs = np.column_stack([numbers[found.query], found.items["number"].to_numpy()])
    return pairs[stands_out | (found.distance <= reach.near)], numbers, queries["cell"].to_numpy()
