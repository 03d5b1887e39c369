"""A photo's object, centred on a square of one size, whatever the photo's size and margins.

The frame follows the object's centroid and spread. A bounding box would jump with every shadow and
speck. Where no object stands out, the frame is the whole photo.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from btc_dask.codec.tiles import Pixels
from btc_dask.kernels.jit import inlined, kernel
from btc_dask.recipes.product.background import Mask, find_object
from btc_dask.recipes.product.borders import borders_of, cropped
from btc_dask.recipes.product.padding import margins_of

SIDE = 66

_REACH = 2.12  # Standard deviations from the centre to the frame.
_LEAST_RADIUS = 2.0


class Framed(NamedTuple):
    #: `(SIDE, SIDE)`, with how much each pixel belongs to the object in its highest byte.
    pixels: Pixels
    #: 1 for an object on a plain background, down to 0 for a cluttered photo.
    isolation: float


@kernel
def frame(pixels: Pixels, without_additions: bool) -> Framed:
    inner = cropped(pixels, margins_of(pixels) if without_additions else borders_of(pixels))
    mask, isolation = find_object(inner, without_additions)
    return Framed(_resample(inner, mask, isolation), isolation)


@inlined
def _centre_and_radius(masses: NDArray[np.int32]) -> tuple[float, float]:
    mass, first, second = 1e-9, 0.0, 0.0
    for at in range(len(masses)):
        mass += masses[at]
        first += masses[at] * (at + 0.5)
        second += masses[at] * (at + 0.5) ** 2
    centre = first / mass
    return centre, max(_REACH * np.sqrt(max(second / mass - centre**2, 0)), _LEAST_RADIUS)


@kernel
def _taps(
    length: int, centre: float, radius: float, isolation: float
) -> tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.float32]]:
    """For each new pixel, its old ones and their 256ths under a tent, and the share that the photo has."""
    half = length / 2
    centre, radius = half + isolation * (centre - half), half + isolation * (radius - half)
    step = 2 * radius / SIDE
    reach = max(0.8 * step, 1.6)  # Wide enough to hide where the old pixels' grid lay.
    count = int(2 * reach) + 1
    places, weights = np.empty((SIDE, count), np.uint32), np.empty((SIDE, count), np.uint32)
    inside = np.empty(SIDE, np.float32)
    for new in range(SIDE):
        middle = centre - radius + (new + 0.5) * step - 0.5
        first, whole = int(np.floor(middle - reach)) + 1, 0.0
        for tap in range(count):
            whole += max(reach - abs(first + tap - middle), 0)
        so_far, given, within = 0.0, 0, 0
        for tap in range(count):
            so_far += max(reach - abs(first + tap - middle), 0)
            weight = int(256 * so_far / whole + 0.5) - given
            places[new, tap], weights[new, tap] = min(max(first + tap, 0), length - 1), weight
            given += weight
            within += weight * (0 <= first + tap < length)
        inside[new] = within / 256
    return places, weights, inside


@kernel
def moments(mask: Mask) -> tuple[float, float, float, float]:
    """The centre's y and x, and the radii down and across."""
    height, width = mask.shape
    by_row, by_column = np.zeros(height, np.int32), np.zeros(width, np.int32)
    for y in range(height):
        in_row = 0
        for x in range(width):
            in_row += mask[y, x]
            by_column[x] += mask[y, x]
        by_row[y] = in_row
    (centre_y, radius_y), (centre_x, radius_x) = _centre_and_radius(by_row), _centre_and_radius(by_column)
    return centre_y, centre_x, radius_y, radius_x


@kernel
def _resample(pixels: Pixels, mask: Mask, isolation: float) -> Pixels:
    (height, width), (centre_y, centre_x, radius_y, radius_x) = pixels.shape, moments(mask)
    # Halfway between keeping the proportions and filling the square: a flat shoe stays flatter than a
    # boot, and still covers enough blocks.
    longest = max(radius_y, radius_x)
    rows, row_weights, rows_inside = _taps(height, centre_y, np.sqrt(longest * radius_y), isolation)
    columns, column_weights, columns_inside = _taps(width, centre_x, np.sqrt(longest * radius_x), isolation)
    framed, line = np.empty((SIDE, SIDE), np.uint32), np.empty(width, np.uint64)
    # Red, blue, green and the mask have 16 bits each, so that one product weighs all four.
    spread, lows, halves = np.empty((height, width), np.uint64), 0x00FF00FF00FF00FF, 0x0080008000800080
    for y in range(height):
        for x in range(width):
            pixel = np.int64(pixels[y, x])
            spread[y, x] = pixel & 0xFF00FF | (pixel & 0xFF00) << 24 | np.int64(mask[y, x]) << 48
    for y in range(SIDE):
        for x in range(width):
            line[x] = halves
        for tap in range(rows.shape[1]):
            source, weight = spread[rows[y, tap]], np.uint64(row_weights[y, tap])
            for x in range(width):
                line[x] += source[x] * weight
        for x in range(SIDE):
            sums = np.uint64(halves)
            for tap in range(columns.shape[1]):
                sums += (line[columns[x, tap]] >> np.uint64(8) & np.uint64(lows)) * column_weights[x, tap]
            mean = np.int64(sums >> np.uint64(8)) & lows
            share = (mean >> 48) * rows_inside[y] * columns_inside[x]
            belongs = int(255.5 - isolation * (255 - share))
            framed[y, x] = mean & 0xFF00FF | mean >> 24 & 0xFF00 | belongs << 24
    return framed
