"""Shrink a picture by area averaging.

Pillow's `resize` would cost more than decoding a 512 px JPEG does. This one is also defined in
integers, here, so that no library upgrade can change an index's features.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from btc_dask.codec.tiles import Pixels
from btc_dask.jit import inlined, kernel, read_only
from btc_dask.lanes import LANES, Vector, gather_quads, load, repeat, store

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
    if width < LANES:
        pixels = np.pad(pixels, ((0, 0), (0, LANES - width)))
    shrunk = _shrink(read_only(pixels), *_coverage(height, new_height), *_coverage(width, new_width))
    return shrunk[:new_height, :new_width]


@lru_cache(maxsize=256)
def _coverage(old: int, new: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """For each new pixel, its first old one, and the 256ths that it takes of four from there.

    Both are padded to whole vectors with repeats of the last pixel.
    """
    pixel = np.minimum(np.arange(-(-new // LANES) * LANES), new - 1)
    first = pixel * old // new
    covered = np.clip((first + np.arange(5)[:, None]) * new - pixel * old, 0, old)
    weights = np.diff((512 * covered + old) // (2 * old), axis=0)
    return first.astype(np.int32), weights.astype(np.int32)


@inlined
def _weigh(sums: tuple[Vector, Vector], pixels: Vector, weight: Vector) -> tuple[Vector, Vector]:
    # Weights sum to 256, so red and blue can share a lane without meeting.
    return sums[0] + (pixels & _RED_BLUE) * weight, sums[1] + (pixels & _GREEN) * weight


@inlined
def _rounded(sums: tuple[Vector, Vector]) -> Vector:
    return (sums[0] + 0x800080) >> 8 & _RED_BLUE | (sums[1] + 0x8000) >> 8 & _GREEN


@kernel
def _shrink(
    pixels: Pixels,
    tops: NDArray[np.int32],
    row_weights: NDArray[np.int32],
    lefts: NDArray[np.int32],
    column_weights: NDArray[np.int32],
) -> Pixels:
    height, width = pixels.shape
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
