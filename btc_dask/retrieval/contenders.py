"""The few rows that could reach a query's top L under any weights.

A part's distance does not depend on the weights. A row that L other owners beat on every part can
never rank, so it is dropped, and what is left (some hundreds of rows a query) is all that PSO reads.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from btc_dask.jit import borrowing, kernel
from btc_dask.lanes import LANES, as_bits, count_ones, lanes_left, load, lowest_lane, where
from btc_dask.retrieval.topl import NO_HIT, NO_OWNER, Hits, Integers, Top, hit, offer, row_of

Sums = NDArray[np.float32]


class Field(NamedTuple):
    """Rows that contend, in the order of their ids, which breaks ties."""

    #: `(rows, parts)`: each part's unweighted sum.
    sums: Sums
    is_relevant: NDArray[np.bool_]
    owners: Integers


class Contenders(NamedTuple):
    """Query q's are those of `field` from `ends[q - 1]` to `ends[q]`."""

    ends: Integers
    field: Field
    has_products: bool


def narrowed(field: Field, top: int, has_products: bool, own: int = NO_OWNER) -> Field:
    """One query's rows, less those of its `own` owner and those that `top` other owners beat."""
    order = np.sort(_short_list(field, own, Top.empty(1, top), has_products))
    kept = np.sort(_unbeaten(field, order, top, has_products))
    return Field(*(column[kept] for column in field))


def collect(queries: Sequence[Field], has_products: bool) -> Contenders:
    joined = Field(*map(np.concatenate, zip(*queries, strict=True)))
    return Contenders(np.cumsum([len(one.owners) for one in queries]), joined, has_products)


def by_query(found: Contenders) -> list[Field]:
    return list(map(Field, *(np.split(column, found.ends[:-1]) for column in found.field)))


def merge(*blocks: Contenders, top: int) -> Contenders:
    """The same queries' contenders from several blocks, in order."""
    has_products = blocks[0].has_products
    together = (collect(query, has_products).field for query in zip(*map(by_query, blocks), strict=True))
    return collect([narrowed(field, top, has_products) for field in together], has_products)


@borrowing
def _overall(sums: Sums, row: int) -> int:
    """The row as a hit, under equal weights."""
    overall = np.float32(0)
    for part in range(sums.shape[1]):
        overall += sums[row, part]
    return hit(overall, row)


@kernel
def _short_list(field: Field, own: int, best: Top, has_products: bool) -> Hits:
    """A quick first cut: the L best overall beat any row that trails them all on every part."""
    sums, _, owners = field
    for row in range(len(sums)):
        if owners[row] != own:
            offer(best, 0, _overall(sums, row), owners[row], has_products)
    corner = np.zeros(sums.shape[1], np.float32)
    for found in best.hits[0]:
        for part in range(len(corner)):
            corner[part] = max(corner[part], np.inf if found == NO_HIT else sums[row_of(found), part])
    near, count = np.empty(len(sums), np.int64), 0
    for row in range(len(sums)):
        is_near = False
        for part in range(len(corner)):
            is_near |= sums[row, part] <= corner[part]
        near[count] = _overall(sums, row)
        count += is_near & (owners[row] != own)
    return near[:count]


@kernel
def _unbeaten(field: Field, order: Hits, top: int, has_products: bool) -> NDArray[np.int32]:
    """Whatever beats a row comes before it in `order`, and beats all that it beats."""
    sums, owners = field.sums.view(np.int32), field.owners  # They order as the floats do.
    parts, room = sums.shape[1], len(order) + LANES
    kept, kept_sums = np.empty(room, np.int32), np.empty((parts, room), np.int32)
    count, winners = 0, np.empty(top, np.int64)
    for found in order:
        row, beaten = row_of(found), 0
        for first in range(0, count, LANES):
            wins_ties, beats = where(load(kept, first) < row, 1, 0), lanes_left(first, count)
            for part in range(parts):
                beats &= as_bits(load(kept_sums, part * room + first) < wins_ties + sums[row, part])
            beaten += 0 if has_products else count_ones(beats)
            while has_products and beats and beaten < top:
                owner, is_new = owners[kept[first + lowest_lane(beats)]], True
                for winner in range(beaten):
                    is_new &= winners[winner] != owner
                winners[beaten], beaten, beats = owner, beaten + is_new, beats & beats - 1
            if beaten >= top:
                break
        if beaten < top:
            for part in range(parts):
                kept_sums[part, count] = sums[row, part]
            kept[count], count = row, count + 1
    return kept[:count]
