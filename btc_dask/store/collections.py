"""A version as Dask and pandas collections. They read through the checked readers, like all else."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import dask.config
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from btc_dask import execution
from btc_dask.features.companding import expand
from btc_dask.storage import Location
from btc_dask.store.pieces import concatenate, read_piece
from btc_dask.store.record import Table
from btc_dask.store.snapshot import Chunk

if TYPE_CHECKING:
    import dask.array
    import dask.dataframe

_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Whole numbers stay whole beside an empty cell."""
    has_gaps = any(column.null_count and column.type in _NULLABLE for column in table.columns)
    return table.to_pandas(types_mapper=_NULLABLE.get if has_gaps else None, use_threads=False)


def whole_frame(root: Location, table: Table, columns: Sequence[str]) -> pd.DataFrame:
    return to_frame(concatenate(read_piece(root, piece, columns) for piece in table.pieces))


def feature_array(chunks: Sequence[Chunk], companded: bool) -> "dask.array.Array":
    import dask.array as da

    return da.concatenate(
        [
            da.from_delayed(
                execution.task(_features, chunk=chunk, companded=companded),
                (len(chunk.span), chunk.features.columns),
                np.float32,
            )
            for chunk in chunks
        ]
    )


def item_frame(chunks: Sequence[Chunk], columns: Sequence[str]) -> "dask.dataframe.DataFrame":
    """Indexed by row number."""
    import dask.dataframe as dd

    tasks = [execution.task(_items, chunk=chunk, columns=columns) for chunk in chunks]
    divisions = (*(chunk.span.start for chunk in chunks), chunks[-1].span.stop - 1)
    with dask.config.set({"dataframe.convert-string": False}):  # It would turn lists and decimals into text.
        return dd.from_delayed(tasks, _items(chunks[0], columns).iloc[:0], divisions)


def _features(chunk: Chunk, companded: bool) -> NDArray[np.float32]:
    return expand(chunk.read_features(), companded)


def _items(chunk: Chunk, columns: Sequence[str]) -> pd.DataFrame:
    # Every partition must have the same types, whether or not it has an empty cell.
    frame = chunk.read_items(columns).to_pandas(types_mapper=_NULLABLE.get, use_threads=False)
    return frame.set_axis(pd.RangeIndex(chunk.span.start, chunk.span.stop))
