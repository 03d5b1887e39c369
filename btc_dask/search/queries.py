"""Feature rows for a search's queries, from images, or from the ids of items or the keys of products."""

import bisect
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.system import CPU_COUNT
from toolz import groupby
lazy from rapidfuzz import fuzz, process

from btc_dask.errors import ImageError, OptionError
from btc_dask.images.thumbnails import thumbnail
from btc_dask.kernels.distances import Rows, aligned
from btc_dask.kernels.parts import Parts
from btc_dask.kernels.topl import NO_OWNER, Integers
from btc_dask.recipes.extract import Extractor
from btc_dask.runtime import execution
from btc_dask.search.blocks import Block, Blocks
from btc_dask.search.query_images import QueryImage, as_list, listed, read_image
from btc_dask.sources.exports.rows import VARIANTS_COLUMN
from btc_dask.storage.columns import as_text

_log = logging.getLogger(__name__)

_MOST_PHOTOS = 10_000  # Of one product. Each is a query.


@dataclass(frozen=True, eq=False)
class QuerySet:
    names: list[str]
    #: The owner of a query that is an item of the index; `NO_OWNER` for an image.
    own: Integers
    rows: Rows
    #: Those of the images that were asked to be pictured; None for the rest, and for items.
    thumbnails: list[bytes | str | None]
    #: The id of each that is an item.
    ids: list[str | None]
    #: False for a product's further photos, which follow its first and are one query with it.
    is_first: list[bool]

    @classmethod
    def joined(cls, some: Sequence[Self]) -> Self:
        return cls(
            [name for one in some for name in one.names],
            np.concatenate([one.own for one in some]),
            np.concatenate([one.rows for one in some]),
            [picture for one in some for picture in one.thumbnails],
            [name for one in some for name in one.ids],
            [flag for one in some for flag in one.is_first],
        )

    @property
    def numbers(self) -> Integers:
        """Of the query that each row belongs to."""
        return np.cumsum(self.is_first) - 1


def gather(
    images: Any,
    ids: Any,
    products: Any,
    blocks: Blocks,
    extractor: Callable[[], Extractor],
    storage_options: Mapping[str, Any],
    pictured: int = 0,
) -> QuerySet:
    """The images, the ids, and then the products. A search with no image never makes the `extractor`."""
    found = []
    if images := listed(images, storage_options):
        found.append(_from_images(images, extractor(), blocks.spec.parts, storage_options, pictured))
    if ids := [str(one) for one in as_list(ids)]:
        found.append(_look_up(ids, blocks, by_product=False))
    if products := [str(one).strip() for one in as_list(products)]:
        found.append(_look_up(products, blocks, by_product=True))
    if not found:
        raise OptionError("there is nothing to search with; give an image, an item's --id or a --product")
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
    own, count = np.full(len(names), NO_OWNER), len(names)
    return QuerySet(names, own, aligned(np.stack(rows), parts), thumbnails, [None] * count, [True] * count)


def by_block(ids: Sequence[str], first_ids: Sequence[str]) -> dict[int, list[str]]:
    """The distinct ids, by the number of the block or chunk that would hold them."""
    wanted: dict[int, list[str]] = {}
    for one in dict.fromkeys(ids):
        wanted.setdefault(max(bisect.bisect_right(first_ids, one) - 1, 0), []).append(one)
    return wanted


def _look_up(keys: Sequence[str], blocks: Blocks, by_product: bool) -> QuerySet:
    column = blocks.spec.product_column if by_product else None
    if column and VARIANTS_COLUMN in blocks.spec.columns:
        keys = _products_of(keys, blocks, column)
    wanted = dict(enumerate([list(keys)] * len(blocks.tasks))) if column else by_block(keys, blocks.first_ids)
    tasks = [execution.task(_find, blocks.tasks[at], keys=some, column=column) for at, some in wanted.items()]
    found = QuerySet.joined(execution.run(tasks))
    places = groupby(found.names.__getitem__, range(len(found.names)))
    for one in keys:
        if one not in places:
            nearest = [execution.task(_nearest, block, wrong=one, column=column) for block in blocks.tasks]
            thing = "product" if by_product else "item with the id"
            raise OptionError(
                f'the index has no {thing} "{one}"; the nearest is "{max(execution.run(nearest))[1]}"'
            )
        if len(places[one]) > _MOST_PHOTOS:
            raise OptionError(f'"{one}" has more than {_MOST_PHOTOS:,} photos; search with an --id of one')
    at = [place for one in keys for place in places[one]]
    names, ids = ([some[place] for place in at] for some in (found.names, found.ids))
    is_first = [place == places[name][0] for place, name in zip(at, names, strict=True)]
    return QuerySet(names, found.own[at], found.rows[at], [None] * len(at), ids, is_first)


def _products_of(keys: Sequence[str], blocks: Blocks, column: str) -> list[str]:
    """A variant's key stands for its product's, unless it is a product's own."""
    found = execution.run(
        [execution.task(_owners, block, keys=keys, column=column) for block in blocks.tasks]
    )
    owners = [set().union(*(one[key] for one in found)) or {key} for key in keys]
    for key, some in zip(keys, owners, strict=True):
        if key not in some and len(some) > 1:
            raise OptionError(
                f'"{key}" is a variant of several products; name one: {", ".join(sorted(some)[:5])}'
            )
    return [key if key in some else min(some) for key, some in zip(keys, owners, strict=True)]


def _owners(block: Block, keys: Sequence[str], column: str) -> dict[str, set[str]]:
    own, variants = _keys(block, column), as_text(block.items[VARIANTS_COLUMN], VARIANTS_COLUMN)
    lists, wanted = pc.split_pattern(variants.combine_chunks(), ", "), pa.array(keys)
    found = {key: set[str]() for key in keys}
    for names, owners in ((own, own), (lists.flatten(), own.take(pc.list_parent_indices(lists)))):
        pairs = pa.table([names, owners], ["name", "owner"]).filter(pc.is_in(names, wanted))
        for name, owner in zip(*pairs.to_pydict().values(), strict=True):
            found[name].add(owner)
    return found


def _keys(block: Block, column: str | None) -> pa.ChunkedArray:
    """An item with no product is one of its own, under its id."""
    ids = block.items["id"]
    return pc.coalesce(as_text(block.items[column], column), ids) if column else ids


def _find(block: Block, keys: list[str], column: str | None) -> QuerySet:
    own = _keys(block, column)
    if column:
        at = np.flatnonzero(pc.is_in(own, pa.array(keys)))
    else:  # An unknown id finds a neighbour, which nobody asks for.
        places = [bisect.bisect_left(own, one, key=lambda cell: cell.as_py()) for one in keys]
        at = np.unique(np.minimum(places, len(own) - 1))
    names, ids = own.take(at).to_pylist(), block.items["id"].take(at).to_pylist()
    return QuerySet(names, block.candidates.owners[at], block.candidates.rows[at], [], ids, [])


def _nearest(block: Block, wrong: str, column: str | None) -> tuple[float, str]:
    """A key that contains the wrong one comes first: it may only lack its folder or its suffix."""
    ids, wrong = _keys(block, column).to_pylist(), wrong[:1000].lower()
    containing = [one for one in ids if wrong in one.lower()]
    [(nearest, score, _)] = process.extract(
        wrong, containing or ids, scorer=fuzz.ratio, processor=str.lower, limit=1
    )
    return score + 100 * bool(containing), nearest
