"""Top-L search on Dask: scan each block for every query, and merge the blocks' hits in a tree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed
from numpy.typing import NDArray

from btc_dask.errors import OptionError
from btc_dask.kernels import topl
from btc_dask.kernels.distances import Metric, Rows, Terms, as_queries
from btc_dask.kernels.topl import NO_HIT, Integers, Top, Visits
from btc_dask.runtime import execution
from btc_dask.search.blocks import Block
from btc_dask.search.filters import Filter
from btc_dask.search.matching import members_of

_MOST_HITS = 15_000_000  # In one call. At 16 bytes each, a small worker can hold them.
_MOST_PRODUCTS = 10_000  # For one query. Keeping each product once costs the square of this.
_MERGED_BY_THE_CALLER = 16  # A last merge on a worker would only add a hop.


@dataclass(frozen=True, eq=False)
class Ranking:
    """Hits travel with their items, so that a search is one round trip."""

    #: Best first.
    top: Top
    has_products: bool
    #: The rows that were hit, ascending, and their items.
    rows: Integers
    items: pa.Table

    @property
    def is_found(self) -> NDArray[np.bool_]:
        """`(queries, L)`: false at the end where a query has fewer than L candidates."""
        return self.top.hits != NO_HIT

    @property
    def found_items(self) -> pa.Table:
        """Those of the hits, query by query."""
        return self.items.take(self.rows.searchsorted(topl.rows_of(self.top.hits[self.is_found])))


def check_size(queries: int, top: int, has_products: bool) -> None:
    if queries * top > _MOST_HITS:
        raise OptionError(
            f"{queries:,} queries with --top {top:,} is past the limit of {_MOST_HITS:,} results at once"
        )
    if has_products and top > _MOST_PRODUCTS:
        raise OptionError(f"--top {top:,} is past the limit of {_MOST_PRODUCTS:,} products for a query")


def query_batches(queries: int, blocks: int) -> list[slice]:
    """One batch, unless the blocks are few and would leave threads idle."""
    threads = execution.thread_count()
    even = threads // math.gcd(threads, blocks) if blocks < 4 * threads else 1
    batches = max(min(even, queries // 16), 1)
    size = -(-queries // batches)
    return [slice(start, start + size) for start in range(0, queries, size)]


def rank(
    blocks: Sequence[Delayed], rows: Rows, own: Integers, metric: Metric, top: int, where: Filter = ()
) -> Ranking:
    """For each aligned row, the `top` nearest members that match `where` and are not of its `own` owner."""
    terms, batches = metric.terms(), [(rows[at], own[at]) for at in query_batches(len(own), len(blocks))]
    # A few queries ride in every task, which saves a hop. Many are sent to each worker once.
    batched = [one if len(one[1]) <= 16 else execution.constant(one) for one in batches]
    scans = [
        [execution.task(_scan_block, block, batch, terms=terms, top=top, where=where) for block in blocks]
        for batch in batched
    ]
    trees = [execution.tree_reduce(_merge, leaves, _MERGED_BY_THE_CALLER, top=top) for leaves in scans]
    tasks, leaves = ([one for group in groups for one in group] for groups in (trees, scans))
    found = iter(execution.run(tasks, "Searching", watch=leaves))
    merged = [_merge(*(next(found) for _ in tree), top=top) for tree in trees]
    fields = zip(*(one.top for one in merged), strict=True)
    return _with_items(Top(*map(np.concatenate, fields)), merged) if merged[1:] else merged[0]


def _scan_block(block: Block, batch: tuple[Rows, Integers], terms: Terms, top: int, where: Filter) -> Ranking:
    members, count = members_of(block, where), len(batch[1])
    found = Top.empty(count, min(top, len(members)))
    queries, own = as_queries(batch[0], terms), np.array(batch[1])
    topl.scan(block.candidates.read_only(), Visits.everywhere(members, count), queries, own, terms, found)
    rows = topl.rows_hit(found)
    return Ranking(found, block.candidates.has_products, rows, block.items.take(rows - block.start))


def _merge(*rankings: Ranking, top: int) -> Ranking:
    return _with_items(topl.merge([one.top for one in rankings], top, rankings[0].has_products), rankings)


def _with_items(found: Top, sources: Sequence[Ranking]) -> Ranking:
    rows = topl.rows_hit(found)
    known, places = np.unique(np.concatenate([source.rows for source in sources]), return_index=True)
    items = pa.concat_tables(source.items for source in sources).take(places[known.searchsorted(rows)])
    return Ranking(found, sources[0].has_products, rows, items)
