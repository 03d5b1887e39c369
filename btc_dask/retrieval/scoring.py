"""A swarm's weights, scored on each query's contenders."""

import numpy as np
from numpy.typing import NDArray

from btc_dask.features.distances import finished, sum_limit
from btc_dask.jit import kernel
from btc_dask.lanes import LANES, as_bits, lanes_left, load, lowest_lane, repeat, store
from btc_dask.retrieval.contenders import Contenders
from btc_dask.retrieval.topl import NO_HIT, NO_OWNER, Integers, Top, hit, offer, row_of


def relevant_ranked(found: Contenders, weights: NDArray[np.float32], kind: int, top: int) -> Integers:
    """For each row of `weights`, the relevant results in all the queries' top L together."""
    most = int(np.diff(found.ends, prepend=0).max())
    return _relevant_ranked(found, weights, kind, Top.empty(1, min(top, most)), most + LANES)


@kernel
def _relevant_ranked(
    found: Contenders, weights: NDArray[np.float32], kind: int, best: Top, room: int
) -> Integers:
    ends, (sums, is_relevant, owners), has_products = found
    relevant, parts = np.zeros(len(weights), np.int64), sums.shape[1]
    by_part, weighted = np.zeros((parts, room), np.float32), np.empty(room, np.float32)
    for query in range(len(ends)):
        start = ends[query - 1] if query else 0
        count, best.hits[0, 0] = ends[query] - start, NO_HIT
        for row in range(count):
            for part in range(parts):
                by_part[part, row] = sums[start + row, part]
        for particle in range(len(weights)):
            for first in range(0, count, LANES):
                some = repeat(np.float32(0))
                for part in range(parts):
                    some += load(by_part, part * room + first) * weights[particle, part]
                store(weighted, first, some)
            # The last particle's winners bound this one's, and closely, once the swarm gathers.
            worst = np.float32(np.inf if best.hits[0, 0] == NO_HIT else 0)
            for place in range(best.hits.shape[1]):
                if worst < np.inf:
                    worst = max(worst, weighted[row_of(best.hits[0, place])])
                best.hits[0, place], best.owners[0, place] = NO_HIT, NO_OWNER
            limit = sum_limit(finished(worst, kind), kind)
            for first in range(0, count, LANES):
                within = as_bits(limit >= load(weighted, first)) & lanes_left(first, count)
                while within:
                    row, within = first + lowest_lane(within), within & within - 1
                    offer(best, 0, hit(finished(weighted[row], kind), row), owners[start + row], has_products)
            for ranked in best.hits[0]:
                relevant[particle] += ranked != NO_HIT and is_relevant[start + row_of(ranked)]
    return relevant
