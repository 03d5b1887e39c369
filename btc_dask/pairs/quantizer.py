"""The candidate stage: rows are put in cells, and a query is compared only with some cells' rows.

Each category of `--same` has its own cells: one if it is searched exactly, else the leaves of a
two-level k-means tree. Finding a query's nearest leaves then costs about the root of their number.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from btc_dask.kernels import kmeans, topl
from btc_dask.kernels.distances import Rows, Terms, as_queries
from btc_dask.kernels.topl import NO_HIT, NO_OWNER, Candidates, Integers, Top, Visits

_LLOYD_STEPS = 6
_LEAST_BRANCHES_TRIED = 6


class Probes(NamedTuple):
    """Each of the `visitors` visits the cells from its `low` up to its `high`. Sorted by `low`."""

    visitors: Integers
    low: Integers
    high: Integers

    def sorted(self) -> Self:
        order = np.argsort(self.low, kind="stable")
        return type(self)(*(field[order] for field in self))


def _nearest(rows: Rows, centres: Rows, visits: Visits, terms: Terms, count: int) -> Integers:
    """`(rows, count)`: the nearest centres that each row visits, in no order; -1 where there are fewer."""
    top, candidates = Top.empty(len(rows), count), Candidates.of(centres, np.arange(len(centres)))
    topl.scan(candidates, visits, as_queries(rows, terms), np.full(len(rows), NO_OWNER), terms, top)
    return np.where(top.hits == NO_HIT, -1, topl.rows_of(top.hits))


def _nearest_of_all(rows: Rows, centres: Rows, terms: Terms, count: int) -> Integers:
    visits = Visits.everywhere(np.arange(len(centres), dtype=np.int32), len(rows))
    return _nearest(rows, centres, visits, terms, min(count, len(centres)))


@dataclass(frozen=True, eq=False)
class Tree:
    branches: Rows
    leaves: Rows
    #: Each leaf's branch, ascending.
    parents: Integers

    @classmethod
    def trained(cls, sample: Rows, leaves: int, terms: Terms) -> Self:
        def assign(rows: Rows, centres: Rows) -> NDArray[np.int32]:
            return _nearest_of_all(rows, centres, terms, 1)[:, 0].astype(np.int32)

        k_means = partial(kmeans.cluster, assign=assign, steps=_LLOYD_STEPS)
        branches, cells = k_means(sample, round(leaves**0.5))
        groups = (sample[cells == branch] for branch in range(len(branches)))
        twigs = [k_means(rows, -(-len(rows) * leaves // len(sample)))[0] for rows in groups]
        return cls(branches, np.concatenate(twigs), np.arange(len(twigs)).repeat(list(map(len, twigs))))

    def nearest(self, rows: Rows, terms: Terms, count: int) -> Integers:
        branches = _nearest_of_all(rows, self.branches, terms, max(count // 3, _LEAST_BRANCHES_TRIED))
        tried = Probes(np.arange(len(rows)).repeat(branches.shape[1]), branches.ravel(), branches.ravel() + 1)
        visits = Visits.to_cells(np.arange(len(self.leaves), dtype=np.int32), self.parents, *tried.sorted())
        return _nearest(rows, self.leaves, visits, terms, min(count, len(self.leaves)))


@dataclass(frozen=True, eq=False)
class Quantizer:
    terms: Terms
    #: The categories' keys, ascending. Category c has the cells from `starts[c]` up to `starts[c + 1]`.
    keys: Integers
    starts: Integers
    trees: dict[int, Tree]

    @classmethod
    def of(cls, terms: Terms, keys: Integers, trees: dict[int, Tree]) -> Self:
        counts = np.ones(len(keys), np.int64)
        counts[list(trees)] = [len(tree.leaves) for tree in trees.values()]
        return cls(terms, keys, np.append(0, counts.cumsum()), trees)

    def homes(self, rows: Rows, categories: NDArray[np.intp]) -> Integers:
        """The cell that each row belongs in."""
        probes = self.probes(rows, categories, 1)
        return probes.low[probes.visitors.argsort()]

    def category_of(self, cells: Integers) -> NDArray[np.intp]:
        return self.starts.searchsorted(cells, "right") - 1

    def probes(self, rows: Rows, categories: NDArray[np.intp], count: int | None) -> Probes:
        """Each row's `count` nearest cells in its category; with None, the whole category."""
        trees = self.trees if count else {}
        whole = np.flatnonzero(~np.isin(categories, list(trees)))
        found = [(whole, self.starts[categories[whole]], self.starts[categories[whole] + 1])]
        for category in trees.keys() & set(np.unique(categories).tolist()):
            visitors = np.flatnonzero(categories == category)
            leaves = trees[category].nearest(rows[visitors], self.terms, count or 0)
            cells = self.starts[category] + leaves[leaves >= 0]
            found.append((visitors[np.nonzero(leaves >= 0)[0]], cells, cells + 1))
        return Probes(*map(np.concatenate, zip(*found, strict=True))).sorted()
