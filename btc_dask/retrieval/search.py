"""A search, from its queries to the table of results."""

import numpy as np
import pandas as pd
import pyarrow as pa

from btc_dask.features.distances import Metric
from btc_dask.monitor import Monitor
from btc_dask.retrieval import topl
from btc_dask.retrieval.blocks import Blocks
from btc_dask.retrieval.queries import Asked
from btc_dask.retrieval.ranking import check_size, rank, without_own_rows
from btc_dask.store.collections import to_frame


def search(blocks: Blocks, asked: Asked, metric: Metric, top: int, monitor: Monitor) -> pd.DataFrame:
    check_size(len(asked.names), top)
    ranking = rank(blocks.tasks, asked.rows, metric, top + 1, monitor)
    shown = without_own_rows(ranking, asked.row_numbers, top)
    items = ranking.items.take(ranking.positions()[shown])
    columns = {
        "query": pa.array(asked.names).take(np.nonzero(shown)[0]),
        "rank": shown.cumsum(axis=1)[shown],
        "id": items["id"],
        "distance": topl.distances_of(ranking.hits[shown]).astype(np.float64),
    }
    return to_frame(pa.table(columns | {name: items[name] for name in items.column_names}))
