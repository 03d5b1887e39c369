"""The few rows that could reach a query's top L under any weights, and precision scored on those.

A part's distance does not depend on the weights. A row that L others beat on every part can never
rank, so it is dropped, and what is left (about a hundred rows a query) is all that PSO ever reads.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from btc_dask.features.distances import Queries, Rows, Terms, finished, part_sum
from btc_dask.jit import inlined, kernel
from btc_dask.retrieval.topl import NO_HIT, Hits, hit, replace_worst

Sums = NDArray[np.float32]


class Contenders(NamedTuple):
    """Query q's contenders are those from `ends[q - 1]` to `ends[q]`."""

    ends: NDArray[np.int64]
    #: `(contenders, parts)`: each part's unweighted sum.
    sums: Sums
    #: Twice the row number, plus one if the row is relevant. It orders rows as their ids do.
    tags: NDArray[np.int64]


def of_query(sums: Sums, tags: NDArray[np.int64], top: int) -> tuple[Sums, NDArray[np.int64]]:
    """Drop the rows that `top` others beat."""
    if len(tags) <= top:
        return sums, tags
    near, order = _short_list(sums, tags, np.full((1, top), NO_HIT))
    kept = _unbeaten(sums, tags, near[np.argsort(order)], top)
    return sums[kept], tags[kept]


def collect(queries: Sequence[tuple[Sums, NDArray[np.int64]]]) -> Contenders:
    sums, tags = zip(*queries, strict=True)
    return Contenders(np.cumsum([len(one) for one in tags]), np.concatenate(sums), np.concatenate(tags))


def by_query(found: Contenders) -> list[tuple[Sums, NDArray[np.int64]]]:
    return list(
        zip(np.split(found.sums, found.ends[:-1]), np.split(found.tags, found.ends[:-1]), strict=True)
    )


def merge(*blocks: Contenders, top: int) -> Contenders:
    """The same queries' contenders from several blocks."""
    together = (collect(query) for query in zip(*map(by_query, blocks), strict=True))
    return collect([of_query(query.sums, query.tags, top) for query in together])


@kernel
def part_sums(rows: Rows, members: NDArray[np.int32], queries: Queries, query: int, terms: Terms) -> Sums:
    sums = np.empty((len(members), len(terms.weights)), np.float32)
    for member in range(len(members)):
        for part in range(len(terms.weights)):
            sums[member, part] = part_sum(rows, members[member], queries, query, terms, part)
    return sums


@inlined
def _overall(sums: Sums, row: int) -> float:
    overall = np.float32(0)
    for part in range(sums.shape[1]):
        overall += sums[row, part]
    return overall  # type: ignore[return-value]


@kernel
def _short_list(sums: Sums, tags: NDArray[np.int64], best: Hits) -> tuple[NDArray[np.int64], Hits]:
    """A quick first cut: the L best overall beat any row that trails them all on every part."""
    for row in range(len(sums)):
        if hit(_overall(sums, row), row) < best[0, 0]:
            replace_worst(best, 0, hit(_overall(sums, row), row))
    corner = np.zeros(sums.shape[1], np.float32)
    for found in best[0]:
        for part in range(len(corner)):
            corner[part] = max(corner[part], sums[found & 0xFFFFFFFF, part])
    near, order, count = np.empty(len(sums), np.int64), np.empty(len(sums), np.int64), 0
    for row in range(len(sums)):
        is_near = False
        for part in range(len(corner)):
            is_near |= sums[row, part] <= corner[part]
        near[count], order[count] = row, hit(_overall(sums, row), tags[row])
        count += is_near
    return near[:count], order[:count]


@kernel
def _unbeaten(sums: Sums, tags: NDArray[np.int64], order: NDArray[np.int64], top: int) -> NDArray[np.int64]:
    """Whatever beats a row comes before it in `order`, and beats all that it beats."""
    kept, count = np.empty_like(order), 0
    for row in order:
        beaten = 0
        for place in range(count):
            other, always, wins_ties = kept[place], True, tags[kept[place]] < tags[row]
            for part in range(sums.shape[1]):
                theirs, ours = sums[other, part], sums[row, part]
                always &= (theirs < ours) | (wins_ties & (theirs == ours))
            beaten += always
            if beaten == top:
                break
        if beaten < top:
            kept[count] = row
            count += 1
    return kept[:count]


def relevant_ranked(
    found: Contenders, weights: NDArray[np.float32], kind: int, top: int
) -> NDArray[np.int64]:
    """For each row of `weights`, the relevant results in all the queries' top L together."""
    depth = min(top, int(np.diff(found.ends, prepend=0).min()))
    return _relevant_ranked(found, weights, kind, np.empty((1, depth), np.int64))


@kernel
def _relevant_ranked(
    found: Contenders, weights: NDArray[np.float32], kind: int, best: Hits
) -> NDArray[np.int64]:
    ends, sums, tags = found
    relevant = np.zeros(len(weights), np.int64)
    for query in range(len(ends)):
        for particle in range(len(weights)):
            for place in range(best.shape[1]):
                best[0, place] = NO_HIT
            for row in range(ends[query - 1] if query else 0, ends[query]):
                weighted = np.float32(0)
                for part in range(sums.shape[1]):
                    weighted += weights[particle, part] * sums[row, part]
                ranked = hit(finished(weighted, kind), tags[row])
                if ranked < best[0, 0]:
                    replace_worst(best, 0, ranked)
            for place in range(best.shape[1]):
                relevant[particle] += best[0, place] & 1
    return relevant
