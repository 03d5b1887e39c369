"""Pairs of rows that are within reach of each other: only enough of them to keep their groups joined."""

import numpy as np

from btc_dask.kernels.distances import TILE_ROWS, Floats, Queries, Rows, Terms, finished, sum_limit
from btc_dask.kernels.jit import borrowing, kernel
from btc_dask.kernels.topl import Integers, Visits, sift


@borrowing
def _root(parents: Integers, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def link(
    rows: Rows, row_reaches: Floats, visits: Visits, queries: Queries, query_reaches: Floats, terms: Terms
) -> Integers:
    """`(links, 2)` queries and rows. A pair that is already joined is not measured.

    A tile that is all one group is passed over with one look, so ten thousand copies of a
    placeholder cost little more than ten thousand other photos.
    """
    members, parents = visits.members, np.arange(len(rows) + len(query_reaches))
    links, count = np.empty((len(parents), 2), np.int64), 0
    alive, sums = np.empty(TILE_ROWS, np.int32), np.empty(TILE_ROWS, np.float32)
    for run in range(len(visits.runs)):
        stop = visits.runs[run, 1]
        for first in range(visits.runs[run, 0], stop, TILE_ROWS):
            is_one_group = False
            for visit in range(visits.runs[run, 2], visits.runs[run, 3]):
                query, apart = visits.visitors[visit], 0
                ours, reach = _root(parents, len(rows) + query), query_reaches[query]
                if is_one_group and _root(parents, members[first]) == ours:
                    continue
                for member in range(first, min(first + TILE_ROWS, stop)):
                    alive[apart] = members[np.uint64(member)]
                    apart += _root(parents, alive[apart]) != ours
                limit, is_cold = sum_limit(reach, terms.is_rooted), visit == visits.runs[run, 2]
                for place in range(sift(rows, alive, sums, apart, queries, query, terms, limit, is_cold)):
                    row = alive[place]
                    if finished(sums[place], terms.is_rooted) <= min(reach, row_reaches[row]):
                        theirs, apart = _root(parents, row), apart - 1
                        if theirs != ours:
                            parents[max(ours, theirs)] = min(ours, theirs)
                            ours = min(ours, theirs)
                            links[count, 0], links[count, 1] = query, row
                            count += 1
                is_one_group |= apart == 0
    return links[:count]
