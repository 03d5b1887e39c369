"""Error-diffusion BTC (Guo, Prasetyo and Chen, 2015), for any diffusion kernel.

The paper's raster scan is serial: each pixel waits for the one on its left. But a row needs only
the next three pixels of the rows above, so with row y trailing row y-1 by four pixels every row can
advance at once. The rows of that wavefront fill the SIMD lanes, and the bits are the raster scan's.

Grey levels carry 14 fractional bits. A pixel's error is divided by the kernel's divisor once,
toward zero, and each neighbour receives that share times its weight.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from btc_dask.codec import tiles
from btc_dask.codec.extremes import put_extremes
from btc_dask.codec.settings import DIFFUSION_KERNELS
from btc_dask.codec.tiles import Encoded, Pixels, channels, grey
from btc_dask.kernels.jit import inlined, kernel
from btc_dask.kernels.lanes import (
    LANES,
    gather_quads,
    lane_numbers,
    load,
    quotient,
    store,
    store_quads,
    where,
)

# No error exceeds the grey range, and 765 * 2**14 stays within what `quotient` divides exactly.
FRACTION_BITS = 14
_HISTORY = 16  # Ticks for which a share is needed: three rows of four, and three pixels more.
_MARGIN = LANES  # Rows of no error above the image.
_THRESHOLD, _DARKEST, _BRIGHTEST, _INSIDE, _CELL = range(4, 9)  # Of `front`; 0 to 3 are its greys.


def encode(pixels: Pixels, size: int, kernel_name: str) -> Encoded:
    return _encode(pixels, size, *_taps(kernel_name))


@cache
def _taps(name: str) -> tuple[NDArray[np.int32], int]:
    """Each neighbour that sends error as (rows up, ticks ago, weight), and the divisor."""
    right, *below = DIFFUSION_KERNELS[name]
    taps = [(0, dx, weight) for dx, weight in enumerate(right, 1)]
    for dy, row in enumerate(below, 1):
        taps += [(dy, 4 * dy + dx, weight) for dx, weight in enumerate(row, -(len(row) // 2))]
    return np.array([tap for tap in taps if tap[2]], np.int32), sum(tap[2] for tap in taps)


@kernel
def _encode(pixels: Pixels, size: int, taps: NDArray[np.int32], divisor: int) -> Encoded:
    tile, colors, words = tiles.allocate(pixels, size)
    levels = np.empty((colors.shape[1], 4), np.int32)
    for first in range(0, len(levels), LANES):
        tiles.fill(tile, pixels, size, first)
        darkest, brightest, grey_sum = put_extremes(colors, first, tile)
        mean = grey_sum * ((1 << FRACTION_BITS) // (size * size))
        darkest, brightest = darkest << FRACTION_BITS, brightest << FRACTION_BITS
        store_quads(levels, 4 * first, (mean, darkest, brightest, mean))
    _diffuse(pixels, int(np.log2(size)), levels, taps, divisor, words)
    return colors, words


@inlined
def _diffuse(
    pixels: Pixels,
    shift: int,
    levels: NDArray[np.int32],
    taps: NDArray[np.int32],
    divisor: int,
    words: NDArray[np.uint16],
) -> None:
    """Sweep the wavefront over the image. At each step, row y is on its quad number step - y."""
    height, width = pixels.shape
    quads = width // 4
    rows = _MARGIN + height + LANES
    shares = np.zeros((_HISTORY, rows), np.int32)
    front = np.zeros((_CELL + 1, rows), np.int32)
    sources = np.empty(len(taps), np.int64)
    for step in range(quads + height - 1):
        # A row stays for one quad past the right edge, to leave zeros for the row below it.
        top, bottom = max(step - quads, 0), min(step + 1, height)
        _advance(front, pixels, shift, levels, step, top, bottom)
        for place in range(4):
            tick = 4 * step + place
            for tap in range(len(taps)):
                sources[tap] = ((tick - taps[tap, 1]) % _HISTORY) * rows - taps[tap, 0]
            for y in range(_MARGIN + top, _MARGIN + bottom, LANES):
                value = load(front, place * rows + y)
                for tap in range(len(taps)):
                    value += load(shares, sources[tap] + y) * taps[tap, 2]
                bit = value >= load(front, _THRESHOLD * rows + y)
                output = where(bit, load(front, _BRIGHTEST * rows + y), load(front, _DARKEST * rows + y))
                share = quotient(value - output, divisor) & load(front, _INSIDE * rows + y)
                store(shares, (tick % _HISTORY) * rows + y, share)
                cell = load(front, _CELL * rows + y) >> 1 | where(bit, 1 << 15, 0)
                store(front, _CELL * rows + y, cell)
        _collect(words, front, width, shift, step, max(step - quads + 1, 0), bottom)


@inlined
def _advance(
    front: NDArray[np.int32],
    pixels: Pixels,
    shift: int,
    levels: NDArray[np.int32],
    step: int,
    top: int,
    bottom: int,
) -> None:
    """Load each row's next four greys and its block's levels."""
    height, width = pixels.shape
    rows = front.shape[1]
    for first in range(top + (bottom - top - 1) // LANES * LANES, top - 1, -LANES):
        at = _MARGIN + first
        y = min(lane_numbers() + first, height - 1)
        unbounded = (step - y) << 2
        x = min(max(unbounded, 0), width - 4)
        store(front, _INSIDE * rows + at, where((unbounded >= 0) & (unbounded < width), -1, 0))
        a, b, c, d = gather_quads(pixels, y * width + x)
        store(front, at, grey(channels(a)) << FRACTION_BITS)
        store(front, rows + at, grey(channels(b)) << FRACTION_BITS)
        store(front, 2 * rows + at, grey(channels(c)) << FRACTION_BITS)
        store(front, 3 * rows + at, grey(channels(d)) << FRACTION_BITS)
        block = (y >> shift) * (width >> shift) + (x >> shift)
        threshold, darkest, brightest, _ = gather_quads(levels, block << 2)
        store(front, _THRESHOLD * rows + at, threshold)
        store(front, _DARKEST * rows + at, darkest)
        store(front, _BRIGHTEST * rows + at, brightest)
        # The row above has just left this quad. It hands down its last sixteen bits, so the
        # fourth row of a cell ends up holding the whole cell. (Hence bottom-up order.)
        store(front, _CELL * rows + at, load(front, _CELL * rows + at - 1))


@inlined
def _collect(
    words: NDArray[np.uint16],
    front: NDArray[np.int32],
    width: int,
    shift: int,
    step: int,
    top: int,
    bottom: int,
) -> None:
    """Move the cells that this step completed to their blocks."""
    within = (1 << shift) - 1
    for y in range(top | 3, bottom, 4):
        x = (step - y) << 2
        cell = ((y & within) >> 2 << (shift - 2)) + ((x & within) >> 2)
        block = (y >> shift) * (width >> shift) + (x >> shift)
        words[np.uintp(cell), np.uintp(block)] = front[_CELL, np.uintp(_MARGIN + y)]
