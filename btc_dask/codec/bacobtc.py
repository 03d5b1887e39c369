"""BTC with a binary ant colony (Chen, Chang, Lin and Hsu, 2018).

One ant per pixel keeps the bit with more pheromone, and pheromone is 1/MSE. While the two colours
are fixed the MSE is a sum over pixels, so from any random start each ant ends on the nearer colour.
That closed form is computed directly. A colony pass then lets each ant, in raster order, choose again with
both colours re-estimated, which can only lower the MSE.
"""

import numpy as np

from btc_dask.codec import means, tiles
from btc_dask.codec.tiles import Color, Encoded, Pixels, Tile, color_at
from btc_dask.kernels.jit import inlined, kernel
from btc_dask.kernels.lanes import LANES, Vector, load, repeat, store, where


@kernel
def encode(pixels: Pixels, size: int, passes: int) -> Encoded:
    tile, colors, words = tiles.allocate(pixels, size)
    bits = np.empty_like(tile)
    for first in range(0, colors.shape[1], LANES):
        tiles.fill(tile, pixels, size, first)
        sums = means.block_sums(tile)
        red = _split_channel(tile, 0, sums[0])
        green = _split_channel(tile, 8, sums[1])
        blue = _split_channel(tile, 16, sums[2])
        low, high = (red[0], green[0], blue[0]), (red[1], green[1], blue[1])
        for pixel in range(len(tile)):
            color = color_at(tile, pixel)
            store(bits, pixel * LANES, where(_error(high, color, 1) < _error(low, color, 1), 1, 0))
        if passes:
            low, high = _colony(tile, bits, sums, size, passes)
        tiles.put_colors(colors, first, low, high)
        tiles.put_bits(words, first, bits)
    return colors, words


@inlined
def _split_channel(tile: Tile, shift: int, block_sum: Vector) -> tuple[Vector, Vector]:
    """Equation 1: the means of a channel's values below, and at or above, its own mean."""
    high_sum = count = repeat(0)
    for pixel in range(len(tile)):
        value = (load(tile, pixel * LANES) >> shift) & 255
        is_high = value * len(tile) >= block_sum
        high_sum += where(is_high, value, 0)
        count += where(is_high, 1, 0)
    return means.channel_means(high_sum, count, block_sum, len(tile))


@inlined
def _error(color: Color, sums: Color, count: Vector) -> Vector:
    """The squared error of `count` pixels drawn as `color`, less the squares of the pixels."""
    return (
        color[0] * (color[0] * count - 2 * sums[0])
        + color[1] * (color[1] * count - 2 * sums[1])
        + color[2] * (color[2] * count - 2 * sums[2])
    )


@inlined
def _block_error(high_sums: Color, count: Vector, sums: Color, area: int) -> Vector:
    low, high = means.side_means(high_sums, count, sums, area)
    return _error(high, high_sums, count) + _error(low, means.add(sums, high_sums, -1), area - count)


@inlined
def _colony(tile: Tile, bits: Tile, sums: Color, size: int, passes: int) -> tuple[Color, Color]:
    area = len(tile)
    high_sums, count = means.sums_at_one(tile, bits)
    error = _block_error(high_sums, count, sums, area)
    for _ in range(passes):
        for ant in range(area):
            pixel = tiles.place_of(ant // size, ant % size, size)
            color, bit = color_at(tile, pixel), load(bits, pixel * LANES)
            flip = 1 - 2 * bit
            flipped = _block_error(means.add(high_sums, color, flip), count + flip, sums, area)
            wins = flipped < error + bit  # A tie gives 0.
            change = where(wins, flip, 0)
            store(bits, pixel * LANES, bit + change)
            high_sums, count = means.add(high_sums, color, change), count + change
            error = where(wins, flipped, error)
    return means.side_means(high_sums, count, sums, area)
