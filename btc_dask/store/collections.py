"""A version as Dask and pandas collections. They read through the checked readers, like all else."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from toolz import identity
lazy import dask.array
lazy import dask.array as da
lazy import dask.dataframe
lazy import dask.dataframe as dd

from btc_dask.kernels.companding import expand
from btc_dask.kernels.parts import Parts
from btc_dask.runtime import execution
from btc_dask.store.snapshot import Chunk

_NULLABLE = {pa.bool_(): pd.BooleanDtype()} | {
    pa.type_for_alias(name.lower()): pd.api.types.pandas_dtype(name)
    for name in (f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
}


def to_frame(table: pa.Table, nullable: bool = False) -> pd.DataFrame:
    """Whole numbers stay whole beside an empty cell, in lists and structs too."""
    nullable = nullable or any(column.null_count and column.type in _NULLABLE for column in table.columns)
    for at, field in enumerate(table.schema):
        if field.type == pa.time64("ns"):  # Python's times stop at microseconds, and Arrow would raise.
            table = table.set_column(at, field.name, table[at].cast(pa.time64("us"), safe=False))
    return table.to_pandas(
        types_mapper=_NULLABLE.get if nullable else None, integer_object_nulls=True, use_threads=False
    )


def feature_array(chunks: Sequence[Chunk], parts: Parts) -> dask.array.Array:
    return da.concatenate(
        [
            da.from_delayed(
                execution.task(_features, chunk=chunk, parts=parts),
                (len(chunk.span), chunk.features.columns),
                np.float32,
            )
            for chunk in chunks
        ]
    )


def item_frame(chunks: Sequence[Chunk], columns: Sequence[str]) -> dask.dataframe.DataFrame:
    """Indexed by row number."""
    tasks = [execution.task(_items, chunk=chunk, columns=columns) for chunk in chunks]
    divisions = (*(chunk.span.start for chunk in chunks), chunks[-1].span.stop - 1)
    meta = _items(chunks[0], columns).iloc[:0]
    # `from_delayed` turns any lists and decimals that it is told of into text, and the setting that stops it
    # is the whole process's. So the columns are declared one step later.
    undeclared = dd.from_delayed(tasks, meta[[]], divisions, verify_meta=False)
    return undeclared.map_partitions(identity, meta=meta)


def _features(chunk: Chunk, parts: Parts) -> NDArray[np.float32]:
    return expand(chunk.read_features(), parts)


def _items(chunk: Chunk, columns: Sequence[str]) -> pd.DataFrame:
    # Every partition must have the same types, whether or not it has an empty cell.
    frame = to_frame(chunk.read_items(columns), nullable=True)
    return frame.set_axis(pd.RangeIndex(chunk.span.start, chunk.span.stop))
