"""A block: consecutive rows of an index, in the form that the kernels scan."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed
from numpy.typing import NDArray
from pandas.util import hash_array

from btc_dask.kernels.distances import aligned
from btc_dask.kernels.parts import Parts
from btc_dask.kernels.sampling import tickets
from btc_dask.kernels.topl import Candidates, Integers, Members
from btc_dask.runtime import execution
from btc_dask.storage.columns import as_text
from btc_dask.store.snapshot import Chunk

_MOST_CHUNKS_IN_A_BLOCK = 16  # About 200 MB, which a small worker can still spill and reload.


@dataclass(frozen=True)
class BlockSpec:
    """What to read into a block."""

    parts: Parts
    columns: Sequence[str]
    product_column: str | None


@dataclass(frozen=True, eq=False)
class Block:
    start: int
    candidates: Candidates
    items: pa.Table
    #: The positions of the rows that take part in a search.
    members: Members
    _dictionaries: dict[str, tuple[pa.ChunkedArray, NDArray[np.int32]]] = field(
        default_factory=dict, init=False
    )

    def dictionary(self, column: str) -> tuple[pa.ChunkedArray, NDArray[np.int32]]:
        """A column's distinct values, and each item's place among them. Kept for the next filter."""
        if column not in self._dictionaries:
            encoded = pc.dictionary_encode(self.items[column], null_encoding="encode").combine_chunks()
            self._dictionaries[column] = pa.chunked_array([encoded.dictionary]), encoded.indices.to_numpy()
        return self._dictionaries[column]

    def __sizeof__(self) -> int:
        """Dask moves tasks to their data, and spills it, by this."""
        return int(self.candidates.rows.nbytes + self.items.nbytes + 20 * len(self.items))


@dataclass(frozen=True)
class Blocks:
    """A whole index, as tasks that each give a `Block`."""

    tasks: list[Delayed]
    #: Each block's lowest id.
    first_ids: list[str]
    spec: BlockSpec
    #: The Client that holds them in memory, if one does.
    holder: Any = None

    def is_reachable(self) -> bool:
        """False where work now runs in another place, or their cluster has been restarted."""
        return self.holder is execution.active_client() and not (
            self.holder and execution.are_lost(self.tasks)
        )


def streamed(chunks: Sequence[Chunk], spec: BlockSpec) -> Blocks:
    """A block for each chunk, read when it is needed and dropped after."""
    return _blocks([[chunk] for chunk in chunks], spec)


def persisted(chunks: Sequence[Chunk], spec: BlockSpec) -> Blocks:
    """Few and large blocks, evenly over the threads: a task costs as much as scanning a chunk."""
    threads = execution.thread_count()
    count = min(len(chunks), threads * -(-len(chunks) // (threads * _MOST_CHUNKS_IN_A_BLOCK)))
    edges = np.linspace(0, len(chunks), count + 1).round().astype(int)
    lazy = _blocks([chunks[start:stop] for start, stop in pairwise(edges)], spec)
    return Blocks(execution.persist(lazy.tasks), lazy.first_ids, spec, execution.active_client())


def _blocks(groups: Sequence[Sequence[Chunk]], spec: BlockSpec) -> Blocks:
    tasks = [execution.task(read_block, chunks=group, spec=spec) for group in groups]
    return Blocks(tasks, [group[0].piece.first for group in groups], spec)


def read_block(chunks: Sequence[Chunk], spec: BlockSpec) -> Block:
    start, stop, product = chunks[0].span.start, chunks[-1].span.stop, spec.product_column
    if len(chunks) == 1:
        rows = chunks[0].read_features()
    else:
        rows = np.empty((stop - start, chunks[0].features.columns), np.uint8)
        for chunk in chunks:
            rows[chunk.span.start - start : chunk.span.stop - start] = chunk.read_features()
    columns = list(dict.fromkeys(["id", *spec.columns, *filter(None, [product])]))
    items = pa.concat_tables(chunk.read_items(columns) for chunk in chunks).combine_chunks()
    numbers = np.arange(start, stop)
    products = None
    if product:  # An item with no product is one of its own.
        products = np.where((keys := keys_of(items, product)) < 0, numbers, keys)
    candidates = Candidates.of(aligned(rows, spec.parts), numbers, products)
    return Block(start, candidates, items, np.arange(stop - start, dtype=np.int32))


def keys_of(items: pa.Table, *columns: str) -> Integers:
    """A 62-bit hash of each item's cells, above any row number; -1 where one of them is empty."""
    hashes, is_empty = np.zeros(len(items), np.uint64), np.zeros(len(items), bool)
    for column in columns:
        text = as_text(items[column], column)
        # Mixed first, or (a, b) would be (b, a), and every (a, a) the same.
        hashes = hash_array(hashes) ^ tickets(text.fill_null(""), 0)
        is_empty |= np.asarray(pc.or_(text.is_null(), items[column].is_null(nan_is_null=True)))
    return np.where(is_empty, -1, (hashes >> np.uint64(2)).astype(np.int64) | 1 << 62)
