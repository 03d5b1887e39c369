"""The three parts together, from an image."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from btc_dask.codec.tiles import Pixels
from btc_dask.images.prepare import ImageData, prepare, unpacked
from btc_dask.kernels.distances import Floats
from btc_dask.kernels.jit import kernel, read_only
from btc_dask.kernels.parts import columns_of
from btc_dask.kernels.vq import Vectors
from btc_dask.recipes.codebooks import Codebooks
from btc_dask.recipes.product import blocks
from btc_dask.recipes.product.color import Palette, weighted_colors
from btc_dask.recipes.product.edges import Edges
from btc_dask.recipes.product.recipe import ProductRecipe
from btc_dask.runtime.budget import Reservation

_BYTES_PER_PIXEL = 22  # The picture, a copy without its borders, its masks, and eight to resample it.
_MOST_FROM_AN_IMAGE = 1024
#: Each part's length as a vector. These are the default weights, kept in the bytes for their precision.
_COLOR, _SHAPE, _TEXTURE = 1.0, 2.1, 0.7
_SHAPE_IN_CLUTTER = 0.9  # Where things lie on a shelf says little about them.


class ProductDescriptor:
    def __init__(self, recipe: ProductRecipe, codebooks: Codebooks) -> None:
        self._recipe, self._parts, self._bins = recipe, tuple(columns_of(recipe.parts).values()), recipe.bins
        self._stops = np.array([part.stop for part in self._parts])
        self._palette, self._edges = Palette(codebooks.parts["color"]), Edges(recipe.patterns)

    def __call__(self, image: ImageData) -> NDArray[np.uint8]:
        encoded, row = _blocks_of(image, self._recipe), np.zeros(self._bins, np.float32)
        importance, (color, shape, texture) = blocks.importance(encoded), self._parts
        colors, weights = weighted_colors(encoded, importance)
        self._palette(colors, weights, row[color])
        self._edges.shape(encoded, row[shape])
        self._edges.texture(encoded, importance, row[texture])
        shape_length = _SHAPE_IN_CLUTTER + encoded.isolation * (_SHAPE - _SHAPE_IN_CLUTTER)
        return _as_bytes(row, self._stops, (_COLOR, shape_length, _TEXTURE))


def training_vectors(
    image: ImageData, recipe: ProductRecipe, counts: Mapping[str, int], random: np.random.Generator
) -> dict[str, Vectors]:
    encoded = _blocks_of(image, recipe)
    colors, weights = weighted_colors(encoded, blocks.importance(encoded))
    ends = weights.cumsum(dtype=np.float64)
    draws = random.random(min(counts["color"], _MOST_FROM_AN_IMAGE, len(ends))) * ends[-1:]
    return {"color": np.rint(colors[ends.searchsorted(draws)]).astype(np.uint8)}


def _blocks_of(image: ImageData, recipe: ProductRecipe) -> blocks.BlockGrid:
    with Reservation(_BYTES_PER_PIXEL) as reservation:
        return blocks.encode(_pixels_of(image, recipe.max_side, reservation), recipe.without_additions)


def _pixels_of(image: ImageData, max_side: int, reservation: Reservation) -> Pixels:
    image = unpacked(image, max_side, reservation)  # A stream's blocks are not those of the framed object.
    picture = prepare(image, max_side, dc_only=True, outlined=True, reservation=reservation)
    return read_only(picture.pixels)


@kernel
def _as_bytes(row: Floats, stops: NDArray[np.int64], lengths: tuple[float, ...]) -> NDArray[np.uint8]:
    scaled, start = np.empty(len(row), np.uint8), 0
    for part in range(len(stops)):
        squares = 1e-30
        for at in range(start, stops[part]):
            squares += np.float64(row[at]) ** 2
        for at in range(start, stops[part]):
            scaled[at] = min(int(row[at] * (255 * lengths[part] / np.sqrt(squares)) + 0.5), 255)
        start = stops[part]
    return scaled
