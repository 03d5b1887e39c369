"""Pictures that may show no product: blank ones, and drawings such as "no image"."""

from enum import IntEnum

import numpy as np

from btc_dask.kernels.jit import kernel
from btc_dask.pixels.photo import Photo
from btc_dask.recipes.product.background import gap
from btc_dask.recipes.product.marks import regions

#: In levels: the contrast of a blank picture, the steps within a flat area, and a colour that is still grey.
BLANK, _FLAT, _GREY = 6, 2, 24
#: Shares of a picture. Nearly all that is flat in a drawing has one of a few tones.
_LEAST_FLAT, _TONES, _MOST_SHADED, _MOST_COLOURED = 0.7, 3, 0.004, 0.01
#: Of its object. Lettering is too thin to be flat, but it is wide and in pieces.
_LEAST_FLAT_INK, _LETTER = 0.3, 200


class Look(IntEnum):
    PHOTO, DRAWING, GREY_DRAWING, BLANK = range(4)


def look_of(photo: Photo) -> Look:
    if photo.contrast <= BLANK:
        return Look.BLANK
    flat, ink, shaded, coloured = _shares(photo)
    if flat < _LEAST_FLAT or shaded > _MOST_SHADED:
        return Look.PHOTO
    _, _, down, across = photo.object
    is_lettering = across > 2 * down and len(regions(photo.mask, _LETTER)[1]) > 3
    if not is_lettering and ink < _LEAST_FLAT_INK * (photo.mask > _LETTER).mean():
        return Look.PHOTO
    return Look.GREY_DRAWING if coloured < _MOST_COLOURED else Look.DRAWING


@kernel
def _shares(photo: Photo) -> tuple[float, float, float, float]:
    """What is flat; flat in a common tone other than the ground's; flat in a rare one; and coloured."""
    pixels, counts, seen, coloured = photo.pixels, np.zeros(256, np.int64), 1e-9, 0
    for y in range(0, len(pixels) - 2, 2):
        for x in range(0, pixels.shape[1] - 2, 2):
            pixel = np.int64(pixels[y, x])
            red, green, blue = pixel & 255, pixel >> 8 & 255, pixel >> 16 & 255
            counts[green] += max(gap(pixel, pixels[y + 2, x]), gap(pixel, pixels[y, x + 2])) <= _FLAT
            seen, coloured = seen + 1, coloured + (max(red, green, blue) - min(red, green, blue) > _GREY)
    flat, ink = counts.sum(), 0
    for rank in range(_TONES):
        tone = int(counts.argmax())
        for level in range(max(tone - _FLAT, 0), min(tone + _FLAT + 1, 256)):
            ink, counts[level] = ink + counts[level] * (rank > 0), 0
    return flat / seen, ink / seen, counts.sum() / seen, coloured / seen
