"""The few rows that could reach a query's top L under any weights, and precision scored on those.

A part's distance does not depend on the weights. A row that L other owners beat on every part can
never rank, so it is dropped, and what is left (some hundreds of rows a query) is all that PSO reads.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from btc_dask.features.distances import Queries, Rows, Terms, finished, part_sum, sum_limit
from btc_dask.jit import borrowing, kernel
from btc_dask.lanes import LANES, as_bits, count_ones, load, repeat, store, where
from btc_dask.retrieval.topl import NO_HIT, NO_OWNER, TILE_ROWS, Hits, Integers, Members, Top, hit, offer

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


@kernel
def part_sums(rows: Rows, members: Members, queries: Queries, terms: Terms) -> Sums:
    """`(queries, members, parts)`."""
    sums = np.empty((len(queries.levels), len(members), len(terms.weights)), np.float32)
    for first in range(0, len(members), TILE_ROWS):
        for query in range(len(sums)):
            for part in range(len(terms.weights)):
                for at in range(first, min(first + TILE_ROWS, len(members))):
                    sums[query, at, part] = part_sum(rows, members[at], queries, query, terms, part)
    return sums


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
            corner[part] = max(corner[part], np.inf if found == NO_HIT else sums[found & 0xFFFFFFFF, part])
    near, count = np.empty(len(sums), np.int64), 0
    for row in range(len(sums)):
        is_near = False
        for part in range(len(corner)):
            is_near |= sums[row, part] <= corner[part]
        near[count] = _overall(sums, row)
        count += is_near & (owners[row] != own)
    return near[:count]


@borrowing
def _lanes_left(first: int, count: int) -> int:
    return (1 << min(count - first, LANES)) - 1


@borrowing
def _lowest(bits: int) -> int:
    return count_ones(~bits & bits - 1)


@kernel
def _unbeaten(field: Field, order: Hits, top: int, has_products: bool) -> NDArray[np.int32]:
    """Whatever beats a row comes before it in `order`, and beats all that it beats."""
    sums, owners = field.sums.view(np.int32), field.owners  # They order as the floats do.
    parts, room = sums.shape[1], len(order) + LANES
    kept, kept_sums = np.empty(room, np.int32), np.empty((parts, room), np.int32)
    count, winners = 0, np.empty(top, np.int64)
    for found in order:
        row, beaten = found & 0xFFFFFFFF, 0
        for first in range(0, count, LANES):
            wins_ties, beats = where(load(kept, first) < row, 1, 0), _lanes_left(first, count)
            for part in range(parts):
                beats &= as_bits(load(kept_sums, part * room + first) < wins_ties + sums[row, part])
            beaten += 0 if has_products else count_ones(beats)
            while has_products and beats and beaten < top:
                owner, is_new = owners[kept[first + _lowest(beats)]], True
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
                    worst = max(worst, weighted[best.hits[0, place] & 0xFFFFFFFF])
                best.hits[0, place], best.owners[0, place] = NO_HIT, NO_OWNER
            limit = sum_limit(finished(worst, kind), kind)
            for first in range(0, count, LANES):
                within = as_bits(limit >= load(weighted, first)) & _lanes_left(first, count)
                while within:
                    row, within = first + _lowest(within), within & within - 1
                    offer(best, 0, hit(finished(weighted[row], kind), row), owners[start + row], has_products)
            for ranked in best.hits[0]:
                relevant[particle] += ranked != NO_HIT and is_relevant[start + (ranked & 0xFFFFFFFF)]
    return relevant
