"""Blocks side by side in SIMD lanes, so that an encoder reads like the equations for one block.

A tile holds `LANES` blocks: `tile[p, lane]` is pixel p of that lane's block, as red, green and blue
in the three low bytes. Pixels are ordered by 4x4 cell, then row by row within the cell; sixteen of
them make one word of the bitmap.
"""

import numpy as np
from numpy.typing import NDArray

from btc_dask.kernels.jit import inlined
from btc_dask.kernels.lanes import LANES, Vector, gather_quads, lane_numbers, load, quotient, store

Color = tuple[Vector, Vector, Vector]
Pixels = NDArray[np.uint32]
Tile = NDArray[np.int32]
#: Low and high colours, `(2, blocks)`, and bitmap words, `(cells, blocks)`, both padded to whole tiles.
Encoded = tuple[NDArray[np.uint32], NDArray[np.uint16]]


@inlined
def allocate(pixels: Pixels, size: int) -> tuple[Tile, NDArray[np.uint32], NDArray[np.uint16]]:
    """A tile to work in, and the two arrays of `Encoded`."""
    area = size * size
    blocks = (pixels.size // area + LANES - 1) // LANES * LANES
    return (
        np.empty((area, LANES), np.int32),
        np.empty((2, blocks), np.uint32),
        np.empty((area // 16, blocks), np.uint16),
    )


@inlined
def fill(tile: Tile, pixels: Pixels, size: int, first: int) -> None:
    """Load the blocks from number `first` on; lanes past the last block repeat it."""
    height, width = pixels.shape
    across = width // size
    block = min(lane_numbers() + first, height // size * across - 1)
    row = quotient(block, across)
    corner = (row * width + block - row * across) * size
    at = 0
    for top in range(0, size, 4):
        for left in range(0, size, 4):
            for y in range(top, top + 4):
                a, b, c, d = gather_quads(pixels, corner + (y * width + left))
                store(tile, at, a)
                store(tile, at + LANES, b)
                store(tile, at + 2 * LANES, c)
                store(tile, at + 3 * LANES, d)
                at += 4 * LANES


@inlined
def place_of(y: int, x: int, size: int) -> int:
    """Where in a tile a block's pixel is."""
    return 16 * (y // 4 * (size // 4) + x // 4) + 4 * (y % 4) + x % 4


@inlined
def channels(packed: Vector) -> Color:
    return packed & 255, (packed >> 8) & 255, (packed >> 16) & 255


@inlined
def color_at(tile: Tile, pixel: int) -> Color:
    return channels(load(tile, pixel * LANES))


@inlined
def grey(color: Color) -> Vector:
    """Three times the papers' inter-band average, which keeps it an integer."""
    return color[0] + color[1] + color[2]


@inlined
def put_colors(colors: NDArray[np.uint32], first: int, low: Color, high: Color) -> None:
    store(colors, first, low[0] | low[1] << 8 | low[2] << 16)
    store(colors, colors.shape[1] + first, high[0] | high[1] << 8 | high[2] << 16)


@inlined
def put_bits(words: NDArray[np.uint16], first: int, bits: Tile) -> None:
    """Pack a tile of zeros and ones, the first pixel of each cell in the lowest bit."""
    for cell in range(len(words)):
        word = load(bits, cell * 16 * LANES)
        for place in range(1, 16):
            word |= load(bits, (cell * 16 + place) * LANES) << place
        store(words, cell * words.shape[1] + first, word)
