"""Who takes part in a job, and the cells for them, from one pass over the index."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import dask.config
import numpy as np
from numpy.typing import NDArray
from toolz import partition_all

from btc_dask.errors import OptionError
from btc_dask.kernels.distances import Terms
from btc_dask.kernels.sampling import Sample, fractions, tickets
from btc_dask.kernels.topl import Integers
from btc_dask.pairs.quantizer import Quantizer, Tree
from btc_dask.runtime import execution
from btc_dask.search.blocks import Block, BlockSpec, keys_of, read_block
from btc_dask.search.filters import Filter, columns_of
from btc_dask.search.matching import Flags, matches
from btc_dask.store.snapshot import Chunk

_SAMPLES_IN_A_LEAF = 16
_MOST_LEAVES = 2**14  # Their centres travel in a task graph. Past 4 million items, cells grow instead.
_FEWEST_LEAVES = 48  # A category with fewer is searched exactly, for about the same work.
_HELD_OUT_QUERIES = 1000


def cell_rows() -> int:
    return int(dask.config.get("btc_dask.cell_rows", 256))


class Roles(NamedTuple):
    is_candidate: Flags
    is_query: Flags
    keys: Integers


#: What a caller has settled for a row. `cell` is -1 unless the job's trees have placed the row before.
CHOICE = np.dtype([("is_candidate", bool), ("is_query", bool), ("cell", np.int16)])


@dataclass(frozen=True, eq=False)
class Scope:
    """The items of a version, as candidates and as queries."""

    chunks: Sequence[Chunk]
    spec: BlockSpec
    candidates: Filter = ()
    queries: Filter = ()
    same: Sequence[str] = ()
    #: A `CHOICE` for each row, in place of the filters.
    chosen: NDArray[np.void] | None = None

    @property
    def rows(self) -> int:
        return self.chunks[-1].offset + self.chunks[-1].features.rows

    def split(self, chunks: int) -> list[Scope]:
        """One for every so many chunks."""
        scopes = [replace(self, chunks=group) for group in partition_all(chunks, self.chunks)]
        if self.chosen is None:
            return scopes
        starts = [one.chunks[0].span.start for one in scopes[1:]]
        return [
            replace(one, chosen=own) for one, own in zip(scopes, np.split(self.chosen, starts), strict=True)
        ]

    def read(self) -> tuple[Block, Roles]:
        """An item with an empty cell in any column of `same` is in no category, and takes no part."""
        columns = [*columns_of(self.candidates, self.queries), *self.same]
        block = read_block(self.chunks, BlockSpec(self.spec.parts, columns, self.spec.product_column))
        keys = keys_of(block.items, *self.same)
        if self.chosen is not None:
            return block, Roles(self.chosen["is_candidate"], self.chosen["is_query"], keys)
        is_query = is_candidate = matches(block, self.candidates) & (keys >= 0)
        if self.queries is not self.candidates:
            is_query = matches(block, self.queries) & (keys >= 0)
        return block, Roles(is_candidate, is_query, keys)


@dataclass(frozen=True, eq=False)
class Survey:
    quantizer: Quantizer
    #: About how many rows each cell will get.
    sizes: NDArray[np.float64]
    queries: int
    #: Queries to try the approximation on.
    held_out: Sample


class _Counted(NamedTuple):
    keys: Integers
    #: For each key: its items that take part, its candidates and its queries.
    counts: Integers
    training: Sample
    held_out: Sample


def survey(scope: Scope, terms: Terms, approximate: bool, trees: dict[int, Tree] | None = None) -> Survey:
    """`trees` may be those of an earlier survey."""
    leaf_rows = max(cell_rows(), scope.rows / _MOST_LEAVES)
    share = _SAMPLES_IN_A_LEAF / leaf_rows if approximate else 0
    leaves = [execution.task(_count, scope=one, share=share) for one in scope.split(1)]
    tree = execution.tree_reduce(_merge, leaves)
    keys, counts, training, held_out = execution.run(tree, "Surveying", watch=leaves)[0]
    for flags, count in (("--where", counts[:, 1].sum()), ("--for", counts[:, 2].sum())):
        if not count:
            raise OptionError(
                f"no item matches {flags}{' and has a value for each --same' * bool(scope.same)}; "
                "text is compared exactly, letter case included"
            )
    wanted, categories = counts[:, 1] // leaf_rows, keys.searchsorted(training.classes)
    large = np.flatnonzero(wanted >= _FEWEST_LEAVES).tolist() if approximate else []
    if trees is None:
        trees = {
            one: Tree.trained(training.rows[categories == one], int(wanted[one]), terms) for one in large
        }
    quantizer = Quantizer.of(terms, keys, trees)
    sizes = np.zeros(quantizer.starts[-1])
    sizes[quantizer.starts[:-1]] = counts[:, 0]
    for one in trees:
        sample, span = categories == one, slice(*quantizer.starts[one : one + 2])
        homes = quantizer.homes(training.rows[sample], categories[sample])
        found = np.bincount(homes, minlength=span.stop)[span]
        sizes[span] = found * counts[one, 0] / found.sum()
    return Survey(quantizer, sizes, int(counts[:, 2].sum()), held_out)


def _count(scope: Scope, share: float) -> _Counted:
    block, (is_candidate, is_query, keys) = scope.read()
    takes_part, candidates = is_candidate | is_query, block.candidates
    every = Sample(tickets(candidates.numbers), candidates.rows, candidates.owners, keys)
    training = every.drawn(np.flatnonzero(takes_part & (fractions(candidates.numbers) < share)))
    # The highest tickets, so that recall is not measured on rows that the trees were fitted to.
    held_out = replace(every, tickets=~every.tickets).drawn(
        np.flatnonzero(is_query & (share > 0)), _HELD_OUT_QUERIES
    )
    counts = np.column_stack([takes_part, is_candidate, is_query])
    return _Counted(*_summed(keys[takes_part], counts[takes_part]), training, held_out)


def _summed(keys: Integers, counts: NDArray[np.integer] | Flags) -> tuple[Integers, Integers]:
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct, np.column_stack([np.bincount(places, column) for column in counts.T]).astype(np.int64)


def _merge(*parts: _Counted) -> _Counted:
    keys, counts, training, held_out = zip(*parts, strict=True)
    summed = _summed(np.concatenate(keys), np.concatenate(counts))
    return _Counted(*summed, Sample.merged(training), Sample.merged(held_out, _HELD_OUT_QUERIES))
