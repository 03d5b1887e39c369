"""Classic BTC in its absolute-moment form: threshold at the mean, and keep each side's mean."""

import numpy as np

from btc_dask.codec import means, tiles
from btc_dask.codec.tiles import Encoded, Pixels, color_at, grey
from btc_dask.kernels.jit import kernel
from btc_dask.kernels.lanes import LANES, store, where


@kernel
def encode(pixels: Pixels, size: int) -> Encoded:
    tile, colors, words = tiles.allocate(pixels, size)
    bits, area = np.empty_like(tile), len(tile)
    for first in range(0, colors.shape[1], LANES):
        tiles.fill(tile, pixels, size, first)
        sums = means.block_sums(tile)
        for pixel in range(area):
            store(bits, pixel * LANES, where(grey(color_at(tile, pixel)) * area >= grey(sums), 1, 0))
        high_sums, count = means.sums_at_one(tile, bits)
        low, high = means.side_means(high_sums, count, sums, area)
        tiles.put_colors(colors, first, low, high)
        tiles.put_bits(words, first, bits)
    return colors, words
