"""Shrink a picture by area averaging.

Pillow's `resize` would cost more than decoding a 512 px JPEG does. This one is also defined in
integers, here, so that no library upgrade can change an index's features.
"""

import numpy as np
from numpy.typing import NDArray

from btc_dask.codec.tiles import Pixels
from btc_dask.kernels.jit import inlined, kernel, read_only
from btc_dask.kernels.lanes import LANES, Vector, gather_quads, load, repeat, store

_RED_BLUE, _GREEN = 0xFF00FF, 0xFF00


def working_size(size: tuple[int, int], max_side: int) -> tuple[int, int]:
    """The width and height with the long side at most `max_side`; 0 means no limit."""
    longest = max(size)
    if not max_side or longest <= max_side:
        return size
    width, height = (max(1, (2 * side * max_side + longest) // (2 * longest)) for side in size)
    return width, height


def shrink(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """Reduce to `size` (width, height), which must be at least a third of the present size."""
    (height, width), (new_width, new_height) = pixels.shape, size
    if (width, height) == size:
        return pixels
    padded = np.pad(pixels, ((0, 0), (0, LANES - width))) if width < LANES else pixels
    return _shrink(read_only(padded), width, new_height, new_width)[:new_height, :new_width]


@kernel
def _taps(old: int, new: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """For each new pixel, its first old one, and the 256ths that it takes of four from there.

    Both are padded to whole vectors with repeats of the last pixel.
    """
    padded = -(-new // LANES) * LANES
    firsts, weights = np.empty(padded, np.int32), np.empty((4, padded), np.int32)
    for place in range(padded):
        start = min(place, new - 1) * old
        firsts[place], given = start // new, 0
        for tap in range(4):
            covered = min((firsts[place] + tap + 1) * new - start, old)
            weights[tap, place] = (512 * covered + old) // (2 * old) - given
            given += weights[tap, place]
    return firsts, weights


@inlined
def _weigh(sums: tuple[Vector, Vector], pixels: Vector, weight: Vector) -> tuple[Vector, Vector]:
    # Weights sum to 256, so red and blue can share a lane without meeting.
    return sums[0] + (pixels & _RED_BLUE) * weight, sums[1] + (pixels & _GREEN) * weight


@inlined
def _rounded(sums: tuple[Vector, Vector]) -> Vector:
    return (sums[0] + 0x800080) >> 8 & _RED_BLUE | (sums[1] + 0x8000) >> 8 & _GREEN


@kernel
def _shrink(pixels: Pixels, old_width: int, new_height: int, new_width: int) -> Pixels:
    height, width = pixels.shape
    (tops, row_weights), (lefts, column_weights) = (
        _taps(height, new_height),
        _taps(old_width, new_width),
    )
    across = len(lefts)
    shrunk = np.empty((len(tops), across), np.uint32)
    row = np.zeros(width + 4, np.uint32)
    for y in range(len(tops)):
        for start in range(0, width, LANES):
            x = min(start, width - LANES)
            sums = repeat(0), repeat(0)
            for tap in range(4):
                at = min(tops[y] + tap, height - 1) * width + x
                sums = _weigh(sums, load(pixels, at), row_weights[tap, y])
            store(row, x, _rounded(sums))
        for x in range(0, across, LANES):
            quad = gather_quads(row, load(lefts, x))
            sums = repeat(0), repeat(0)
            for tap in range(4):
                sums = _weigh(sums, quad[tap], load(column_weights, tap * across + x))
            store(shrunk, y * across + x, _rounded(sums))
    return shrunk
