"""A decoded image turned upright, flattened, reduced and converted to sRGB, with no second copy of it.

Each step treats a pixel, or a cell of the reduction, by itself. So tiles give what the whole would.
"""

from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from btc_dask.codec.tiles import Pixels
from btc_dask.images import color
from btc_dask.images.boxes import Box, Size, tile_size, tiling
from btc_dask.runtime.budget import SMALL_IMAGE


class Turn(NamedTuple):
    """What makes a stored image upright: mirror its own axes, then swap them."""

    method: Image.Transpose | None = None
    mirrored: tuple[bool, bool] = (False, False)
    is_sideways: bool = False

    def size(self, size: Size) -> Size:
        return (size[1], size[0]) if self.is_sideways else size

    def stored_box(self, upright: Box, stored_size: Size) -> Box:
        left, top, right, bottom = upright
        if self.is_sideways:
            left, top, right, bottom = top, left, bottom, right
        if self.mirrored[0]:
            left, right = stored_size[0] - right, stored_size[0] - left
        if self.mirrored[1]:
            top, bottom = stored_size[1] - bottom, stored_size[1] - top
        return left, top, right, bottom


NO_TURN = Turn()
_TURNS = {
    2: Turn(Image.Transpose.FLIP_LEFT_RIGHT, (True, False)),
    3: Turn(Image.Transpose.ROTATE_180, (True, True)),
    4: Turn(Image.Transpose.FLIP_TOP_BOTTOM, (False, True)),
    5: Turn(Image.Transpose.TRANSPOSE, (False, False), is_sideways=True),
    6: Turn(Image.Transpose.ROTATE_270, (False, True), is_sideways=True),
    7: Turn(Image.Transpose.TRANSVERSE, (True, True), is_sideways=True),
    8: Turn(Image.Transpose.ROTATE_90, (True, False), is_sideways=True),
}


def turn_of(header: Image.Image) -> Turn:
    try:
        return _TURNS.get(header.getexif().get(ExifTags.Base.Orientation, 1), NO_TURN)
    except Exception:  # Broken EXIF data says nothing against the pixels.
        return NO_TURN


def reduction(size: Size, target: Size) -> Size:
    """The whole factors that bring a size within the reach of `shrink`."""
    across, down = (-(-side // (3 * wanted)) for side, wanted in zip(size, target, strict=True))
    return across, down


def reduced_size(size: Size, factors: Size) -> Size:
    return -(-size[0] // factors[0]), -(-size[1] // factors[1])


def upright_pixels(
    image: Image.Image, turn: Turn, factors: Size, profile: bytes | None, outlined: bool
) -> Pixels:
    """`factors` are those of the upright image."""
    flatten = color.flattener(image, outlined, turn.mirrored)

    def finished(part: Image.Image) -> Image.Image:
        part = part if turn.method is None else part.transpose(turn.method)
        part = flatten(part) if flatten else part
        return part if factors == (1, 1) else part.reduce(factors)

    if image.width * image.height <= SMALL_IMAGE:
        return _packed(finished(image), profile)
    size, is_ready = turn.size(image.size), turn is NO_TURN and not flatten
    pixels = np.empty(reduced_size(size, factors)[::-1], np.uint32)
    for box in tiling(size, tile_size(factors)):
        part = (
            image.reduce(factors, box) if is_ready else finished(image.crop(turn.stored_box(box, image.size)))
        )
        x, y = box[0] // factors[0], box[1] // factors[1]
        pixels[y : y + part.height, x : x + part.width] = _packed(part, profile)
    return pixels


def _packed(flat: Image.Image, profile: bytes | None) -> Pixels:
    rgb = color.to_srgb(flat, profile)
    return np.frombuffer(rgb.tobytes("raw", "RGBX"), np.uint32).reshape(rgb.height, -1)
