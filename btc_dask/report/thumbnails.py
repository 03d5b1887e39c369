"""What a gallery shows of an item: its metadata, its features, and a thumbnail from the source."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from toolz import partition_all

from btc_dask.images.thumbnails import thumbnail
from btc_dask.kernels.distances import Rows, aligned
from btc_dask.runtime import execution
from btc_dask.search.queries import by_block
from btc_dask.sources.indexed import map_indexed
from btc_dask.store.manifest import Snapshot
from btc_dask.store.snapshot import Chunk

_PICTURES_IN_A_TASK = 200


@dataclass(frozen=True, eq=False)
class Thumbnail:
    metadata: dict[str, Any]
    #: Aligned.
    row: Rows
    #: Or why there is none.
    jpeg: bytes | str | None


def thumbnails(ids: Sequence[str], chunks: Sequence[Chunk], snapshot: Snapshot) -> dict[str, Thumbnail]:
    """Made on the workers, which can reach the source."""
    work = [
        (chunks[number], some)
        for number, wanted in by_block(ids, [chunk.piece.first for chunk in chunks]).items()
        for some in partition_all(_PICTURES_IN_A_TASK, sorted(wanted))
    ]
    found = execution.run_each(_thumbnails, "Making thumbnails", work, snapshot=snapshot.without_tables())
    return dict(ChainMap(*found))


def _thumbnails(work: tuple[Chunk, Sequence[str]], snapshot: Snapshot) -> dict[str, Thumbnail]:
    chunk, ids = work
    items = chunk.read_items()
    items = items.append_column("_place", [np.arange(len(items))]).filter(
        pc.is_in(items["id"], pa.array(ids))
    )
    rows = aligned(chunk.read_features()[items["_place"].to_numpy()], snapshot.recipe.parts)
    jpegs = map_indexed(thumbnail, items, snapshot, chunk.root)
    return {
        item["id"]: Thumbnail({name: item[name] for name in snapshot.columns}, row, jpeg)
        for item, row, jpeg in zip(items.to_pylist(), rows, jpegs, strict=True)
    }
