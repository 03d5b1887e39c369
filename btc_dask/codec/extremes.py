"""The quantisers that EDBTC and ODBTC share: each block's minimum and maximum."""

import numpy as np
from numpy.typing import NDArray

from btc_dask.codec.tiles import Tile, color_at, grey, put_colors
from btc_dask.jit import inlined
from btc_dask.lanes import Vector, repeat


@inlined
def put_extremes(colors: NDArray[np.uint32], first: int, tile: Tile) -> tuple[Vector, Vector, Vector]:
    """Store the per-channel extremes, and return the grey minimum, maximum and sum."""
    low = high = color_at(tile, 0)
    darkest = brightest = grey(low)
    grey_sum = repeat(0)
    for pixel in range(len(tile)):
        color = color_at(tile, pixel)
        low = min(low[0], color[0]), min(low[1], color[1]), min(low[2], color[2])
        high = max(high[0], color[0]), max(high[1], color[1]), max(high[2], color[2])
        level = grey(color)
        darkest, brightest = min(darkest, level), max(brightest, level)
        grey_sum += level
    put_colors(colors, first, low, high)
    return darkest, brightest, grey_sum
