"""The items that `duplicates` works on, numbered through one index and then any other."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from btc_dask.errors import OptionError, SourceError
from btc_dask.indexing.build import build
from btc_dask.indexing.choices import FeatureChoice
from btc_dask.kernels.topl import Integers
from btc_dask.pairs.scratch import Scratch
from btc_dask.runtime import execution
from btc_dask.search.blocks import BlockSpec, read_block
from btc_dask.search.filters import Filter, columns_of
from btc_dask.search.matching import Flags, matches
from btc_dask.storage.location import Location
from btc_dask.store import layout, versions
from btc_dask.store.manifest import Snapshot
from btc_dask.store.snapshot import Chunk, chunks_of

Digests = NDArray[np.uint64]


class Catalogue(NamedTuple):
    chunks: Sequence[Chunk]
    snapshot: Snapshot


class Items(NamedTuple):
    """An array of each, with a place for every item."""

    #: Half of its file's digest.
    digests: Digests
    #: Its product's key, or its own number.
    owners: Integers
    is_wanted: Flags
    #: The number of the first wanted item of its catalogue that has the same file.
    photos: Integers


Stretch = tuple[Chunk, Snapshot, Integers]


def items_of(catalogue: Catalogue, where: Filter) -> Items:
    chunks, snapshot = catalogue
    spec = BlockSpec(snapshot.recipe.parts, ["_digest", *columns_of(where)], snapshot.product_column)
    found = execution.run_each(_items, "Reading items", chunks, spec=spec, where=where)
    digests, owners, is_wanted = map(np.concatenate, zip(*found, strict=True))
    wanted, photos = np.flatnonzero(is_wanted), np.full(len(digests), -1)
    _, firsts, places = np.unique(digests[wanted], return_index=True, return_inverse=True)
    photos[wanted] = wanted[firsts][places] + chunks[0].offset
    return Items(digests, owners, is_wanted, photos)


def _items(chunk: Chunk, spec: BlockSpec, where: Filter) -> tuple[Digests, Integers, Flags]:
    block = read_block([chunk], spec)
    digests = np.array(block.items["_digest"].to_numpy(), "S16").view(np.uint64)[::2]
    return digests.copy(), block.candidates.owners, matches(block, where)


def stretches(catalogues: Sequence[Catalogue], numbers: Integers, most: int) -> Iterator[Stretch]:
    """Ascending numbers, cut by their chunk and to at most so many."""
    for chunks, snapshot in catalogues:
        for chunk in chunks:
            start, stop = numbers.searchsorted([chunk.span.start, chunk.span.stop])
            for at in range(start, stop, most):
                yield chunk, snapshot.without_tables(), numbers[at : min(at + most, stop)]


def indexed_like(ours: Catalogue, source: Location, scratch: Scratch) -> Catalogue:
    """Other photos, with features that compare with ours. An index of them is taken as it is."""
    root, like, record = source, ours.snapshot, None
    if not source.is_web and source.is_folder():
        record = versions.current_record(source)
    if record is None:
        root = scratch.folder / layout.pairs_index(scratch.key)
        choice = FeatureChoice(like.recipe, (ours.chunks[0].root, like.codebooks), reuse=False, borrowed=True)
        try:
            build(source, root, {}, choice)
        except SourceError as error:
            if " --" not in str(error):
                raise SourceError(str(error).removesuffix("; nothing was published")) from None
            advice = f"index it with that flag and --codebooks {ours.chunks[0].root}, and name that index"
            raise SourceError(f"{error}. --against takes no flags, so {advice}") from None
        record = versions.open_record(root)
    elif (record.snapshot.recipe, record.snapshot.codebooks.checksums) != (
        like.recipe,
        like.codebooks.checksums,
    ):
        raise OptionError(
            f"{source} is an index with other features; name its source, or build it with "
            f"--codebooks {ours.chunks[0].root}"
        )
    return Catalogue(chunks_of(root, record, like.items.rows), record.snapshot)
