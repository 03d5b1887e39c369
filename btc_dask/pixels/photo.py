"""A picture as it is compared: its pixels, where the photo lies in it, and where the object does."""

from typing import NamedTuple

import numpy as np
import simplejpeg

from btc_dask.codec.tiles import Pixels
from btc_dask.images.prepare import Picture, prepare, unpacked
from btc_dask.images.resize import shrink, working_size
from btc_dask.kernels.jit import kernel, read_only
from btc_dask.recipes.product.background import find_object
from btc_dask.recipes.product.borders import cropped
from btc_dask.recipes.product.framing import moments
from btc_dask.recipes.product.marks import Mask, is_marginal, regions
from btc_dask.recipes.product.padding import margins_of
from btc_dask.runtime.budget import Reservation

#: Enough to read a size chart, and a JPEG of 1,440 pixels decodes to it at a quarter scale.
SIDE = 360
_SMALL_SIDE, _TINY_SIDE = 128, 48
_INK, _GREY = 200, 32  # Levels: of a mask, above its gaps; and between the channels of a colour.
_SMALL_FILE, _QUALITY = 2**16, 97

#: Its centre's y and x, and half of its height and width. The picture's long side is 1.
Box = tuple[float, float, float, float]


class Photo(NamedTuple):
    #: The long side of the file's own picture.
    side: int
    pixels: Pixels
    #: The same at two smaller sizes.
    small: Pixels
    tiny: Pixels
    #: Over `small`, without any marks.
    mask: Mask
    #: Over `small` too: all that lies apart where marks are put. And how many like things the mask has.
    marks: Mask
    pieces: int
    #: The colour of a border all round that is no white, grey or black; or else 0.
    frame: int
    #: The photo within any padding, and its object.
    inside: Box
    object: Box
    #: In a cluttered photo the mask is empty, and the object's box is the photo's.
    has_object: bool
    #: From its darkest level to its lightest, in the channel where that is most.
    contrast: int
    darkest: int


def portable(file: bytes) -> tuple[bytes, int]:
    """A file small enough to pass between tasks, and the long side of its picture if that was reduced."""
    if len(file) <= _SMALL_FILE:
        return file, 0
    picture = _decoded(file)
    rgbx = np.ascontiguousarray(picture.pixels)[..., None].view(np.uint8)
    return simplejpeg.encode_jpeg(rgbx, _QUALITY, "RGBX"), max(picture.original_size)


def photo_of(file: bytes, side: int = 0) -> Photo:
    picture = _decoded(file)
    small = _reduced(pixels := read_only(picture.pixels), _SMALL_SIDE)
    return Photo(
        side or max(picture.original_size), pixels, small, _reduced(small, _TINY_SIDE), *_located(small)
    )


def _decoded(file: bytes) -> Picture:
    with Reservation() as reservation:
        return prepare(unpacked(file, SIDE, reservation), SIDE, outlined=True, reservation=reservation)


def _reduced(pixels: Pixels, side: int) -> Pixels:
    return read_only(shrink(pixels, working_size((pixels.shape[1], len(pixels)), side)))


@kernel
def _located(small: Pixels) -> tuple[Mask, Mask, int, int, Box, Box, bool, int, int]:
    margins, side = margins_of(small), max(small.shape)
    top, _, left, _ = margins
    photo = cropped(small, margins)
    inner, isolation = find_object(photo, np.bool_(True))
    mask, (height, width) = np.zeros(small.shape, np.uint8), inner.shape
    has_object = isolation > 0.5
    for y in range(height * has_object):
        for x in range(width):
            mask[top + y, left + x] = inner[y, x]
    inside = (top + height / 2) / side, (left + width / 2) / side, height / 2 / side, width / 2 / side
    centre_y, centre_x, radius_y, radius_x = moments(mask)
    found = centre_y / side, centre_x / side, radius_y / side, radius_x / side
    contrast, darkest = _levels(photo.reshape(-1))
    marks, frame = np.zeros(small.shape, np.uint8), _frame(small, min(margins))
    if has_object:
        _paint_marks(find_object(photo, np.bool_(False))[0], marks[top:, left:])
    return (
        mask,
        marks,
        _pieces(mask),
        frame,
        inside,
        found if has_object else inside,
        has_object,
        contrast,
        darkest,
    )


@kernel
def _frame(pixels: Pixels, width: int) -> int:
    colour = int(pixels[width // 2, pixels.shape[1] // 2])
    red, green, blue = colour & 255, colour >> 8 & 255, colour >> 16 & 255
    return colour * (width > 2 and max(red, green, blue) - min(red, green, blue) > _GREY)


@kernel
def _paint_marks(whole: Mask, marks: Mask) -> None:
    runs, boxes = regions(whole, np.int64(_INK))
    for y, start, stop, region in runs:
        top, bottom, left, right, _ = boxes[region]
        if is_marginal(top, bottom, left, right, whole.shape[0], whole.shape[1]):
            for x in range(start, stop):
                marks[y, x] = 255


@kernel
def _pieces(mask: Mask) -> int:
    """The darker patches of a pale garment are no pack: they are too little of it."""
    boxes, largest, count, whole = regions(mask, np.int64(_INK))[1], 0, 0, 0
    for box in boxes:
        largest = max(largest, box[4])
    for box in boxes:
        count += 3 * box[4] > 2 * largest
    for level in mask.reshape(-1):
        whole += int(level > 0)
    return count if 4 * count * largest > whole else 1


@kernel
def _levels(pixels: Pixels) -> tuple[int, int]:
    contrast = darkest = 0
    for shift in (0, 8, 16):
        low, high = np.uint8(255), np.uint8(0)
        for at in range(len(pixels)):
            low, high = min(low, np.uint8(pixels[at] >> shift)), max(high, np.uint8(pixels[at] >> shift))
        contrast, darkest = max(contrast, int(high) - int(low)), darkest + int(low)
    return contrast, darkest // 3
