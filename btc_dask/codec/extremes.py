"""The quantisers that EDBTC and ODBTC share: each block's minimum and maximum."""

import numpy as np
from numpy.typing import NDArray

from btc_dask.codec.tiles import Tile, channels, grey, put_colors
from btc_dask.kernels.jit import inlined
from btc_dask.kernels.lanes import LANES, Vector, bytewise_max, bytewise_min, load, repeat


@inlined
def put_extremes(colors: NDArray[np.uint32], first: int, tile: Tile) -> tuple[Vector, Vector, Vector]:
    """Store the per-channel extremes, and return the grey minimum, maximum and sum."""
    low = high = load(tile, 0)
    darkest = brightest = grey(channels(low))
    grey_sum = repeat(0)
    for pixel in range(len(tile)):
        packed = load(tile, pixel * LANES)
        low, high, level = bytewise_min(low, packed), bytewise_max(high, packed), grey(channels(packed))
        darkest, brightest = min(darkest, level), max(brightest, level)
        grey_sum += level
    put_colors(colors, first, channels(low), channels(high))
    return darkest, brightest, grey_sum
