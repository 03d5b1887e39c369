"""Rows in batches that are bounded by their bytes too: a description may be a whole web page."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

BATCH_ROWS, BATCH_BYTES = 32_768, 2**24


def batched[T](
    things: Iterable[T], bytes_of: Callable[[T], int], rows_of: Callable[[T], int] = lambda _: 1
) -> Iterator[list[T]]:
    """The last batch comes only once `things` has ended."""
    batch, rows, size = list[T](), 0, 0
    for thing in things:
        if rows >= BATCH_ROWS or size >= BATCH_BYTES:
            yield batch
            batch, rows, size = [], 0, 0
        batch.append(thing)
        rows, size = rows + rows_of(thing), size + bytes_of(thing)
    if batch:
        yield batch


def gathered(tables: Iterable[pa.Table]) -> Iterator[list[pa.Table]]:
    """Many small tables as a few batches."""
    return batched(filter(len, tables), lambda table: table.nbytes, len)


def row_bytes(table: pa.Table) -> NDArray[np.float64]:
    """A list or a struct is taken to be of its column's mean size."""
    sizes = np.zeros(len(table))
    for column in table.columns:
        if column.type in (pa.string(), pa.large_string()):
            sizes += pc.binary_length(column).fill_null(0).to_numpy() + 4
        else:
            sizes += column.nbytes / max(len(table), 1)
    return sizes


def spans(shares: NDArray[np.float64], start: float = 0) -> list[slice]:
    """Stretches of rows whose shares add up to about 1 each. The first is shorter by `start`."""
    numbers = np.floor(start + np.cumsum(shares) - shares / 2)
    edges = [*np.flatnonzero(np.diff(numbers, prepend=-1)).tolist(), len(shares)]
    return [slice(*pair) for pair in pairwise(edges)]
