"""The one path from an image to its feature row, for training, indexing and queries alike."""

import hashlib
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from btc_dask.codec import npz
from btc_dask.codec.stream import Stream, encode
from btc_dask.errors import BadIndexError, ImageError
from btc_dask.features.codebooks import Codebooks
from btc_dask.features.companding import compand
from btc_dask.features.histograms import Histograms
from btc_dask.features.recipe import Recipe
from btc_dask.images.prepare import ImageData, prepare
from btc_dask.images.resize import working_size


def stream_of(image: ImageData, recipe: Recipe) -> Stream:
    """Encode a picture. A compressed `.npz` stream is taken as it is, never decoded."""
    if not (isinstance(image, bytes) and image.startswith(npz.MAGIC)):
        return encode(prepare(image, recipe.max_side).pixels, recipe.encoding)
    stream, original_size = npz.load(image)
    made, size = stream.encoding, (stream.width, stream.height)
    max_side = recipe.max_side
    if size != working_size(original_size, max_side):
        max_side = 0 if size == original_size else max(size)
    theirs = recipe.with_encoding(made, max_side)
    if differences := theirs.differences(recipe):
        raise ImageError(
            f"the stream was made with other settings than the index: {', '.join(differences)}; "
            "index with those, or compress it again with --like INDEX"
        )
    return stream


class Extractor:
    """A recipe and its codebooks."""

    def __init__(self, recipe: Recipe, codebooks: Codebooks) -> None:
        self._recipe, self._histograms = recipe, Histograms(codebooks, recipe.block_size)

    def __call__(self, image: ImageData) -> NDArray[np.uint8]:
        """The feature row, one byte a bin."""
        return compand(self._histograms(stream_of(image, self._recipe)))

    @cached_property
    def canary(self) -> str:
        """A digest of a fixed picture's features, which tells whether two installations agree."""
        y, x = np.mgrid[:131, :419]
        picture = np.stack([x + y, x * y // 23, (x // 7 ^ y // 5) * 9], axis=-1).astype(np.uint8)
        return hashlib.sha256(self(picture).tobytes()).hexdigest()[:16]


@lru_cache(maxsize=2)
def _shared(recipe: Recipe, codebooks: Codebooks) -> Extractor:
    return Extractor(recipe, codebooks)


def extractor_for(recipe: Recipe, codebooks: Codebooks, canary: str | None = None) -> Extractor:
    """This process's extractor, checked against the canary of the rows that it will join."""
    extractor = _shared(recipe, codebooks)
    if canary is not None and extractor.canary != canary:
        raise BadIndexError(
            "this installation computes other features than the one that made the index's rows; "
            "run one btc-dask version everywhere, or rebuild with `btc-dask index --retrain`"
        )
    return extractor
