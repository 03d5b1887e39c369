"""Feature rows for what a user searches with: files, URLs, bytes, images, arrays or ids."""

import bisect
import io
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.system import CPU_COUNT
from numpy.typing import NDArray
from PIL import Image

from btc_dask import execution
from btc_dask.errors import ImageError, OptionError
from btc_dask.features.distances import Rows, aligned
from btc_dask.features.extract import Extractor
from btc_dask.images.prepare import ImageData
from btc_dask.limits import MAX_FILE_BYTES
from btc_dask.redaction import redact
from btc_dask.retrieval.blocks import Block, Blocks
from btc_dask.sources.files import read_image_file
from btc_dask.storage import Location, StrPath

Query = StrPath | ImageData | bytearray | io.IOBase


@dataclass(frozen=True, eq=False)
class Asked:
    names: list[str]
    #: The row of a query that is an item of the index; -1 for an image.
    row_numbers: NDArray[np.int64]
    rows: Rows


def gather(
    images: Any,
    ids: Any,
    blocks: Blocks,
    parts: Mapping[str, slice],
    extractor: Callable[[], Extractor],
    storage_options: Mapping[str, Any],
) -> Asked:
    """The images, then the ids. A search by ids alone never makes the `extractor`."""
    found = []
    if images := as_list(images):
        rows = aligned(image_rows(images, extractor(), storage_options), parts)
        found.append(Asked(list(map(name_of, images, range(len(images)))), np.full(len(images), -1), rows))
    if ids := [str(one) for one in as_list(ids)]:
        found.append(look_up(ids, blocks))
    if not found:
        raise OptionError("there is nothing to search with; give an image, or an item's --id")
    names = [name for one in found for name in one.names]
    return Asked(
        names, np.concatenate([one.row_numbers for one in found]), np.concatenate([one.rows for one in found])
    )


def as_list(images: Any) -> list[Query]:
    """One query or several."""
    if images is None:
        return []
    if isinstance(images, np.ndarray) and images.ndim > 1:
        return list(images) if images.ndim == 4 else [images]
    return (
        list(images)
        if isinstance(images, Iterable) and not isinstance(images, str | bytes | bytearray | io.IOBase)
        else [images]
    )


def name_of(query: Query, position: int) -> str:
    """A path or URL as it was given; for any other query, its position in the call."""
    return redact(os.fspath(query)) if isinstance(query, str | os.PathLike) else str(position)


def read_image(query: Query, storage_options: Mapping[str, Any]) -> ImageData:
    if isinstance(query, bytes | Image.Image | np.ndarray):
        return query
    if isinstance(query, bytearray | io.BufferedIOBase | io.RawIOBase):
        return bytes(query if isinstance(query, bytearray) else query.read(MAX_FILE_BYTES + 1) or b"")
    if not isinstance(query, str | os.PathLike):
        raise OptionError(
            f"an image is a path, a URL, bytes, a Pillow image or an array, not {type(query).__name__}"
        )
    location = Location.parse(query, storage_options)
    try:
        if not location.is_web:
            return read_image_file(location)
        from btc_dask.sources.web import downloader

        return downloader(CPU_COUNT).get(location.path)
    except FileNotFoundError:
        is_folder = location.is_local and os.path.isdir(location.path)
        raise ImageError("it is a folder; name the files" if is_folder else "there is no such file") from None


def image_rows(images: Sequence[Query], extractor: Extractor, storage_options: Mapping[str, Any]) -> Rows:
    """Computed in the caller's process, since workers may not see the caller's files."""

    def row(position: int) -> Rows:
        try:
            return extractor(read_image(images[position], storage_options))
        except ImageError as error:
            raise ImageError(f"query {name_of(images[position], position)}: {error}") from error

    if len(images) == 1:
        return row(0)[None]
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        return np.stack(list(pool.map(row, range(len(images)))))


def look_up(ids: Sequence[str], blocks: Blocks) -> Asked:
    """The stored rows of these ids."""
    wanted: dict[int, list[str]] = {}
    for one in dict.fromkeys(ids):
        wanted.setdefault(max(bisect.bisect_right(blocks.first_ids, one) - 1, 0), []).append(one)
    tasks = [execution.task(_find_ids, blocks.tasks[number], ids=some) for number, some in wanted.items()]
    known = {
        one: (number, row)
        for found in execution.run(tasks)
        for one, number, row in zip(found.names, found.row_numbers, found.rows, strict=True)
    }
    for one in ids:
        if one not in known:
            raise OptionError(f'the index has no item with the id "{one}"')
    return Asked(
        list(ids), np.array([known[one][0] for one in ids]), np.stack([known[one][1] for one in ids])
    )


def _find_ids(block: Block, ids: list[str]) -> Asked:
    column = block.items["id"]
    places = [bisect.bisect_left(column, one, key=lambda cell: cell.as_py()) for one in ids]
    at = np.minimum(places, len(column) - 1)  # An unknown id finds a neighbour, which nobody asks for.
    return Asked(column.take(at).to_pylist(), block.start + at, block.rows[at])
