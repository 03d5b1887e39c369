"""The one path from an image to its feature row, for training, indexing and queries alike."""

import hashlib
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from btc_dask.errors import BadIndexError
from btc_dask.features.codebooks import Codebooks, Descriptor
from btc_dask.features.papers import PaperDescriptor
from btc_dask.features.product.descriptor import ProductDescriptor
from btc_dask.features.recipe import Recipe
from btc_dask.images.prepare import ImageData


def descriptor_of(recipe: Recipe) -> type[Descriptor]:
    return ProductDescriptor if recipe.is_product else PaperDescriptor


class Extractor:
    """A recipe and its codebooks."""

    def __init__(self, recipe: Recipe, codebooks: Codebooks) -> None:
        self._descriptor, self._is_product = descriptor_of(recipe)(recipe, codebooks), recipe.is_product

    def __call__(self, image: ImageData) -> NDArray[np.uint8]:
        """The feature row, one byte a bin."""
        return self._descriptor(image)

    @cached_property
    def canary(self) -> str:
        """A digest of a fixed picture's features, which tells whether two installations agree."""
        y, x = np.mgrid[:131, :419]
        picture = np.stack([x + y, x * y // 23, (x // 7 ^ y // 5) * 9], axis=-1).astype(np.uint8)
        if self._is_product:  # So that there is an object to find.
            picture[(x - 190) ** 2 + 9 * (y - 60) ** 2 > 150**2] = 240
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
