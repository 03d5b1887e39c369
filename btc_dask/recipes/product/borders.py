"""Cutting off what was put around a photo: a keyline, bars of padding, or a frame."""

import numpy as np
from numpy.typing import NDArray

from btc_dask.codec.tiles import Pixels
from btc_dask.kernels.jit import kernel
from btc_dask.recipes.product.background import gap

#: At the top, bottom, left and right.
Margins = tuple[int, int, int, int]

_SMALLEST = 24  # Pixels on the short side, below which a picture is taken whole.
_TOLERANCE, _BLENDED = 16, 2  # Levels.
WHITE = 0xFFFFFF
_WIDEST_FRAME = 0.12  # Of the long side.


@kernel
def borders_of(pixels: Pixels) -> Margins:
    # A keyline is often too faint to be told from the background, so one pixel always goes.
    keyline = np.int64(min(pixels.shape) >= _SMALLEST)
    margins = keyline, keyline, keyline, keyline
    if not keyline:
        return margins
    inner = cropped(pixels, margins)
    top, bottom, left, right = _widths(inner.reshape(-1), *inner.shape)
    return top + 1, bottom + 1, left + 1, right + 1


@kernel
def cropped(pixels: Pixels, margins: Margins) -> Pixels:
    top, bottom, left, right = margins
    kept = np.empty((len(pixels) - top - bottom, pixels.shape[1] - left - right), np.uint32)
    for y in range(len(kept)):
        for x in range(kept.shape[1]):
            kept[y, x] = pixels[np.uint64(top + y), np.uint64(left + x)]
    return kept


@kernel
def _unlike(pixels: Pixels, color: int, start: int, step: int, count: int) -> float:
    """The share of a line of pixels that do not have this colour."""
    found = 0
    for at in range(count):
        found += gap(pixels[start + at * step], color) > _TOLERANCE
    return found / count


@kernel
def _bar(pixels: Pixels, corner: int, inward: int, lines: int, along: int, length: int) -> int:
    """How many lines of one side are of one colour, up to a straight edge of the full length."""
    color, third = np.int64(pixels[corner]), lines // 3
    for end in (corner, corner + (length - 1) * along):
        if _unlike(pixels, color, end + third * inward, inward, third) < 0.25:
            return 0
    for line in range(lines // 2 - 6):
        if _unlike(pixels, color, corner + line * inward, along, length) > 0.1:
            return line * (_unlike(pixels, color, corner + (line + 1) * inward, along, length) > 0.6)
    return 0


@kernel
def _frame(pixels: Pixels, corner: int, inward: int, lines: int, along: int, length: int) -> int:
    """How many lines of one side come before a white one. Only around white is a frame surely no product."""
    for line in range(min(int(_WIDEST_FRAME * max(lines, length)), lines // 2 - 6)):
        if _unlike(pixels, np.int64(WHITE), corner + line * inward, along, length) < 0.4:
            return line
    return 0


@kernel
def _widths(pixels: Pixels, height: int, width: int) -> NDArray[np.int64]:
    """At the top, bottom, left and right."""
    last = height * width - 1
    sides = (
        (0, width, height, 1, width),
        (last, -width, height, -1, width),
        (0, 1, width, width, height),
        (last, -1, width, -width, height),
    )
    widths, is_framed = np.zeros(4, np.int64), True
    for side in range(4):
        widths[side] = _frame(pixels, *sides[side]) if is_framed else 0
        is_framed = widths[side] > 0
    for side in range(4):
        corner, inward, _, along, length = sides[side]
        if not is_framed:
            widths[side] = _bar(pixels, *sides[side])
        is_even = _unlike(pixels, np.int64(pixels[corner + length // 2 * along]), corner, along, length) < 0.1
        for _ in range(3 if widths[side] or is_even else 0):  # Scaling blends an edge into the next lines.
            start, changing = corner + widths[side] * inward, 0
            for at in range(start, start + length * along, along):
                changing += gap(pixels[at], pixels[at + inward]) > _BLENDED
            widths[side] += 2 * changing > length
    return widths
