"""Top-L search on Dask: scan each block for every query, and merge the blocks' hits in a tree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed
from numpy.typing import NDArray

from btc_dask import execution
from btc_dask.errors import OptionError
from btc_dask.features.distances import Metric, Rows, Terms, as_queries
from btc_dask.monitor import Monitor
from btc_dask.retrieval import topl
from btc_dask.retrieval.blocks import Block

_MOST_HITS = 30_000_000  # In one call. At 8 bytes each, a small worker can hold them.
_MERGED_BY_THE_CALLER = 16  # A last merge on a worker would only add a hop.


@dataclass(frozen=True, eq=False)
class Ranking:
    """Hits travel with their items, so that a search is one round trip."""

    #: `(queries, L)`, best first.
    hits: topl.Hits
    #: The rows that were hit, ascending, and their items.
    rows: NDArray[np.int64]
    items: pa.Table

    def positions(self) -> NDArray[np.intp]:
        """Each hit's place in `items`."""
        return np.searchsorted(self.rows, topl.rows_of(self.hits))


def check_size(queries: int, top: int) -> None:
    if queries * top > _MOST_HITS:
        raise OptionError(
            f"{queries:,} queries with --top {top:,} is past the limit of {_MOST_HITS:,} results at once"
        )


def query_batches(queries: int, blocks: int) -> list[slice]:
    """One batch, so that each block is read once, unless there are too few blocks for the threads."""
    batches = 1 if queries < 32 else min(-(-execution.thread_count() // blocks), queries // 16)
    size = -(-queries // batches)
    return [slice(start, start + size) for start in range(0, queries, size)]


def rank(blocks: Sequence[Delayed], queries: Rows, metric: Metric, top: int, monitor: Monitor) -> Ranking:
    """The `top` nearest members of the blocks for each aligned query row."""
    terms = metric.terms()
    batched = [_shipped(queries[batch]) for batch in query_batches(len(queries), len(blocks))]
    scans = [
        [execution.task(_scan_block, block, rows, terms=terms, top=top) for block in blocks]
        for rows in batched
    ]
    trees = [execution.tree_reduce(_merge, leaves, _MERGED_BY_THE_CALLER, top=top) for leaves in scans]
    tasks, leaves = ([one for group in groups for one in group] for groups in (trees, scans))
    found = iter(execution.run(tasks, "Searching", monitor, watch=leaves))
    batches = [_merge(*(next(found) for _ in tree), top=top) for tree in trees]
    return (
        _with_items(np.concatenate([batch.hits for batch in batches]), batches) if batches[1:] else batches[0]
    )


def without_own_rows(ranking: Ranking, own_rows: NDArray[np.int64], top: int) -> NDArray[np.bool_]:
    """Which hits are among the first `top` once each query's own row (-1: none) is left out."""
    others = topl.rows_of(ranking.hits) != own_rows[:, None]
    return others & (others.cumsum(axis=1) <= top)


def _shipped(queries: Rows) -> Rows | Delayed:
    """A few queries ride in every task, which saves a hop. Many are sent to each worker once."""
    return queries if len(queries) <= 16 else execution.constant(queries)


def _scan_block(block: Block, queries: Rows, terms: Terms, top: int) -> Ranking:
    hits = topl.scan(block.rows, block.start, block.members, as_queries(queries, terms), terms, top)
    rows = np.unique(topl.rows_of(hits))
    return Ranking(hits, rows, block.items.take(rows - block.start))


def _merge(*rankings: Ranking, top: int) -> Ranking:
    return _with_items(topl.merge([ranking.hits for ranking in rankings], top), rankings)


def _with_items(hits: topl.Hits, sources: Sequence[Ranking]) -> Ranking:
    rows = np.unique(topl.rows_of(hits))
    known, places = np.unique(np.concatenate([source.rows for source in sources]), return_index=True)
    items = pa.concat_tables(source.items for source in sources)
    return Ranking(hits, rows, items.take(places[np.searchsorted(known, rows)]))
