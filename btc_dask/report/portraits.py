"""What a gallery shows of an item: its metadata, its features, and a thumbnail from the source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from toolz import partition_all

from btc_dask import execution
from btc_dask.errors import BtcDaskError, ImageError
from btc_dask.features.distances import Rows, aligned
from btc_dask.images.thumbnails import thumbnail
from btc_dask.monitor import Monitor
from btc_dask.retrieval.queries import by_block
from btc_dask.sources.read_ahead import Content
from btc_dask.sources.reading import Reader
from btc_dask.sources.settings import SourceOptions
from btc_dask.sources.source import Source
from btc_dask.storage import Location
from btc_dask.store.record import Snapshot
from btc_dask.store.snapshot import Chunk

_PICTURES_IN_A_TASK = 200


@dataclass(frozen=True, eq=False)
class Portrait:
    metadata: dict[str, Any]
    #: Aligned.
    row: Rows
    thumbnail: bytes | None
    #: Why there is no thumbnail.
    problem: str = ""


def portraits(
    ids: Sequence[str], chunks: Sequence[Chunk], snapshot: Snapshot, monitor: Monitor
) -> dict[str, Portrait]:
    """Made on the workers, which can reach the source."""
    calls = (
        {"chunk": chunks[number], "ids": some}
        for number, wanted in by_block(ids, [chunk.piece.first for chunk in chunks]).items()
        for some in partition_all(_PICTURES_IN_A_TASK, sorted(wanted))
    )
    origin = _Origin(
        snapshot.source,
        SourceOptions(**snapshot.source_options),
        snapshot.public_table,
        snapshot.recipe.parts,
        list(snapshot.columns),
    )
    found = execution.run_each(_portray, calls, "Making thumbnails", monitor, origin=origin)
    return {one: portrait for some in found for one, portrait in some.items()}


@dataclass(frozen=True)
class _Origin:
    source: str
    options: SourceOptions
    is_public: bool | None
    parts: dict[str, slice]
    columns: list[str]


def _portray(chunk: Chunk, ids: Sequence[str], origin: _Origin) -> dict[str, Portrait]:
    items = chunk.read_items()
    items = items.append_column("_place", [np.arange(len(items))]).filter(
        pc.is_in(items["id"], pa.array(ids))
    )
    items = items.sort_by([("_file", "ascending"), ("_offset", "ascending")])
    rows, found = aligned(chunk.read_features()[items["_place"].to_numpy()], origin.parts), {}
    for item, row, content in zip(items.to_pylist(), rows, _contents(items, origin, chunk.root), strict=True):
        metadata = {name: item[name] for name in origin.columns}
        try:
            if isinstance(content, ImageError):
                raise content
            if xxhash.xxh3_128_digest(content) != item["_digest"]:
                raise ImageError("it has changed since it was indexed")
            found[item["id"]] = Portrait(metadata, row, thumbnail(content))
        except ImageError as error:
            found[item["id"]] = Portrait(metadata, row, None, str(error))
    return found


def _contents(items: pa.Table, origin: _Origin, index: Location) -> Iterator[Content]:
    """A source that is out of reach costs the page its pictures, and no more."""
    done = 0
    while done < len(items):
        try:
            source = Source.at(
                Location.parse(origin.source, index.storage_options), origin.options, origin.is_public
            )
            for content in Reader(source).read(items[done:]):
                done += 1
                yield content
        except (BtcDaskError, OSError) as error:
            rest = items[done:]
            # One archive may have been replaced. Trouble with a loose file is the storage's.
            in_archive = len(rest) and rest["_offset"][0].is_valid
            lost = pc.sum(pc.equal(rest["_file"], rest["_file"][0])).as_py() if in_archive else len(rest)
            done += lost
            yield from [
                ImageError("its archive cannot be read as it was indexed" if in_archive else str(error))
            ] * lost
