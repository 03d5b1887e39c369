"""Telling an object from a plain background of any colour.

Every decision is a ramp and not a step, so that a small edit of a photo makes a small change.
"""

import numpy as np
from numpy.typing import NDArray

from btc_dask.codec.tiles import Pixels
from btc_dask.kernels.jit import inlined, kernel
from btc_dask.recipes.product.marks import Mask, erase_marks

# All in levels, as `gap` measures them.
#: How far three fifths of the border stray from the background, when it is plain and when it is not.
_PLAIN, _CLUTTERED = 6, 16
#: How far beyond that noise a pixel is still background, and when it is all object.
_FAINT, _CLEAR = 4, 14
_SMALLEST_OBJECT = 0.002  # Of the picture. A blank swatch has less, and is taken whole.
#: The share of an enclosed pixel that counts as object although it has the background's colour.
#: It may be a white shirt, or the gap in a sandal.
ENCLOSED = 0.6


@inlined
def gap(color: int, other: int) -> int:
    """In lightness, or a third of that in any one channel: JPEG smears colour far past an edge."""
    red = np.int32(color & 255) - np.int32(other & 255)
    green = np.int32(color >> 8 & 255) - np.int32(other >> 8 & 255)
    blue = np.int32(color >> 16 & 255) - np.int32(other >> 16 & 255)
    return max(abs(5 * red + 9 * green + 2 * blue), 5 * max(abs(red), abs(green), abs(blue))) >> 4


@inlined
def _quantile(counts: NDArray[np.int32], share: float) -> int:
    everything = below = 0
    for level in range(256):
        everything += counts[level]
    for level in range(256):
        below += counts[level]
        if below >= share * everything:
            return level
    return 255


@kernel
def _deviations(pixels: Pixels) -> Mask:
    """Each pixel's gap to the background, which may fade from top to bottom as a studio's does."""
    height, width = pixels.shape
    counts = np.zeros((2, 3, 256), np.int32)
    for y in range((height + 1) // 2):
        for half, row in enumerate((y, height - 1 - y)):
            for channel in range(3):
                counts[half, channel, pixels[row, 0] >> 8 * channel & 255] += 1
                counts[half, channel, pixels[row, width - 1] >> 8 * channel & 255] += 1
    backgrounds = np.zeros(height, np.int32)
    for channel in range(3):
        upper, lower = _quantile(counts[0, channel], 0.5), _quantile(counts[1, channel], 0.5)
        for y in range(height):
            level = upper + (lower - upper) * ((2 * y + 1) / height - 0.5)
            backgrounds[y] |= min(max(int(level + 0.5), 0), 255) << 8 * channel
    deviations = np.empty((height, width), np.uint8)
    for y in range(height):
        row, gaps, background = pixels[y], deviations[y], backgrounds[y]
        for x in range(width):
            gaps[x] = gap(row[x], background)
    return deviations


@kernel
def _coverage(deviations: Mask, start: float, ramp: float) -> Mask:
    """Beside a strong edge the ramp is longer, so that the outline is as smooth as the photo's own."""
    height, width = deviations.shape
    mask, strongest = np.empty_like(deviations), np.zeros(width + 2, np.uint8)
    for y in range(height):
        above, row, below = deviations[max(y - 1, 0)], deviations[y], deviations[min(y + 1, height - 1)]
        for x in range(width):
            strongest[x + 1] = max(above[x], row[x], below[x])
        for x in range(width):
            nearby = np.float32(max(strongest[x], strongest[x + 1], strongest[x + 2])) * np.float32(0.7)
            share = (np.float32(row[x]) - start) / max(ramp, nearby - start)
            mask[y, x] = min(max(np.int32(share * np.float32(255)), 0), 255)
    return mask


@kernel
def _enclosed(mask: Mask) -> Mask:
    """At each pixel, the weakest of the strongest values to its left, to its right, above and below."""
    height, width = mask.shape
    hull, above, below = np.empty_like(mask), np.zeros(width, np.uint8), np.zeros(width, np.uint8)
    for y in range(height):
        row, enclosed, left, right = mask[y], hull[y], 0, 0
        for x in range(width):
            left = max(left, row[x])
            enclosed[x] = left
        for x in range(width):  # From the right, up to the strongest value: beyond it nothing changes.
            back = np.uint64(width - 1 - x)
            right = max(right, row[back])
            if right == left:
                break
            enclosed[back] = right
        for x in range(width):
            above[x] = max(above[x], row[x])
            enclosed[x] = min(enclosed[x], above[x])
    for y in range(height - 1, -1, -1):
        row, enclosed = mask[y], hull[y]
        for x in range(width):
            below[x] = max(below[x], row[x])
            enclosed[x] = min(enclosed[x], below[x])
    return hull


@kernel
def find_object(pixels: Pixels, without_marks: bool) -> tuple[Mask, float]:
    """How much each pixel belongs to the object, from 0 to 255, and how sure that is, from 0 to 1."""
    height, width = pixels.shape
    mask, border = _deviations(pixels), np.zeros(256, np.int32)
    peak = np.uint8(0)
    for y in range(height):
        border[mask[y, 0]] += 1
        border[mask[y, width - 1]] += 1
        for x in range(width):
            peak = max(peak, mask[y, x])
    for x in range(width):
        border[mask[0, x]] += 1
        border[mask[height - 1, x]] += 1
    noise = _quantile(border, 0.6)
    clear = min(max(0.7 * (int(peak) - 2 * noise), 3), _CLEAR)  # White on white never stands out clearly.
    faint = clear * _FAINT / _CLEAR
    mask = _coverage(mask, np.float32(2 * noise + faint), np.float32(clear - faint))
    if without_marks and noise < _CLUTTERED:
        erase_marks(mask)
    hull, area = _enclosed(mask), 0
    for y in range(height):
        for x in range(width):
            mask[y, x] += np.int32(np.float32(np.uint8(hull[y, x] - mask[y, x])) * np.float32(ENCLOSED))
            area += mask[y, x]
    is_plain = min(max((_CLUTTERED - noise) / (_CLUTTERED - _PLAIN), 0), 1)
    return mask, is_plain * min(area / (255 * _SMALLEST_OBJECT * mask.size), 1)
