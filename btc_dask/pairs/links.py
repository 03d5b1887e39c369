"""Pairs of rows that are within reach of each other: only enough of them to keep their groups joined."""

import numpy as np
from numpy.typing import NDArray

from btc_dask.features.distances import Queries, Rows, Terms, finished, sum_limit
from btc_dask.jit import inlined, kernel
from btc_dask.retrieval.topl import TILE_ROWS, Integers, Visits, sum_within

Reaches = NDArray[np.float32]


@inlined
def _root(parents: Integers, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def link(
    rows: Rows, row_reaches: Reaches, visits: Visits, queries: Queries, query_reaches: Reaches, terms: Terms
) -> Integers:
    """`(links, 2)` queries and rows. A pair that is already joined is not measured.

    A tile that is all one group is passed over with one look, so ten thousand copies of a
    placeholder cost little more than ten thousand other photos.
    """
    members, parents = visits.members, np.arange(len(rows) + len(query_reaches))
    links, count = np.empty((len(parents), 2), np.int64), 0
    for run in range(len(visits.runs)):
        stop = visits.runs[run, 1]
        for first in range(visits.runs[run, 0], stop, TILE_ROWS):
            is_one_group = False
            for visit in range(visits.runs[run, 2], visits.runs[run, 3]):
                query, all_joined = visits.asking[visit], True
                ours = _root(parents, len(rows) + query)
                limit = sum_limit(query_reaches[query], terms.kind)
                for member in range(first, min(first + TILE_ROWS, stop)):
                    row = members[np.uint64(member)]
                    theirs = _root(parents, row)
                    if theirs != ours:
                        weighted = sum_within(rows, row, queries, query, terms, limit)
                        reach = min(query_reaches[query], row_reaches[row])
                        if weighted > limit or finished(weighted, terms.kind) > reach:
                            all_joined = False
                            continue
                        parents[max(ours, theirs)] = min(ours, theirs)
                        ours = min(ours, theirs)
                        links[count, 0], links[count, 1] = query, row
                        count += 1
                    if is_one_group:
                        break
                is_one_group |= all_joined
    return links[:count]
