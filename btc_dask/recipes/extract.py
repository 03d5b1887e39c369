"""The one path from an image to its feature row, for training, indexing and queries alike."""

import hashlib
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from btc_dask.errors import BadIndexError
from btc_dask.images.prepare import ImageData
from btc_dask.recipes.codebooks import Codebooks
from btc_dask.recipes.recipe import Recipe


class Extractor:
    """A recipe and its codebooks."""

    def __init__(self, recipe: Recipe, codebooks: Codebooks) -> None:
        self._recipe, self._descriptor, self._bins = recipe, recipe.descriptor(codebooks), recipe.bins

    def __call__(self, image: ImageData) -> NDArray[np.uint8]:
        """The feature row, one byte a bin."""
        row = self._descriptor(image)
        if row.shape != (self._bins,) or row.dtype != np.uint8:
            raise TypeError(f"{self._recipe.recipe} gave {row.dtype} {row.shape}, not uint8 ({self._bins},)")
        return row

    @cached_property
    def canary(self) -> str:
        """A digest of a fixed picture's features, which tells whether two installations agree."""
        return hashlib.sha256(self(self._recipe.canary_picture()).tobytes()).hexdigest()[:16]


_shared = lru_cache(maxsize=2)(Extractor)


def extractor_for(recipe: Recipe, codebooks: Codebooks, canary: str | None = None) -> Extractor:
    """This process's extractor, checked against the canary of the rows that it will join."""
    extractor = _shared(recipe, codebooks)
    if canary is not None and extractor.canary != canary:
        raise BadIndexError(
            "this installation computes other features than the one that made the index's rows; "
            "run one btc-dask version everywhere, or rebuild with `btc-dask index --retrain`"
        )
    return extractor
