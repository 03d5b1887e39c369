"""Feature rows for a search's queries, from images or from the ids of items."""

import bisect
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from dask.system import CPU_COUNT

from btc_dask.errors import ImageError, OptionError
from btc_dask.images.thumbnails import thumbnail
from btc_dask.kernels.distances import Rows, aligned
from btc_dask.kernels.parts import Parts
from btc_dask.kernels.topl import NO_OWNER, Integers
from btc_dask.recipes.extract import Extractor
from btc_dask.runtime import execution
from btc_dask.search.blocks import Block, Blocks
from btc_dask.search.query_images import QueryImage, as_list, listed, read_image

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class QuerySet:
    names: list[str]
    #: The owner of a query that is an item of the index; `NO_OWNER` for an image.
    own: Integers
    rows: Rows
    #: Those of the images that were asked to be pictured; None for the rest, and for items.
    thumbnails: list[bytes | str | None]

    @classmethod
    def joined(cls, some: Sequence[Self]) -> Self:
        return cls(
            [name for one in some for name in one.names],
            np.concatenate([one.own for one in some]),
            np.concatenate([one.rows for one in some]),
            [picture for one in some for picture in one.thumbnails],
        )


def gather(
    images: Any,
    ids: Any,
    blocks: Blocks,
    extractor: Callable[[], Extractor],
    storage_options: Mapping[str, Any],
    pictured: int = 0,
) -> QuerySet:
    """The images, then the ids. A search by ids alone never makes the `extractor`."""
    found = []
    if images := listed(images, storage_options):
        found.append(_from_images(images, extractor(), blocks.spec.parts, storage_options, pictured))
    if ids := [str(one) for one in as_list(ids)]:
        found.append(_look_up(ids, blocks))
    if not found:
        raise OptionError("there is nothing to search with; give an image, or an item's --id")
    return QuerySet.joined(found)


def _from_images(
    images: Sequence[QueryImage],
    extractor: Extractor,
    parts: Parts,
    storage_options: Mapping[str, Any],
    pictured: int,
) -> QuerySet:
    """Computed in the caller's process, since workers may not see the caller's files."""

    def described(position: int) -> tuple[str, Rows, bytes | str] | None:
        name, query, is_listed = images[position]
        try:
            image = read_image(query, storage_options)
            return (
                name,
                extractor(image),
                thumbnail(image) if position < pictured else "too many queries",
            )
        except ImageError as error:
            if not is_listed:
                raise ImageError(f"query {name}: {error}") from error
            _log.warning("skipped the query %s: %s", name, error)
            return None

    with ThreadPoolExecutor(CPU_COUNT) as pool:
        usable = list(filter(None, (pool.map if images[1:] else map)(described, range(len(images)))))
    if not usable:
        raise ImageError(f"none of the {len(images):,} query images can be used")
    names, rows, thumbnails = map(list, zip(*usable, strict=True))
    return QuerySet(names, np.full(len(names), NO_OWNER), aligned(np.stack(rows), parts), thumbnails)


def by_block(ids: Sequence[str], first_ids: Sequence[str]) -> dict[int, list[str]]:
    """The distinct ids, by the number of the block or chunk that would hold them."""
    wanted: dict[int, list[str]] = {}
    for one in dict.fromkeys(ids):
        wanted.setdefault(max(bisect.bisect_right(first_ids, one) - 1, 0), []).append(one)
    return wanted


def _look_up(ids: Sequence[str], blocks: Blocks) -> QuerySet:
    wanted = by_block(ids, blocks.first_ids).items()
    found = QuerySet.joined(
        execution.run([execution.task(_find_ids, blocks.tasks[number], ids=some) for number, some in wanted])
    )
    places = {one: place for place, one in enumerate(found.names)}
    for one in ids:
        if one not in places:
            _, nearest = max(
                execution.run([execution.task(_nearest_id, block, wrong=one) for block in blocks.tasks])
            )
            raise OptionError(f'the index has no item with the id "{one}"; the nearest is "{nearest}"')
    at = [places[one] for one in ids]
    return QuerySet(list(ids), found.own[at], found.rows[at], [None] * len(ids))


def _find_ids(block: Block, ids: list[str]) -> QuerySet:
    column = block.items["id"]
    places = [bisect.bisect_left(column, one, key=lambda cell: cell.as_py()) for one in ids]
    at = np.minimum(places, len(column) - 1)  # An unknown id finds a neighbour, which nobody asks for.
    return QuerySet(column.take(at).to_pylist(), block.candidates.owners[at], block.candidates.rows[at], [])


def _nearest_id(block: Block, wrong: str) -> tuple[float, str]:
    """An id that contains the wrong one comes first: it may only lack its folder or its suffix."""
    from rapidfuzz import fuzz, process

    ids, wrong = block.items["id"].to_pylist(), wrong[:1000].lower()
    containing = [one for one in ids if wrong in one.lower()]
    nearest, score, _ = process.extractOne(wrong, containing or ids, scorer=fuzz.ratio, processor=str.lower)
    return score + 100 * bool(containing), nearest
