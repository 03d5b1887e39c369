"""A recipe's codebooks, and what any descriptor must say about training and using them."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from btc_dask.features.recipe import Recipe
from btc_dask.features.vq import Vectors
from btc_dask.images.prepare import ImageData


@dataclass(frozen=True)
class CodebookSpec:
    """What LBG needs to know about one part."""

    words: int
    dimensions: int
    #: Bits train as 0 and 255, with soft centroids between, and are rounded at the end.
    binary: bool
    #: How many vectors to train on, over all the sampled images.
    budget: int


@dataclass(frozen=True, eq=False)
class Codebooks:
    """`(words, dimensions)` bytes for each part that has one: colours, or bitmaps of 0 and 255."""

    parts: dict[str, Vectors]
    #: How many images were sampled to train them.
    trained_on: int = 0

    @cached_property
    def digest(self) -> str:
        content = (f"{name}{book.shape}".encode() + book.tobytes() for name, book in self.parts.items())
        return hashlib.sha256(b"".join(content)).hexdigest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Codebooks) and self.digest == other.digest


class Descriptor(ABC):
    """A family of recipes."""

    @abstractmethod
    def __init__(self, recipe: Recipe, codebooks: Codebooks) -> None: ...

    @abstractmethod
    def __call__(self, image: ImageData) -> NDArray[np.uint8]:
        """The feature row, one byte a bin."""

    @staticmethod
    @abstractmethod
    def codebook_specs(recipe: Recipe) -> dict[str, CodebookSpec]: ...

    @staticmethod
    @abstractmethod
    def training_vectors(
        image: ImageData, recipe: Recipe, counts: Mapping[str, int], random: np.random.Generator
    ) -> dict[str, Vectors]:
        """For each codebook, up to its count of the image's vectors."""
