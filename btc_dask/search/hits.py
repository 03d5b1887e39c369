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
    """The results, and the position of each one's query."""
    check_size(len(asked.names), top, bool(blocks.spec.product_column))
    ranking = rank(blocks.tasks, asked.rows, asked.own, metric, top, where)
    items, (query, place) = ranking.found_items, np.nonzero(ranking.is_found)
    if where and not len(items):
        _log.warning("no item matches the filter; text is compared exactly, letter case included")
    columns = {
        "query": pa.array(asked.names).take(query),
        "rank": place + 1,
        "id": items["id"],
        "distance": topl.distances_of(ranking.top.hits[query, place]).astype(np.float64),
    }
    return pa.table(columns | {name: items[name] for name in items.column_names}), query
