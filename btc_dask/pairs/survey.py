"""Who takes part in a job, and the cells for them, from one pass over the index."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import dask.config
import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array
from toolz import partition_all

from btc_dask import execution
from btc_dask.errors import OptionError
from btc_dask.features.distances import Rows, Terms
from btc_dask.monitor import Monitor
from btc_dask.pairs.cells import Cells, Tree
from btc_dask.retrieval.blocks import Block, Layout, keys_of, read_block
from btc_dask.retrieval.filters import Filter, columns_of
from btc_dask.retrieval.matching import Flags, matches
from btc_dask.retrieval.topl import Integers
from btc_dask.store.snapshot import Chunk

_SAMPLES_IN_A_LEAF = 16
_MOST_LEAVES = 2**14  # Their centres travel in a task graph. Past 4 million items, cells grow instead.
_FEWEST_LEAVES = 48  # A category with fewer is searched exactly, for about the same work.
_TRIAL_QUERIES = 1000


def cell_rows() -> int:
    return int(dask.config.get("btc_dask.cell_rows", 256))


def scattered(numbers: Integers) -> NDArray[np.float64]:
    """A fraction for each row number that looks random, and is the same in every run."""
    return (hash_array(numbers) >> np.uint64(11)) / 2**53


class Roles(NamedTuple):
    is_candidate: Flags
    is_query: Flags
    keys: Integers


@dataclass(frozen=True)
class Scope:
    """The items of a version, as candidates and as queries."""

    chunks: Sequence[Chunk]
    layout: Layout
    candidates: Filter = ()
    queries: Filter = ()
    same: Sequence[str] = ()

    @property
    def rows(self) -> int:
        return self.chunks[0].features.rows

    def calls(self, chunks: int) -> list[dict[str, "Scope"]]:
        """A call for every so many chunks."""
        return [{"scope": replace(self, chunks=group)} for group in partition_all(chunks, self.chunks)]

    def read(self) -> tuple[Block, Roles]:
        """An item with an empty cell in any column of `same` is in no category, and takes no part."""
        columns = [*columns_of(self.candidates, self.queries), *self.same]
        block = read_block(self.chunks, Layout(self.layout.parts, columns, self.layout.product_column))
        keys = keys_of(block.items, *self.same)
        is_query = is_candidate = matches(block, self.candidates) & (keys >= 0)
        if self.queries is not self.candidates:
            is_query = matches(block, self.queries) & (keys >= 0)
        return block, Roles(is_candidate, is_query, keys)


class Drawn(NamedTuple):
    """Some rows, in random order."""

    tickets: NDArray[np.float64]
    rows: Rows
    owners: Integers
    keys: Integers


@dataclass(frozen=True, eq=False)
class Survey:
    cells: Cells
    #: About how many rows each cell will get.
    sizes: NDArray[np.float64]
    queries: int
    #: Queries to try the approximation on.
    trial: Drawn


class _Counted(NamedTuple):
    keys: Integers
    #: For each key: its items that take part, its candidates and its queries.
    counts: Integers
    training: Drawn
    trial: Drawn


def survey(scope: Scope, terms: Terms, approximate: bool, monitor: Monitor) -> Survey:
    leaf_rows = max(cell_rows(), scope.rows / _MOST_LEAVES)
    share = _SAMPLES_IN_A_LEAF / leaf_rows if approximate else 0
    leaves = [execution.task(_count, **call, share=share) for call in scope.calls(1)]
    tree = execution.tree_reduce(_merge, leaves)
    keys, counts, training, trial = execution.run(tree, "Surveying", monitor, watch=leaves)[0]
    for flags, count in (("--where", counts[:, 1].sum()), ("--for", counts[:, 2].sum())):
        if not count:
            raise OptionError(
                f"no item matches {flags}{' and has a value for each --same' * bool(scope.same)}; "
                "text is compared exactly, letter case included"
            )
    wanted, categories = counts[:, 1] // leaf_rows, keys.searchsorted(training.keys)
    large = np.flatnonzero(wanted >= _FEWEST_LEAVES).tolist() if approximate else []
    trees = {one: Tree.trained(training.rows[categories == one], int(wanted[one]), terms) for one in large}
    cells = Cells.of(terms, keys, trees)
    sizes = np.zeros(cells.starts[-1])
    sizes[cells.starts[:-1]] = counts[:, 0]
    for one in large:
        sample, span = categories == one, slice(*cells.starts[one : one + 2])
        found = np.bincount(cells.homes(training.rows[sample], categories[sample]), minlength=span.stop)[span]
        sizes[span] = found * counts[one, 0] / found.sum()
    return Survey(cells, sizes, int(counts[:, 2].sum()), trial)


def _count(scope: Scope, share: float) -> _Counted:
    block, (is_candidate, is_query, keys) = scope.read()
    takes_part, tickets = is_candidate | is_query, scattered(block.candidates.numbers)
    every = Drawn(tickets, block.candidates.rows, block.candidates.owners, keys)
    # The highest tickets, so that the trial is not on rows that the trees were fitted to.
    trial = _taken(every._replace(tickets=-tickets), is_query & (share > 0), _TRIAL_QUERIES)
    counts = np.column_stack([takes_part, is_candidate, is_query])
    return _Counted(
        *_summed(keys[takes_part], counts[takes_part]), _taken(every, takes_part & (tickets < share)), trial
    )


def _summed(keys: Integers, counts: NDArray[np.integer] | Flags) -> tuple[Integers, Integers]:
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct, np.column_stack([np.bincount(places, column) for column in counts.T]).astype(np.int64)


def _taken(drawn: Drawn, eligible: Flags | slice, most: int | None = None) -> Drawn:
    places = np.arange(len(drawn.tickets))[eligible]
    places = places[drawn.tickets[places].argsort()[:most]]
    return Drawn._make(field[places] for field in drawn)


def _merge(*parts: _Counted) -> _Counted:
    keys, counts, *samples = zip(*parts, strict=True)
    training, trial = (Drawn(*map(np.concatenate, zip(*some, strict=True))) for some in samples)
    summed = _summed(np.concatenate(keys), np.concatenate(counts))
    return _Counted(*summed, _taken(training, slice(None)), _taken(trial, slice(None), _TRIAL_QUERIES))
