"""A block: consecutive rows of an index, in the form that the kernels scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed
from numpy.typing import NDArray

from btc_dask import execution
from btc_dask.allocator import reuse_buffers
from btc_dask.features.distances import Rows, aligned
from btc_dask.store.snapshot import Chunk

_MOST_CHUNKS_IN_A_BLOCK = 16  # About 200 MB, which a small worker can still spill and reload.


@dataclass(frozen=True, eq=False)
class Block:
    start: int
    rows: Rows
    items: pa.Table
    #: The positions of the rows that take part in a search.
    members: NDArray[np.int32]

    def __sizeof__(self) -> int:
        """Dask moves tasks to their data, and spills it, by this."""
        return int(self.rows.nbytes + self.items.nbytes + self.members.nbytes)


@dataclass(frozen=True)
class Blocks:
    """A whole index, as tasks that each give a `Block`."""

    tasks: list[Delayed]
    #: Each block's lowest id.
    first_ids: list[str]
    #: The Client that holds them in memory, if one does.
    holder: Any = None

    def is_reachable(self) -> bool:
        """False where work now runs in another place, or their cluster has been restarted."""
        return self.holder is execution.active_client() and not (
            self.holder and execution.are_lost(self.tasks)
        )


def streamed(chunks: Sequence[Chunk], parts: Mapping[str, slice], columns: Sequence[str]) -> Blocks:
    """A block for each chunk, read when it is needed and dropped after."""
    return _blocks([[chunk] for chunk in chunks], parts, columns)


def persisted(chunks: Sequence[Chunk], parts: Mapping[str, slice], columns: Sequence[str]) -> Blocks:
    """Few and large blocks, evenly over the threads: a task costs as much as scanning a chunk."""
    threads = execution.thread_count()
    count = min(len(chunks), threads * -(-len(chunks) // (threads * _MOST_CHUNKS_IN_A_BLOCK)))
    edges = np.linspace(0, len(chunks), count + 1).round().astype(int)
    lazy = _blocks([chunks[start:stop] for start, stop in pairwise(edges)], parts, columns)
    return Blocks(execution.persist(lazy.tasks), lazy.first_ids, execution.active_client())


def _blocks(groups: Sequence[Sequence[Chunk]], parts: Mapping[str, slice], columns: Sequence[str]) -> Blocks:
    tasks = [execution.task(_read_block, chunks=group, parts=parts, columns=columns) for group in groups]
    return Blocks(tasks, [group[0].piece.first for group in groups])


def _read_block(chunks: Sequence[Chunk], parts: Mapping[str, slice], columns: Sequence[str]) -> Block:
    reuse_buffers()
    start, stop = chunks[0].span.start, chunks[-1].span.stop
    if len(chunks) == 1:
        rows = chunks[0].read_features()
    else:
        rows = np.empty((stop - start, chunks[0].features.columns), np.uint8)
        for chunk in chunks:
            rows[chunk.span.start - start : chunk.span.stop - start] = chunk.read_features()
    items = pa.concat_tables(chunk.read_items(columns) for chunk in chunks).combine_chunks()
    return Block(start, aligned(rows, parts), items, np.arange(stop - start, dtype=np.int32))
