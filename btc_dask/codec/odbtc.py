"""Ordered-dither BTC: each pixel has its own threshold, between its block's extremes."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from btc_dask.codec import tiles
from btc_dask.codec.extremes import put_extremes
from btc_dask.codec.tiles import Encoded, Pixels, color_at, grey
from btc_dask.kernels.jit import kernel
from btc_dask.kernels.lanes import LANES, store, where


def encode(pixels: Pixels, size: int) -> Encoded:
    return _encode(pixels, size, _dither_array(size))


@cache
def _dither_array(size: int) -> NDArray[np.int32]:
    """Bayer's matrix, in a tile's pixel order."""
    matrix = np.zeros((1, 1), np.int32)
    while len(matrix) < size:
        matrix = np.block([[4 * matrix, 4 * matrix + 2], [4 * matrix + 3, 4 * matrix + 1]])
    return matrix.reshape(size // 4, 4, size // 4, 4).swapaxes(1, 2).ravel()


@kernel
def _encode(pixels: Pixels, size: int, dither: NDArray[np.int32]) -> Encoded:
    tile, colors, words = tiles.allocate(pixels, size)
    for first in range(0, colors.shape[1], LANES):
        tiles.fill(tile, pixels, size, first)
        darkest, brightest, _ = put_extremes(colors, first, tile)
        for pixel in range(len(tile)):
            above = (grey(color_at(tile, pixel)) - darkest) * (len(tile) - 1)
            store(tile, pixel * LANES, where(above >= (brightest - darkest) * dither[pixel], 1, 0))
        tiles.put_bits(words, first, tile)
    return colors, words
