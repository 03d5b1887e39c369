"""The top-L reduction on plain arrays: scan rows for each query, and merge what two scans found.

A hit is one int64: the float32 distance's bits above the row number. Non-negative floats order as
their bits do, and rows are sorted by id, so sorting hits sorts by distance and breaks ties by id.

Each row has an owner: its product, or else itself. A query leaves out its own owner, and gets any
other once, by its best row.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from btc_dask.kernels.distances import (
    TILE_ROWS,
    Queries,
    Rows,
    Terms,
    as_queries,
    finished,
    part_sum,
    sum_limit,
    term_of,
)
from btc_dask.kernels.jit import borrowing, kernel, read_only
from btc_dask.kernels.lanes import prefetch

Hits = NDArray[np.int64]
Integers = NDArray[np.int64]
Members = NDArray[np.int32]

#: Fills the places that no row has taken. As a distance it is NaN.
NO_HIT = np.iinfo(np.int64).max
NO_OWNER = -1
_ROW_BITS = 0xFFFFFFFF
_LOOK_AHEAD, _CACHE_LINE = 16, 64


class Candidates(NamedTuple):
    rows: Rows
    #: Each row's number in the index, and its owner.
    numbers: Integers
    owners: Integers
    #: Whether rows may share an owner.
    has_products: bool

    @classmethod
    def of(cls, rows: Rows, numbers: Integers, products: Integers | None = None) -> Self:
        owners = numbers if products is None else products
        return cls(rows, numbers, owners, products is not None).read_only()

    def read_only(self) -> Self:
        """As the kernels are compiled for, also after a trip between workers."""
        return type(self)(
            read_only(self.rows), read_only(self.numbers), read_only(self.owners), self.has_products
        )


class Visits(NamedTuple):
    """Which queries are compared with which rows."""

    members: Members
    visitors: Integers
    #: `(runs, 4)`: the start and stop of a stretch of `members`, and of the `visitors` that visit it.
    runs: Integers

    @classmethod
    def everywhere(cls, members: Members, queries: int) -> Self:
        return cls(read_only(members), np.arange(queries), np.array([[0, len(members), 0, queries]]))

    @classmethod
    def to_cells(
        cls, members: Members, cells: Integers, visitors: Integers, low: Integers, high: Integers
    ) -> Self:
        """Each of `visitors` visits the members whose cell is from its `low` up to its `high`.

        `cells` and `low` must ascend, and equal lows must have equal highs.
        """
        first = np.flatnonzero(np.diff(low, prepend=-1))
        stretches = cells.searchsorted(low[first]), cells.searchsorted(high[first])
        runs = np.column_stack([*stretches, first, np.append(first[1:], len(low))[: len(first)]])
        return cls(read_only(members), np.ascontiguousarray(visitors), runs)


class Top(NamedTuple):
    """`(queries, L)` hits and their owners. Each query's are a max-heap until they are `sorted`."""

    hits: Hits
    owners: Integers

    @classmethod
    def empty(cls, queries: int, top: int) -> Self:
        return cls(np.full((queries, max(top, 1)), NO_HIT), np.full((queries, max(top, 1)), NO_OWNER))

    def sorted(self) -> Self:
        order = self.hits.argsort(axis=1)
        return type(self)(*(np.take_along_axis(field, order, axis=1) for field in self))


def merge(found: Sequence[Top], top: int, has_products: bool) -> Top:
    """Sorted, from the same queries' hits among different rows."""
    every = Top(*(np.concatenate(field, axis=1) for field in zip(*found, strict=True))).sorted()
    if has_products:
        by_owner = every.owners.argsort(axis=1, kind="stable")
        query, place = np.nonzero(np.diff(np.take_along_axis(every.owners, by_owner, axis=1)) == 0)
        every.hits[query, by_owner[query, place + 1]] = NO_HIT
        every = every.sorted()
    return Top(every.hits[:, :top].copy(), every.owners[:, :top].copy())


def distances_between(rows: Rows, others: Rows, terms: Terms) -> NDArray[np.float32]:
    """Row by row."""
    each, top = np.arange(len(rows)), Top.empty(len(rows), 1)
    visits = Visits.to_cells(each.astype(np.int32), each, each, each, each + 1)
    scan(
        Candidates.of(others, each), visits, as_queries(rows, terms), np.full(len(rows), NO_OWNER), terms, top
    )
    return distances_of(top.hits[:, 0])


