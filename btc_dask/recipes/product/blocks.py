"""The framed object and its mask as overlapping BTC blocks.

One grid of blocks misses every edge that falls between two of them. Four grids, half a block
apart, were worth as much as twice the resolution, and do not need a photo that has it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from btc_dask.codec import btc
from btc_dask.codec.tiles import Pixels
from btc_dask.kernels.jit import borrowing, kernel, read_only
from btc_dask.kernels.lanes import count_ones
from btc_dask.recipes.product.framing import SIDE, frame

#: Blocks along a side.
GRID = SIDE // 2 - 1
PICTURE, MASK = 0, 1
#: How quickly a block counts for less away from the centre, of an object and of a cluttered photo.
_FOCUS_ON_OBJECT, _FOCUS_IN_CLUTTER = 4, 11


class BlockGrid(NamedTuple):
    #: `(low or high, PICTURE or MASK, GRID, GRID)`, packed as pixels are. The mask is grey.
    colors: NDArray[np.uint32]
    #: `(PICTURE or MASK, GRID, GRID)`: the 4x4 bitmaps.
    bitmaps: NDArray[np.uint16]
    isolation: float


def encode(pixels: Pixels, without_additions: bool) -> BlockGrid:
    framed = frame(pixels, without_additions)
    colors, bitmaps = btc.encode(read_only(_side_by_side(framed.pixels)), 4)
    return BlockGrid(colors.reshape(2, 2, GRID, GRID), bitmaps.reshape(2, GRID, GRID), framed.isolation)


@kernel
def _side_by_side(framed: Pixels) -> Pixels:
    """Each overlapping block in a place of its own: the picture's above the mask's."""
    side = 4 * GRID
    spread = np.empty((2 * side, side), np.uint32)
    for y in range(side):
        source, picture, mask = framed[y // 4 * 2 + y % 4], spread[y], spread[side + y]
        for block in range(GRID):
            for x in range(4):
                picture[4 * block + x] = source[2 * block + x]
        for x in range(side):
            mask[x] = (picture[x] >> 24) * 0x010101
    return spread


@borrowing
def contrast(blocks: BlockGrid, layer: int, y: int, x: int) -> int:
    """Between a block's two colours, in the channel where they differ most."""
    low, high, most = np.int64(blocks.colors[0, layer, y, x]), np.int64(blocks.colors[1, layer, y, x]), 0
    for shift in (0, 8, 16):
        most = max(most, abs((high >> shift & 255) - (low >> shift & 255)))
    return most


@borrowing
def object_share(blocks: BlockGrid, y: int, x: int, pixels: int) -> float:
    """How much of a block is object, counting only the pixels whose bits are set in `pixels`."""
    mask = np.int64(blocks.bitmaps[MASK, y, x])
    low, high = np.int64(blocks.colors[0, MASK, y, x] & 255), np.int64(blocks.colors[1, MASK, y, x] & 255)
    return (low * count_ones(pixels & ~mask) + high * count_ones(pixels & mask)) * (1 / (16 * 255))


@kernel
def importance(blocks: BlockGrid) -> NDArray[np.float32]:
    """`(GRID, GRID)`: most for central blocks, and little for those with background in them."""
    focus = _FOCUS_IN_CLUTTER + blocks.isolation * (_FOCUS_ON_OBJECT - _FOCUS_IN_CLUTTER)
    bell = np.empty(GRID)
    for at in range(GRID):
        bell[at] = 1 / (1 + focus / 4 * ((at + 0.5) / GRID - 0.5) ** 2) ** 4
    weights = np.empty((GRID, GRID), np.float32)
    for y in range(GRID):
        for x in range(GRID):
            weights[y, x] = bell[y] * bell[x] * object_share(blocks, y, x, 0xFFFF) ** 2
    return weights
