"""A search, from its queries to the table of results."""

import logging

import numpy as np
import pyarrow as pa

from btc_dask.kernels import topl
from btc_dask.kernels.distances import Metric
from btc_dask.search.blocks import Blocks
from btc_dask.search.filters import Filter
from btc_dask.search.queries import QuerySet
from btc_dask.search.ranking import check_size, rank

_log = logging.getLogger(__name__)


def search(
    blocks: Blocks, asked: QuerySet, metric: Metric, top: int, where: Filter
) -> tuple[pa.Table, topl.Integers]:
    """The results, and the row of `asked` that found each."""
    check_size(len(asked.names), top, bool(blocks.spec.product_column))
    ranking = rank(blocks.tasks, asked.rows, asked.own, metric, top, where)
    items, (query, place) = ranking.found_items, np.nonzero(ranking.is_found)
    hits, ranks = ranking.top.hits[query, place], place + 1
    if not all(asked.is_first):
        kept, ranks = _best_of_each(asked.numbers[query], hits, ranking.top.owners[query, place], top)
        items, query, hits = items.take(kept), query[kept], hits[kept]
    if where and not len(items):
        _log.warning("no item matches the filter; text is compared exactly, letter case included")
    columns = {
        "query": pa.array(asked.names).take(query),
        "rank": ranks,
        "id": items["id"],
        "distance": topl.distances_of(hits).astype(np.float64),
    }
    return pa.table(columns | {name: items[name] for name in items.column_names}), query


def _best_of_each(
    queries: topl.Integers, hits: topl.Hits, owners: topl.Integers, top: int
) -> tuple[topl.Integers, topl.Integers]:
    """Which hits stay, and their ranks. A product is as near as it is to any of the query's photos."""
    order = np.lexsort((hits, queries))
    kept = order[np.sort(np.unique(np.column_stack([queries, owners])[order], axis=0, return_index=True)[1])]
    ranks = np.arange(len(kept)) - queries[kept].searchsorted(queries[kept]) + 1
    return kept[ranks <= top], ranks[ranks <= top]
