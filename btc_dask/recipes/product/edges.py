"""The `shape` and `texture` parts: what the blocks' bitmaps say, whatever their colours.

A bitmap and its complement count alike, so a black shoe on white has the shape of a white one on black.
"""

import numpy as np
from numpy.typing import NDArray

from btc_dask.kernels.distances import Floats
from btc_dask.kernels.jit import inlined, kernel
from btc_dask.recipes.product.blocks import GRID, MASK, PICTURE, BlockGrid, contrast
from btc_dask.recipes.product.recipe import CONTRAST_LEVELS, ROUGHNESS_LEVELS, SHAPE_COLUMNS, SHAPE_ROWS

#: Places between two bins are in 256ths.
Table = NDArray[np.int32]

_OUTLINE = 3.0  # An edge of the mask counts this many times the same edge in the picture.


class Edges:
    """Tables over all 65,536 bitmaps and all 256 contrasts."""

    def __init__(self, directions: int) -> None:
        flat = np.unpackbits(np.arange(2**16, dtype="<u2").view(np.uint8), bitorder="little")
        bits = np.ascontiguousarray(flat.reshape(-1, 16).T).reshape(4, 4, -1).view(np.int8)
        offsets = np.array([-3, -1, 1, 3], np.int8)[:, None]
        across, down = ((bits.sum(axis, np.int8) * offsets).sum(0, np.int8) for axis in (0, 1))
        y, x = np.mgrid[-16:17, -16:17]
        by_slope = np.rint([np.arctan2(y, x) / np.pi * 256 * directions, 16 * np.hypot(y, x)])
        direction, sharpness = by_slope.astype(np.int32)[:, down + 16, across + 16]
        self._slopes = np.column_stack([direction % (256 * directions), sharpness])
        # One straight edge parts 4 pairs of neighbouring pixels, and noise parts 12.
        parted = np.add(*((np.diff(bits, axis=axis) != 0).sum((0, 1), np.int32) for axis in (0, 1)))
        self._roughness = _places((parted - 4) / 2.5, ROUGHNESS_LEVELS)
        self._levels = _places(np.log2(np.arange(256) + 0.5), CONTRAST_LEVELS)
        self._rows, self._columns = _pooling(SHAPE_ROWS), _pooling(2 * SHAPE_COLUMNS)

    def shape(self, blocks: BlockGrid, part: Floats) -> None:
        _shape(blocks, self._slopes, self._rows, self._columns, part.reshape(SHAPE_ROWS, SHAPE_COLUMNS, -1))

    def texture(self, blocks: BlockGrid, importance: Floats, part: Floats) -> None:
        _texture(blocks, importance, self._levels, self._roughness, part)


def _places(values: NDArray[np.float64], bins: int) -> Table:
    return np.rint(256 * values).clip(0, 256 * (bins - 1) - 1).astype(np.int32)


def _pooling(cells: int) -> Floats:
    """`(GRID, cells)`: each block's share in each cell. The cells overlap, so a shift changes little."""
    gaps = (np.arange(GRID)[:, None] + 0.5) / GRID - (np.arange(cells) + 0.5) / cells
    bells = np.rint(1024 * np.exp(-0.5 * (gaps / 0.08) ** 2))
    return (bells / bells.sum(axis=0)).astype(np.float32)


@inlined
def _between(place: int) -> tuple[int, float]:
    """The lower of two bins, and the upper one's share."""
    return place >> 8, np.float32(place & 255) * np.float32(1 / 256)  # type: ignore[return-value]


@kernel
def _shape(blocks: BlockGrid, slopes: Table, rows: Floats, columns: Floats, part: Floats) -> None:
    directions, across = part.shape[2], 2 * SHAPE_COLUMNS
    cells = np.zeros((SHAPE_ROWS, directions * across), np.float32)
    for y in range(GRID):
        line = np.zeros(directions * across, np.float32)
        for x in range(GRID):
            belongs = np.float32(blocks.colors[1, MASK, y, x] & 255) * np.float32(1 / 255)
            if not belongs:
                continue
            for layer in (PICTURE, MASK):
                place, sharpness = slopes[blocks.bitmaps[layer, y, x]]
                step = np.float32(contrast(blocks, layer, y, x) / 255)
                weight = sharpness * (belongs * np.sqrt(2 * step) if layer == PICTURE else _OUTLINE * step)
                if weight:
                    lower, share = _between(place)
                    upper = lower + 1 if lower + 1 < directions else 0
                    for direction, amount in ((lower, weight * (1 - share)), (upper, weight * share)):
                        for column in range(across):
                            line[np.uint64(direction * across + column)] += (
                                np.float32(amount) * columns[x, column]
                            )
        for row in range(SHAPE_ROWS):
            for at in range(len(line)):
                cells[row, at] += rows[y, row] * line[at]
    for row in range(SHAPE_ROWS):
        for column in range(SHAPE_COLUMNS):
            for direction in range(directions):
                # The stronger of a bin and its mirror image: the same for a photo and its reflection.
                mirrored = -direction % directions * across + across - 1 - column
                stronger = max(cells[row, direction * across + column], cells[row, mirrored])
                part[row, column, direction] = np.sqrt(stronger)


@kernel
def _texture(blocks: BlockGrid, importance: Floats, levels: Table, roughness: Table, part: Floats) -> None:
    for y in range(GRID):
        for x in range(GRID):
            weight = importance[y, x]
            if weight:
                level, higher = _between(levels[contrast(blocks, PICTURE, y, x)])
                kind, rougher = _between(roughness[blocks.bitmaps[PICTURE, y, x]])
                at = level * ROUGHNESS_LEVELS + kind
                for first, share in (
                    (at, weight - weight * higher),
                    (at + ROUGHNESS_LEVELS, weight * higher),
                ):
                    part[first] += share - share * rougher
                    part[first + 1] += share * rougher
    for at in range(len(part)):
        part[at] = np.sqrt(part[at])
