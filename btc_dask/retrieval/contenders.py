"""The few rows that could reach a query's top L under any weights, and precision scored on those.

A part's distance does not depend on the weights. A row that L other owners beat on every part can
never rank, so it is dropped, and what is left (about a hundred rows a query) is all that PSO reads.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from btc_dask.features.distances import Queries, Rows, Terms, finished, part_sum
from btc_dask.jit import borrowing, kernel
from btc_dask.retrieval.topl import NO_HIT, NO_OWNER, Hits, Integers, Members, Top, hit, offer

Sums = NDArray[np.float32]


class Field(NamedTuple):
    """Rows that contend."""

    #: `(rows, parts)`: each part's unweighted sum.
    sums: Sums
    #: Twice the row number, plus one if the row is relevant. It orders rows as their ids do.
    tags: Integers
    owners: Integers


class Contenders(NamedTuple):
    """Query q's are those of `field` from `ends[q - 1]` to `ends[q]`."""

    ends: Integers
    field: Field
    has_products: bool


def narrowed(field: Field, top: int, has_products: bool) -> Field:
    """One query's rows, less those that `top` other owners beat."""
    if len(field.tags) <= top:
        return field
    near, order = _short_list(field, Top.empty(1, top), has_products)
    kept = _unbeaten(field, near[np.argsort(order)], top, has_products)
    return Field(*(column[kept] for column in field))


def collect(queries: Sequence[Field], has_products: bool) -> Contenders:
    joined = Field(*map(np.concatenate, zip(*queries, strict=True)))
    return Contenders(np.cumsum([len(one.tags) for one in queries]), joined, has_products)


def by_query(found: Contenders) -> list[Field]:
    return list(map(Field, *(np.split(column, found.ends[:-1]) for column in found.field)))


def merge(*blocks: Contenders, top: int) -> Contenders:
    """The same queries' contenders from several blocks."""
    has_products = blocks[0].has_products
    together = (collect(query, has_products).field for query in zip(*map(by_query, blocks), strict=True))
    return collect([narrowed(field, top, has_products) for field in together], has_products)


@kernel
def part_sums(rows: Rows, members: Members, queries: Queries, query: int, terms: Terms) -> Sums:
    sums = np.empty((len(members), len(terms.weights)), np.float32)
    for member in range(len(members)):
        for part in range(len(terms.weights)):
            sums[member, part] = part_sum(rows, members[member], queries, query, terms, part)
    return sums


@borrowing
def _overall(sums: Sums, row: int) -> float:
    overall = np.float32(0)
    for part in range(sums.shape[1]):
        overall += sums[row, part]
    return overall  # type: ignore[return-value]


@kernel
def _short_list(field: Field, best: Top, has_products: bool) -> tuple[Integers, Hits]:
    """A quick first cut: the L best overall beat any row that trails them all on every part."""
    sums, tags, owners = field
    for row in range(len(sums)):
        offer(best, 0, hit(_overall(sums, row), row), owners[row], has_products)
    corner = np.zeros(sums.shape[1], np.float32)
    for found in best.hits[0]:
        for part in range(len(corner)):
            corner[part] = max(corner[part], np.inf if found == NO_HIT else sums[found & 0xFFFFFFFF, part])
    near, order, count = np.empty(len(sums), np.int64), np.empty(len(sums), np.int64), 0
    for row in range(len(sums)):
        is_near = False
        for part in range(len(corner)):
            is_near |= sums[row, part] <= corner[part]
        near[count], order[count] = row, hit(_overall(sums, row), tags[row])
        count += is_near
    return near[:count], order[:count]


@kernel
def _unbeaten(field: Field, order: Integers, top: int, has_products: bool) -> Integers:
    """Whatever beats a row comes before it in `order`, and beats all that it beats."""
    sums, tags, owners = field
    kept, count, winners = np.empty_like(order), 0, np.empty(top, np.int64)
    for row in order:
        beaten = 0
        for place in range(count):
            other, always, wins_ties = kept[place], True, tags[kept[place]] < tags[row]
            for part in range(sums.shape[1]):
                theirs, ours = sums[other, part], sums[row, part]
                always &= (theirs < ours) | (wins_ties & (theirs == ours))
            for winner in range(beaten if has_products and always else 0):
                always &= winners[winner] != owners[other]
            winners[beaten] = owners[other]
            beaten += always
            if beaten == top:
                break
        if beaten < top:
            kept[count] = row
            count += 1
    return kept[:count]


def relevant_ranked(found: Contenders, weights: NDArray[np.float32], kind: int, top: int) -> Integers:
    """For each row of `weights`, the relevant results in all the queries' top L together."""
    depth = min(top, int(np.diff(found.ends, prepend=0).max()))
    return _relevant_ranked(found, weights, kind, Top.empty(1, depth))


@kernel
def _relevant_ranked(found: Contenders, weights: NDArray[np.float32], kind: int, best: Top) -> Integers:
    ends, (sums, tags, owners), has_products = found
    relevant = np.zeros(len(weights), np.int64)
    for query in range(len(ends)):
        for particle in range(len(weights)):
            for place in range(best.hits.shape[1]):
                best.hits[0, place], best.owners[0, place] = NO_HIT, NO_OWNER
            for row in range(ends[query - 1] if query else 0, ends[query]):
                weighted = np.float32(0)
                for part in range(sums.shape[1]):
                    weighted += weights[particle, part] * sums[row, part]
                offer(best, 0, hit(finished(weighted, kind), tags[row]), owners[row], has_products)
            for ranked in best.hits[0]:
                relevant[particle] += ranked & (ranked != NO_HIT)
    return relevant
