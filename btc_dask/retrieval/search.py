"""A search, from its queries to the table of results."""

import logging

import numpy as np
import pyarrow as pa

from btc_dask.features.distances import Metric
from btc_dask.monitor import Monitor
from btc_dask.retrieval import topl
from btc_dask.retrieval.blocks import Blocks
from btc_dask.retrieval.filters import Filter
from btc_dask.retrieval.queries import Asked
from btc_dask.retrieval.ranking import Asking, check_size, rank

_log = logging.getLogger(__name__)


def search(
    blocks: Blocks, asked: Asked, metric: Metric, top: int, where: Filter, monitor: Monitor
) -> tuple[pa.Table, topl.Integers]:
    """The results, and the position of each one's query."""
    check_size(len(asked.names), top, bool(blocks.layout.product_column))
    ranking = rank(blocks.tasks, Asking(asked.rows, asked.own), metric, top, monitor, where)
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
