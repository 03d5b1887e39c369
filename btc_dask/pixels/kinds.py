"""Pictures that may show no product: blank ones, and drawings such as "no image"."""

from enum import IntEnum

import numpy as np

from btc_dask.kernels.jit import kernel
from btc_dask.pixels.photo import Photo
from btc_dask.recipes.product.background import gap

#: In levels: the contrast of a blank picture, the steps within a flat area, and a colour that is still grey.
BLANK, _FLAT, _GREY = 6, 2, 24
#: A drawing is flat over so much of itself, and nearly all of that has one of a few tones.
_LEAST_FLAT, _TONES, _MOST_SHADED = 0.7, 3, 0.004
_MOST_COLOURED = 0.01


class Look(IntEnum):
    PHOTO, DRAWING, GREY_DRAWING, BLANK = range(4)


def look_of(photo: Photo) -> Look:
    if photo.contrast <= BLANK:
        return Look.BLANK
    flat, shaded, coloured = _shares(photo)
    if flat < _LEAST_FLAT or shaded > _MOST_SHADED:
        return Look.PHOTO
    return Look.GREY_DRAWING if coloured < _MOST_COLOURED else Look.DRAWING


@kernel
def _shares(photo: Photo) -> tuple[float, float, float]:
    """Of the picture: what is flat, what is flat in none of its commonest tones, and what has a colour."""
    pixels, counts, seen, flat, coloured = photo.pixels, np.zeros(256, np.int64), 1e-9, 0, 0
    for y in range(0, len(pixels) - 2, 2):
        for x in range(0, pixels.shape[1] - 2, 2):
            pixel = np.int64(pixels[y, x])
            is_flat = max(gap(pixel, pixels[y + 2, x]), gap(pixel, pixels[y, x + 2])) <= _FLAT
            counts[pixel >> 8 & 255] += is_flat
            seen, flat = seen + 1, flat + is_flat
            coloured += (
                max(abs((pixel & 255) - (pixel >> 8 & 255)), abs((pixel >> 8 & 255) - (pixel >> 16 & 255)))
                > _GREY
            )
    shaded = flat
    for _ in range(_TONES):
        tone = 0
        for level in range(256):
            tone = level if counts[level] > counts[tone] else tone
        for level in range(max(tone - _FLAT, 0), min(tone + _FLAT + 1, 256)):
            shaded, counts[level] = shaded - counts[level], 0
    return flat / seen, shaded / seen, coloured / seen
