"""The top-L reduction on plain arrays: scan a block of rows, and merge what two blocks found.

A hit is one int64: the float32 distance's bits above the row number. Non-negative floats order as
their bits do, and rows are sorted by id, so sorting hits sorts by distance and breaks ties by id.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from btc_dask.features.distances import Queries, Rows, Terms, finished, part_sum
from btc_dask.jit import inlined, kernel
from btc_dask.lanes import prefetch

Hits = NDArray[np.int64]

#: Fills the places that no row has taken.
NO_HIT = np.iinfo(np.int64).max
_LOOK_AHEAD, _CACHE_LINE = 8, 64
_TILE_ROWS = 256  # Stays in the CPU's cache while every query passes over it.


def scan(
    rows: Rows, start: int, members: NDArray[np.int32], queries: Queries, terms: Terms, top: int
) -> Hits:
    """`(queries, top)` sorted hits among `rows[members]`, which are numbered from `start`."""
    heaps = np.full((len(queries.levels), min(top, len(members))), NO_HIT)
    _scan(rows, start, members, queries, terms, heaps)
    heaps.sort()
    return heaps


def merge(found: Sequence[Hits], top: int) -> Hits:
    return np.sort(np.concatenate(found, axis=1))[:, :top]


def rows_of(hits: Hits) -> NDArray[np.int64]:
    return hits & 0xFFFFFFFF


def distances_of(hits: Hits) -> NDArray[np.float32]:
    return (hits >> 32).astype(np.uint32).view(np.float32)


@inlined
def hit(distance: float, row: int) -> int:
    return np.int64(np.float32(distance).view(np.uint32)) << 32 | row  # type: ignore[return-value]


@inlined
def replace_worst(heaps: Hits, heap: int, better: int) -> None:
    """Put a hit in place of a max-heap's root."""
    size, at = heaps.shape[1], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and heaps[heap, child + 1] > heaps[heap, child]:
            child += 1
        if heaps[heap, child] <= better:
            break
        heaps[heap, at] = heaps[heap, child]
        at = child
    heaps[heap, at] = better


@kernel
def _scan(
    rows: Rows, start: int, members: NDArray[np.int32], queries: Queries, terms: Terms, heaps: Hits
) -> None:
    for first in range(0, len(members), _TILE_ROWS):
        for query in range(len(heaps)):
            for member in range(first, min(first + _TILE_ROWS, len(members))):
                row, weighted = members[member], np.float32(0)
                if query == 0:  # Leaving rows half read would otherwise throw the CPU's prefetcher.
                    ahead = members[min(member + _LOOK_AHEAD, len(members) - 1)] * rows.shape[1]
                    for line in range(0, rows.shape[1], _CACHE_LINE):
                        prefetch(rows, ahead + line)
                for part in range(len(terms.weights)):
                    weighted += terms.weights[part] * part_sum(rows, row, queries, query, terms, part)
                    found = hit(finished(weighted, terms.kind), start + row)
                    if found > heaps[query, 0]:
                        break  # No part is negative, so the rest cannot bring this row back.
                else:
                    replace_worst(heaps, query, found)
