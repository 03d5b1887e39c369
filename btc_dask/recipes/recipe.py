"""A recipe: the one frozen value that decides an image's features.

The command line imports every recipe to list its options, so a recipe imports its kernels only once it is
asked for features.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

lazy import numpy as np
lazy from numpy.random import Generator

from btc_dask.kernels.parts import Parts
from btc_dask.options import Option, option, options_of
lazy from btc_dask.images.prepare import ImageData
lazy from btc_dask.kernels.distances import Rows
lazy from btc_dask.recipes.codebooks import Codebooks


def max_side_option(default: int) -> Any:
    return option(default, "Reduce images to this long side; 0 never does.", low=0, metavar="N")


def words_option(default: int | None, help: str) -> Any:
    return option(default, help, kind=int, low=4, high=256, metavar="N")


@dataclass(frozen=True)
class CodebookSpec:
    words: int
    dimensions: int
    #: Bits train as 0 and 255, with soft centroids between, and are rounded at the end.
    binary: bool
    #: How many vectors to train on, over all the sampled images.
    budget: int


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    """An index stores the name, the revision and the options. Other fields are as they were registered."""

    recipe: str
    revision: int = 1
    #: Photos within this distance under the `duplicate_weights` are always compared by their pixels.
    duplicate_threshold: float = 0
    max_side: int = max_side_option(128)
    seed: int = option(0, "Seeds the training sample.", low=0, high=2**32 - 1, metavar="N")

    #: How many images train the codebooks. Each of them is decoded twice.
    training_images: ClassVar[int] = 300

    @property
    @abstractmethod
    def parts(self) -> Parts: ...

    @abstractmethod
    def descriptor(self, codebooks: Codebooks) -> Callable[[ImageData], Rows]:
        """What gives an image's row: the bytes of the parts, one after another. Threads share it."""

    @property
    def codebook_specs(self) -> dict[str, CodebookSpec]:
        """The codebooks to train, if any."""
        return {}

    def training_vectors(
        self, image: ImageData, counts: Mapping[str, int], random: Generator
    ) -> dict[str, Rows]:
        """For each codebook, up to its count of the image's vectors."""
        return {}

    def canary_picture(self) -> Rows:
        """A fixed picture that takes the descriptor through all its steps."""
        y, x = np.mgrid[:131, :419]
        return np.stack([x + y, x * y // 23, (x // 7 ^ y // 5) * 9], axis=-1).astype(np.uint8)

    @property
    def duplicate_weights(self) -> dict[str, float]:
        """Each part counts as a mean over its bins, so that a threshold serves other sizes too."""
        return {part.name: 1 / part.width for part in self.parts}

    @property
    def bins(self) -> int:
        return sum(part.width for part in self.parts)

    @property
    def settings(self) -> dict[str, Any]:
        return {"recipe": self.recipe} | {name: getattr(self, name) for name in options_of(self)}

    @property
    def options(self) -> dict[str, Option]:
        """Those that `with_options` takes."""
        return options_of(self)

    def with_options(self, named: Mapping[str, Any]) -> Self:
        return replace(self, **named)

    def options_shared_with(self, other: Recipe) -> dict[str, Any]:
        """The values of those that mean the same to both, since both declare them alike."""
        theirs = options_of(other)
        return {
            name: getattr(self, name) for name, one in options_of(self).items() if theirs.get(name) == one
        }

    def differences(self, other: Recipe) -> list[str]:
        """Such as `--block-size 8 (not 4)`: this recipe's values where the other's differ."""
        ours = {"recipe": self.recipe} | self.options_shared_with(other)
        return [
            f"--{name.replace('_', '-')} {value} (not {getattr(other, name)})"
            for name, value in ours.items()
            if value != getattr(other, name)
        ]
