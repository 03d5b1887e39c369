"""Finding padding of one colour around a photo, even where its own backdrop is only a shade darker."""

import numpy as np

from btc_dask.codec.tiles import Pixels
from btc_dask.kernels.jit import borrowing, kernel
from btc_dask.recipes.product.background import gap
from btc_dask.recipes.product.borders import WHITE, Margins, borders_of, cropped

#: In levels: how far padding strays from its colour, and a backdrop; what stands out; what is light.
_FLAT, _PLAIN, _CLEAR, _LIGHT = 2, 6, 16, 100
_PROBES = 16
_SMALLEST = 24  # Pixels on a side of the photo inside.
_BLENDED_LINES = 3  # Scaling and JPEG smear an edge over so many.
_SMALLEST_OBJECT = 0.05  # Of the photo. A chest of drawers has less that stands out.
_NONE = 0, 0, 0, 0


@borrowing
def _unlike(line: Pixels, color: int, tolerance: int) -> float:
    """The share of a line that does not have this colour, from a few probes."""
    found = 0
    for probe in range(_PROBES):
        pixel = line[(2 * probe + 1) * len(line) // (2 * _PROBES)]
        found += pixel != color and gap(pixel, color) > tolerance
    return found / _PROBES


@borrowing
def _blank(lines: Pixels, color: int, tolerance: int) -> int:
    """How many of the first lines have only this colour."""
    count = 0
    while count < len(lines) // 2 and not _unlike(lines[count], color, tolerance):
        count += 1
    return count


@borrowing
def _width(lines: Pixels, color: int, contrast: int) -> int:
    """Of the padding on one side, with the line that is blended; -1 if it ends in no straight edge."""
    tolerance = max(contrast // 3, _FLAT)
    blank = _blank(lines, color, tolerance)
    for line in range(blank, blank + _BLENDED_LINES):
        if _unlike(lines[line], color, tolerance) > (0.95 if contrast > _CLEAR else 0.7):
            return line + 1
    return -1


@borrowing
def _widths(lines: Pixels, first: int, last: int, color: int, contrast: int) -> tuple[int, int]:
    """On two opposite sides. Where a backdrop fades into the padding on one, the photo is centred."""
    first = _width(lines[::1], color, contrast) if first else 0
    last = _width(lines[::-1], color, contrast) if last else 0
    if contrast <= _CLEAR and min(first, last) < 0:
        return max(first, last), max(first, last)
    return first, last


@borrowing
def _on_a_backdrop(photo: Pixels) -> float:
    """The share of it that stands out from a plain, light ground; -1 if it has no such ground."""
    above, strays, stands_out = photo[1, 1], 0.0, 0.0
    for row in range(_PROBES):
        line = photo[(2 * row + 1) * len(photo) // (2 * _PROBES)]
        strays += (gap(line[1], above) > _PLAIN or gap(line[1], line[-2]) > _CLEAR) / _PROBES
        stands_out, above = stands_out + _unlike(line, line[1], _CLEAR) / _PROBES, line[1]
    is_plain = strays < 0.2 and _unlike(photo[1], photo[1, 1], _CLEAR) < 0.5
    return stands_out if is_plain and gap(above, 0) > _LIGHT else -1


@kernel
def _padding_of(pixels: Pixels) -> Margins:
    """A rectangle with no object on a backdrop in it is itself the product, unless black surrounds it."""
    (height, width), color = pixels.shape, np.int64(pixels[0, 0])
    top, bottom = _blank(pixels[::1], color, _FLAT), _blank(pixels[::-1], color, _FLAT)
    left, right = _blank(pixels.T[::1], color, _FLAT), _blank(pixels.T[::-1], color, _FLAT)
    box = pixels[top : height - bottom, left : width - right]
    if min(box.shape) < _SMALLEST or max(top, bottom, left, right) == 0:
        return _NONE
    contrast, inset = 0, 2 * _BLENDED_LINES
    for y, x in ((inset, inset), (inset, -inset), (-inset, inset), (-inset, -inset)):
        contrast += gap(box[y, x], color)
    contrast, is_all_round = contrast // 4, top + bottom > 0 and left + right > 0
    if contrast <= _FLAT or (contrast <= _PLAIN and gap(color, WHITE) > 1):  # A backdrop fades as much.
        return _NONE
    rows, columns = pixels[:, left : width - right], pixels.T[:, top : height - bottom]
    top, bottom = _widths(rows, top, bottom, color, contrast)
    left, right = _widths(columns, left, right, color, contrast)
    photo = pixels[top : height - bottom, left : width - right]
    if min(top, bottom, left, right) < 0 or min(photo.shape) < _SMALLEST:
        return _NONE
    is_padded = gap(color, 0) < _CLEAR or _on_a_backdrop(photo[1:-1, 1:-1]) >= _SMALLEST_OBJECT * is_all_round
    return (top, bottom, left, right) if is_padded else _NONE


@kernel
def margins_of(pixels: Pixels) -> Margins:
    """Padding, and then any borders. White all round is none, however little of it a tight crop has left."""
    top, bottom, left, right = padding = _padding_of(pixels)
    photo, white = pixels[top : len(pixels) - bottom, left : pixels.shape[1] - right], np.int64(WHITE)
    ends = _unlike(photo[0], white, _PLAIN) + _unlike(photo[-1], white, _PLAIN)
    if ends + _unlike(photo[:, 0], white, _PLAIN) + _unlike(photo[:, -1], white, _PLAIN) < 0.3:
        return padding
    borders = borders_of(cropped(pixels, padding))
    return top + borders[0], bottom + borders[1], left + borders[2], right + borders[3]
