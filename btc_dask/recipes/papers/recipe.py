"""The papers' recipes: two histograms of colours and one of bitmaps, from any of four encoders."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from btc_dask.codec.settings import BLOCK_SIZES, DIFFUSION_KERNELS, Encoding
from btc_dask.errors import OptionError
from btc_dask.kernels.parts import Part, Parts
from btc_dask.options import Option, option, options_of
from btc_dask.recipes.recipe import CodebookSpec, Recipe, max_side_option, words_option
lazy from btc_dask.recipes.papers.descriptor import PaperDescriptor, training_vectors
lazy from btc_dask.recipes.recipe import Codebooks, Generator, ImageData, Rows

_TRAINING_BLOCKS = 2**17
_TRAINING_BITS = 2**23  # Bounds the work of one LBG step on large bitmaps.


@dataclass(frozen=True, kw_only=True)
class PaperRecipe(Recipe):
    max_side: int = max_side_option(384)
    block_size: int = option(4, "The side of a block in the papers' recipes.", choices=BLOCK_SIZES)
    colors_min: int = words_option(64, "The papers' codewords for the low colours alone.")
    colors_max: int = words_option(64, "The papers' codewords for the high colours alone.")
    patterns: int = words_option(256, "For the papers' recipes, bitmap codewords.")
    kernel: str = "floyd-steinberg"
    colony_passes: int = 0

    training_images = 1000

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.recipe, self.block_size, self.kernel, self.colony_passes)

    @property
    def parts(self) -> Parts:
        specs = self.codebook_specs
        return tuple(Part(name, spec.words, "canberra", companded=True) for name, spec in specs.items())

    @property
    def codebook_specs(self) -> dict[str, CodebookSpec]:
        area = self.block_size**2
        return {
            "chf_min": CodebookSpec(self.colors_min, 3, False, _TRAINING_BLOCKS),
            "chf_max": CodebookSpec(self.colors_max, 3, False, _TRAINING_BLOCKS),
            "bhf": CodebookSpec(self.patterns, area, True, min(_TRAINING_BLOCKS, _TRAINING_BITS // area)),
        }

    def descriptor(self, codebooks: Codebooks) -> Callable[[ImageData], Rows]:
        return PaperDescriptor(self, codebooks)

    def training_vectors(
        self, image: ImageData, counts: Mapping[str, int], random: Generator
    ) -> dict[str, Rows]:
        return training_vectors(image, self, counts, random)

    @property
    def options(self) -> dict[str, Option]:
        own = options_of(self)
        return own | {"colors": replace(own["colors_min"], name="colors", help="Codewords for each colour.")}

    def with_options(self, named: Mapping[str, Any]) -> Self:
        changes = dict(named)
        both = dict.fromkeys(["colors_min", "colors_max"], changes.pop("colors")) if "colors" in named else {}
        recipe = replace(self, **both | changes)
        if 0 < recipe.max_side < recipe.block_size:
            raise OptionError(f"--max-side {recipe.max_side} is less than one block of {recipe.block_size}")
        return recipe


@dataclass(frozen=True, kw_only=True)
class EdbtcRecipe(PaperRecipe):
    kernel: str = option("floyd-steinberg", "The error-diffusion kernel.", choices=tuple(DIFFUSION_KERNELS))


@dataclass(frozen=True, kw_only=True)
class BacobtcRecipe(PaperRecipe):
    colony_passes: int = option(0, "BACOBTC's passes with re-estimated colours.", low=0, high=16, metavar="N")


PAPER_RECIPES = {
    "edbtc": EdbtcRecipe(recipe="edbtc", duplicate_threshold=0.23),
    "odbtc": PaperRecipe(recipe="odbtc", duplicate_threshold=0.22),
    "bacobtc": BacobtcRecipe(recipe="bacobtc", duplicate_threshold=0.21),
    "btc": PaperRecipe(recipe="btc", duplicate_threshold=0.20),
}
