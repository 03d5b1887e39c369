"""A query's skyband: the few rows that could reach its top L under any weights. PSO scores on these.

A part's distance does not depend on the weights. A row that L other owners beat on every part can
never rank, so it is dropped, and what is left (some hundreds of rows a query) is all that PSO reads.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from btc_dask.kernels.distances import Floats, finished, sum_limit
from btc_dask.kernels.jit import borrowing, kernel
from btc_dask.kernels.lanes import (
    LANES,
    as_bits,
    count_ones,
    lanes_left,
    load,
    lowest_lane,
    repeat,
    store,
    where,
)
from btc_dask.kernels.topl import NO_HIT, NO_OWNER, Hits, Integers, Top, hit, offer, row_of


class Skyband(NamedTuple):
    """In the order of their ids, which breaks ties."""

    #: `(rows, parts)`: each part's unweighted sum.
    sums: Floats
    is_relevant: NDArray[np.bool_]
    owners: Integers


class Skybands(NamedTuple):
    """Query q's are those of `band` from `ends[q - 1]` to `ends[q]`."""

    ends: Integers
    band: Skyband
    has_products: bool


def narrowed(band: Skyband, top: int, has_products: bool, own: int = NO_OWNER) -> Skyband:
    """One query's rows, less those of its `own` owner and those that `top` other owners beat."""
    order = np.sort(_short_list(band, own, Top.empty(1, top), has_products))
    kept = np.sort(_unbeaten(band, order, top, has_products))
    return Skyband(*(column[kept] for column in band))


def collect(queries: Sequence[Skyband], has_products: bool) -> Skybands:
    joined = Skyband(*map(np.concatenate, zip(*queries, strict=True)))
    return Skybands(np.cumsum([len(one.owners) for one in queries]), joined, has_products)


def merge(*blocks: Skybands, top: int) -> Skybands:
    """The same queries' skybands from several blocks, in order."""
    has_products = blocks[0].has_products
    by_query = (
        map(Skyband, *(np.split(column, one.ends[:-1]) for column in one.band), strict=True) for one in blocks
    )
    together = (collect(query, has_products).band for query in zip(*by_query, strict=True))
    return collect([narrowed(band, top, has_products) for band in together], has_products)


@borrowing
def _overall(sums: Floats, row: int) -> int:
    """The row as a hit, under equal weights."""
    overall = np.float32(0)
    for part in range(sums.shape[1]):
        overall += sums[row, part]
    return hit(overall, row)


@kernel
def _short_list(band: Skyband, own: int, best: Top, has_products: bool) -> Hits:
    """A quick first cut: the L best overall beat any row that trails them all on every part."""
    sums, _, owners = band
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
def _unbeaten(band: Skyband, order: Hits, top: int, has_products: bool) -> NDArray[np.int32]:
    """Whatever beats a row comes before it in `order`, and beats all that it beats."""
    sums, owners = band.sums.view(np.int32), band.owners  # They order as the floats do.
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


def relevant_ranked(found: Skybands, weights: Floats, is_rooted: bool, top: int) -> Integers:
    """For each row of `weights`, the relevant results in all the queries' top L together."""
    most = int(np.diff(found.ends, prepend=0).max())
    return _relevant_ranked(found, weights, is_rooted, Top.empty(1, min(top, most)), most + LANES)


@kernel
def _relevant_ranked(found: Skybands, weights: Floats, is_rooted: bool, best: Top, room: int) -> Integers:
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
            limit = sum_limit(finished(worst, is_rooted), is_rooted)
            for first in range(0, count, LANES):
                within = as_bits(limit >= load(weighted, first)) & lanes_left(first, count)
                while within:
                    row, within = first + lowest_lane(within), within & within - 1
                    offer(
                        best,
                        0,
                        hit(finished(weighted[row], is_rooted), row),
                        owners[start + row],
                        has_products,
                    )
            for ranked in best.hits[0]:
                relevant[particle] += ranked != NO_HIT and is_relevant[start + row_of(ranked)]
    return relevant
