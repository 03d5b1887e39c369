"""The product recipe's options, parts and thresholds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

lazy import numpy as np

from btc_dask.errors import OptionError
from btc_dask.kernels.parts import Part, Parts
from btc_dask.recipes.recipe import CodebookSpec, Recipe, words_option
lazy from btc_dask.recipes.product.descriptor import ProductDescriptor, training_vectors
lazy from btc_dask.recipes.recipe import Codebooks, Generator, ImageData, Rows

#: `shape` has a bin for each direction in each cell of the left half, and `texture` one for each roughness
#: at each contrast.
SHAPE_ROWS, SHAPE_COLUMNS, CONTRAST_LEVELS, ROUGHNESS_LEVELS = 8, 3, 8, 4


@dataclass(frozen=True, kw_only=True)
class ProductRecipe(Recipe):
    colors: int = words_option(128, "Colour codewords.")
    patterns: int = words_option(8, "For product, edge directions.")
    #: Whether framing leaves out padding around a backdrop, and marks that lie apart from the object.
    without_additions: bool = False

    def __post_init__(self) -> None:
        if 0 < self.max_side < 4:
            raise OptionError(f"--max-side {self.max_side} is less than one block of 4")

    @property
    def parts(self) -> Parts:
        """The features are roots already, so they are not companded."""
        return (
            Part("color", self.colors),
            Part("shape", SHAPE_ROWS * SHAPE_COLUMNS * self.patterns),
            Part("texture", CONTRAST_LEVELS * ROUGHNESS_LEVELS),
        )

    @property
    def codebook_specs(self) -> dict[str, CodebookSpec]:
        return {"color": CodebookSpec(self.colors, 3, False, 2**16)}

    def descriptor(self, codebooks: Codebooks) -> Callable[[ImageData], Rows]:
        return ProductDescriptor(self, codebooks)

    def training_vectors(
        self, image: ImageData, counts: Mapping[str, int], random: Generator
    ) -> dict[str, Rows]:
        return training_vectors(image, self, counts, random)

    def canary_picture(self) -> Rows:
        picture = super().canary_picture()
        y, x = np.indices(picture.shape[:2])
        picture[(x - 190) ** 2 + 9 * (y - 60) ** 2 > 150**2] = 240  # So that there is an object to find.
        if self.without_additions:
            picture[4:20, 6:40] = 30
            return np.pad(picture, ((0, 0), (40, 40), (0, 0)), constant_values=255)
        return picture

    @property
    def duplicate_weights(self) -> dict[str, float]:
        """Exposure moves the colours of one photo, and little else."""
        return {"color": 0.4, "shape": 1.0, "texture": 0.5}


PRODUCT_RECIPES = [
    ProductRecipe(recipe="product", duplicate_threshold=0.28),
    ProductRecipe(recipe="product", duplicate_threshold=0.28, revision=2, without_additions=True),
]