def rows_hit(top: Top) -> Integers:
    """Ascending."""
    return np.unique(rows_of(top.hits[top.hits != NO_HIT]))


def rows_of(hits: Hits) -> Integers:
    return hits & _ROW_BITS


def distances_of(hits: Hits) -> NDArray[np.float32]:
    return (hits >> 32).astype(np.uint32).view(np.float32)


@borrowing
def hit(distance: float, row: int) -> int:
    return np.int64(np.float32(distance).view(np.uint32)) << 32 | row  # type: ignore[return-value]


@borrowing
def row_of(found: int) -> int:
    return found & _ROW_BITS


@borrowing
def _worst_distance(top: Top, heap: int) -> float:
    return np.uint32(top.hits[heap, 0] >> 32).view(np.float32)  # type: ignore[return-value]


@borrowing
def offer(top: Top, heap: int, found: int, owner: int, has_products: bool) -> None:
    """Let a hit replace its owner's, or else the heap's worst, if it is better."""
    hits, owners = top
    if found >= hits[heap, 0]:
        return
    size, at = hits.shape[1], 0
    for place in range(size if has_products else 0):
        if owners[heap, place] == owner:
            at = place
    if found >= hits[heap, at]:
        return
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and hits[heap, child + 1] > hits[heap, child]:
            child += 1
        if hits[heap, child] <= found:
            break
        hits[heap, at], owners[heap, at] = hits[heap, child], owners[heap, child]
        at = child
    hits[heap, at], owners[heap, at] = found, owner


@borrowing
def sift(
    rows: Rows,
    alive: Members,
    sums: NDArray[np.float32],
    count: int,
    queries: Queries,
    query: int,
    terms: Terms,
    limit: float,
    is_cold: bool,
) -> int:
    """Of the first `count` rows in `alive`, keep those whose weighted sum is not past `limit`.

    No part is negative, so a row is dropped after the part that takes it past. Going part by part
    leaves no branch to mispredict, and the rest of a dropped row is never read from memory.
    """
    for place in range(count):
        sums[place] = 0
    for part in range(len(terms.weights)):
        weight, term, kept = terms.weights[part], term_of(terms, part), np.uint64(0)
        start, stop, _, _ = term
        for place in range(count):
            if is_cold:
                ahead = alive[np.uint64(min(place + _LOOK_AHEAD, count - 1))] * rows.shape[1]
                for line in range(start, stop + _CACHE_LINE - 1, _CACHE_LINE):
                    prefetch(rows, ahead + min(line, stop - 1))
            row = alive[place]
            weighted = sums[place] + weight * part_sum(rows, row, queries, query, term)
            alive[kept], sums[kept] = row, weighted
            kept += np.uint64(not weighted > limit)
        count = np.int64(kept)  # type: ignore[assignment]
    return count


@kernel
def scan(
    candidates: Candidates, visits: Visits, queries: Queries, own: Integers, terms: Terms, top: Top
) -> None:
    """Offer each query the rows that it visits, but for those of its `own` owner."""
    rows, members, owners = candidates.rows, visits.members, candidates.owners
    alive, sums = np.empty(TILE_ROWS, np.int32), np.empty(TILE_ROWS, np.float32)
    for run in range(len(visits.runs)):
        stop = visits.runs[run, 1]
        for first in range(visits.runs[run, 0], stop, TILE_ROWS):
            for visit in range(visits.runs[run, 2], visits.runs[run, 3]):
                query, count = visits.visitors[visit], min(TILE_ROWS, stop - first)
                for place in range(count):
                    alive[place] = members[np.uint64(first + place)]
                limit = sum_limit(_worst_distance(top, query), terms.is_rooted)
                is_cold = visit == visits.runs[run, 2]
                for place in range(sift(rows, alive, sums, count, queries, query, terms, limit, is_cold)):
                    row = alive[place]
                    if owners[row] != own[query]:
                        found = hit(finished(sums[place], terms.is_rooted), candidates.numbers[row])
                        offer(top, query, found, owners[row], candidates.has_products)
