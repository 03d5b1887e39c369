"""The quantisers that BTC and BACOBTC share: the mean colour of each side of a block."""

from btc_dask.codec.tiles import Color, Tile, color_at
from btc_dask.kernels.jit import inlined
from btc_dask.kernels.lanes import LANES, Vector, load, quotient, repeat, where


@inlined
def add(sums: Color, color: Color, times: Vector) -> Color:
    return sums[0] + color[0] * times, sums[1] + color[1] * times, sums[2] + color[2] * times


@inlined
def block_sums(tile: Tile) -> Color:
    sums = repeat(0), repeat(0), repeat(0)
    for pixel in range(len(tile)):
        sums = add(sums, color_at(tile, pixel), 1)
    return sums


@inlined
def sums_at_one(tile: Tile, bits: Tile) -> tuple[Color, Vector]:
    """The sum and the number of the pixels whose bit is set."""
    sums, count = (repeat(0), repeat(0), repeat(0)), repeat(0)
    for pixel in range(len(tile)):
        bit = load(bits, pixel * LANES)
        sums = add(sums, color_at(tile, pixel), bit)
        count += bit
    return sums, count


@inlined
def _side_mean(side_sum: Vector, count: Vector, block_sum: Vector, area: int) -> Vector:
    """Rounded half up. A side with no pixels takes the block's mean."""
    empty = count < 1
    side_sum, count = where(empty, block_sum, side_sum), where(empty, area, count)
    return quotient(side_sum + (count >> 1), count)


@inlined
def channel_means(high_sum: Vector, count: Vector, block_sum: Vector, area: int) -> tuple[Vector, Vector]:
    """One channel's low and high means, given the sum and the number of its high values."""
    low = _side_mean(block_sum - high_sum, area - count, block_sum, area)
    return low, _side_mean(high_sum, count, block_sum, area)


@inlined
def side_means(high_sums: Color, count: Vector, sums: Color, area: int) -> tuple[Color, Color]:
    red = channel_means(high_sums[0], count, sums[0], area)
    green = channel_means(high_sums[1], count, sums[1], area)
    blue = channel_means(high_sums[2], count, sums[2], area)
    return (red[0], green[0], blue[0]), (red[1], green[1], blue[1])
