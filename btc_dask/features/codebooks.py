"""The three codebooks of a recipe, and the vectors that they are trained on."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from btc_dask.codec.stream import Stream, to_bitmaps, to_rgb
from btc_dask.features.recipe import Recipe
from btc_dask.features.vq import Vectors

_TRAINING_BLOCKS = 2**17
_TRAINING_BITS = 2**23  # Bounds the work of one LBG step on large bitmaps.


@dataclass(frozen=True)
class CodebookSpec:
    """What LBG needs to know about one part."""

    words: int
    dimensions: int
    #: Bits train as 0 and 255, with soft centroids between, and are rounded at the end.
    binary: bool
    #: How many vectors to train on, over all the sampled images.
    budget: int


def codebook_specs(recipe: Recipe) -> dict[str, CodebookSpec]:
    area = recipe.block_size**2
    budget = min(_TRAINING_BLOCKS, _TRAINING_BITS // area)
    return {
        "chf_min": CodebookSpec(recipe.colors_min, 3, False, _TRAINING_BLOCKS),
        "chf_max": CodebookSpec(recipe.colors_max, 3, False, _TRAINING_BLOCKS),
        "bhf": CodebookSpec(recipe.patterns, area, True, budget),
    }


def training_vectors(stream: Stream, part: str, count: int, random: np.random.Generator) -> Vectors:
    """One part's vectors for up to `count` random blocks."""
    blocks = random.choice(stream.blocks, min(count, stream.blocks), replace=False)
    if part == "bhf":
        return to_bitmaps(stream.words[:, blocks]).reshape(len(blocks), -1) * np.uint8(255)
    return to_rgb(stream.colors[int(part == "chf_max"), blocks])


@dataclass(frozen=True, eq=False)
class Codebooks:
    """`(words, dimensions)` bytes for each part: RGB colours, or bitmaps of 0 and 255 row by row."""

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
