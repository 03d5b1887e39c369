"""The `color` part: both colours of the object's blocks, each spread over the codewords near it."""

import numpy as np
from numpy.typing import NDArray

from btc_dask.kernels.distances import Floats
from btc_dask.kernels.jit import kernel
from btc_dask.kernels.lanes import LANES, load, repeat, store, total
from btc_dask.kernels.vq import Vectors
from btc_dask.recipes.product.blocks import GRID, PICTURE, BlockGrid, object_share

# The colour space is lightness, red-green and yellow-blue, a quarter of a level to the unit so that
# it fits a byte. Chroma is rooted: people tell beige from grey more surely than red from redder.
_CHROMA_GAIN, _NEUTRAL = 2.2 * 128**0.5 / 4, 8
#: A colour's own reach tells one shade from the next. The wide one makes all the reds alike.
_NEAR, _WIDE = 3.0, 8.0
_FAR_AWAY = 1e4  # Pads the codebook to whole vectors.


@kernel
def weighted_colors(blocks: BlockGrid, importance: Floats) -> tuple[Floats, Floats]:
    """`(count, 3)` colours and their weights. Every other row of blocks already covers each pixel."""
    colors, weights = np.empty((GRID * GRID, 3), np.float32), np.empty(GRID * GRID, np.float32)
    count = 0
    for y in range(0, GRID, 2):
        for x in range(GRID):
            bitmap = np.int64(blocks.bitmaps[PICTURE, y, x])
            for side, pixels in enumerate((bitmap ^ 0xFFFF, bitmap)):
                weights[count] = importance[y, x] * object_share(blocks, y, x, pixels)
                if weights[count] > 1e-4:
                    packed = np.int64(blocks.colors[side, PICTURE, y, x])
                    red, green, blue = packed & 255, packed >> 8 & 255, packed >> 16 & 255
                    redness, yellowness = np.float32(red - green), np.float32((red + green) / 2 - blue)
                    square = np.float32(redness * redness + yellowness * yellowness + _NEUTRAL**2)
                    gain = np.float32(_CHROMA_GAIN) / np.sqrt(np.sqrt(square))
                    colors[count, 0] = (red + 2 * green + blue) / 16
                    colors[count, 1] = 128 + gain * redness
                    colors[count, 2] = 128 + gain * yellowness
                    count += 1
    return colors[:count], weights[:count]


class Palette:
    """A codebook as the kernels take it."""

    def __init__(self, codebook: Vectors) -> None:
        words = len(codebook)
        self._axes = np.full((3, -(-words // LANES) * LANES), _FAR_AWAY, np.float32)
        self._axes[:, :words] = codebook.T
        self._widening = np.stack([self._spread(word[None], np.ones(1), _WIDE) for word in codebook])

    def __call__(self, colors: Floats, weights: Floats, part: Floats) -> None:
        _combine(_spread(colors, weights, self._axes, _NEAR), self._widening, part)

    def _spread(self, colors: Vectors, weights: NDArray[np.float64], reach: float) -> Floats:
        return _spread(colors.astype(np.float32), weights.astype(np.float32), self._axes, reach)


@kernel
def _spread(colors: Floats, weights: Floats, axes: Floats, reach: float) -> Floats:
    """Share each weight among the codewords by (1 + d²/16r²)^-8, a bell that needs no exponential."""
    words, width = axes.shape[1], np.float32(16 * reach * reach)
    histogram, nearness = np.zeros(words, np.float32), np.empty(words, np.float32)
    for at in range(len(colors)):
        sums = repeat(np.float32(0))
        for word in range(0, words, LANES):
            squares = repeat(width)
            for axis in range(3):
                gap = load(axes, axis * words + word) - colors[at, axis]
                squares += gap * gap
            bell = max(width / squares, np.float32(1e-3))  # Keeps clear of slow, subnormal floats.
            for _ in range(3):
                bell = bell * bell
            store(nearness, word, bell)
            sums += bell
        share = weights[at] / total(sums)
        for word in range(0, words, LANES):
            store(histogram, word, load(histogram, word) + load(nearness, word) * share)
    return histogram


@kernel
def _combine(near: Floats, widening: Floats, part: Floats) -> None:
    wide = np.zeros(len(near), np.float32)
    for word in range(len(part)):
        share = max(near[word], np.float32(1e-12))
        for other in range(len(near)):
            wide[other] += share * widening[word, other]
    for word in range(len(part)):
        part[word] = np.sqrt(near[word]) + np.sqrt(wide[word])
