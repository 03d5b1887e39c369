"""An image as a person sees it, at the size that a recipe works on."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

from btc_dask.codec import npz
from btc_dask.codec.tiles import Pixels
from btc_dask.errors import BtcDaskError, ImageError
from btc_dask.images import color, needs
from btc_dask.images.boxes import Size
from btc_dask.images.formats import format_of, open_image
from btc_dask.images.markers import Frame, plain_frame
from btc_dask.images.progressive import eighth_scale
from btc_dask.images.resize import shrink, working_size
from btc_dask.images.upright import NO_TURN, reduction, turn_of, upright_pixels
from btc_dask.limits import MAX_JPEG_PIXELS, check_dimensions, check_file_size
from btc_dask.runtime.budget import SMALL_IMAGE, Reservation

ImageData = bytes | Image.Image | NDArray[Any]

#: Bytes a pixel for Pillow's copy of an array, which goes by way of another unless it is contiguous.
_FROM_ARRAY = 8


@dataclass(frozen=True, eq=False)
class Picture:
    #: `(height, width)`, upright, with sRGB red, green and blue in the three low bytes.
    pixels: Pixels
    #: The upright width and height before any reduction.
    original_size: tuple[int, int]


def prepare(
    image: ImageData,
    max_side: int,
    *,
    dc_only: bool = False,
    outlined: bool = False,
    reservation: Reservation | None = None,
) -> Picture:
    """Decode, turn upright, lay on white, convert to sRGB and reduce to `max_side` (0: never).

    With `dc_only`, a large progressive JPEG is read from its DC scans alone, which is several times quicker
    and not exact. With `outlined`, a white cut-out stays a shade darker than the white that it is laid on.

    A large image waits until there is memory for it. A caller that needs more for the picture brings
    its own `reservation`.
    """
    if reservation is None:
        with Reservation() as own:
            return prepare(image, max_side, dc_only=dc_only, outlined=outlined, reservation=own)
    try:
        if isinstance(image, np.ndarray):
            image = _from_array(image, max_side, reservation)
        elif isinstance(image, bytes):
            check_file_size(len(image))
            if format_of(image) == "Jpeg":
                return _prepare_jpeg(image, max_side, dc_only, reservation)
            image = open_image(image)
        check_dimensions(*image.size)
        if prod(image.size) > SMALL_IMAGE:
            _reserve(reservation, image.size, max_side, needs.to_load(image))
        image.load()  # First, since loading a TIFF turns it upright and clears its orientation.
        return _finish(image, image, image.size, max_side, outlined)
    except BtcDaskError, MemoryError:
        raise
    except Exception as error:  # Pillow's parsers answer bad bytes with nearly any exception.
        raise ImageError(f"cannot be decoded: {error or type(error).__name__}") from error


def unpacked(image: ImageData, max_side: int, reservation: Reservation) -> ImageData:
    """An `.npz` stream as its picture, with memory reserved to `prepare` that too. Any other as it is."""
    if not npz.is_stream(image):
        return image
    return npz.picture_of(
        image,
        lambda size, need: _reserve(reservation, size, max_side, max(need, (4 + _FROM_ARRAY) * prod(size))),
    )


def _reserve(
    reservation: Reservation, size: Size, max_side: int, decoding: int, decoded: Size | None = None
) -> None:
    target = working_size(size, max_side)
    reservation.make(size, decoding + needs.to_finish(decoded or size, target), target)


def _from_array(array: NDArray[Any], max_side: int, reservation: Reservation) -> Image.Image:
    if array.dtype != np.uint8 or array.shape[2:] not in {(), (3,), (4,)} or array.ndim < 2:
        raise ImageError(
            f"an array must be uint8 grey, RGB or RGBA, as (height, width[, 3 or 4]), "
            f"not {array.dtype} {array.shape}"
        )
    if not array.size:
        raise ImageError(f"the array is empty: {array.shape}")
    check_dimensions(*(size := (array.shape[1], array.shape[0])))
    if prod(size) > SMALL_IMAGE:
        _reserve(reservation, size, max_side, _FROM_ARRAY * prod(size))
    return Image.fromarray(array)


def _prepare_jpeg(data: bytes, max_side: int, dc_only: bool, reservation: Reservation) -> Picture:
    header = None
    if not (frame := plain_frame(data)):
        header = open_image(data)
        frame = Frame(header.size, "progressive" in header.info)
    width, height = size = frame.size
    is_cmyk = bool(header and header.mode == "CMYK")
    check_dimensions(*size, limit=MAX_JPEG_PIXELS)
    target = working_size(size, max_side)
    scale = min(width // target[0], height // target[1], 8)
    scale = 1 << scale.bit_length() - 1  # libjpeg can decode at 1/2, 1/4 or 1/8 for less.
    reduced = -(-width // scale), -(-height // scale)
    check_dimensions(*reduced)
    pixels, is_large = None, width * height > SMALL_IMAGE
    if dc_only and scale == 8 and frame.is_progressive:
        if is_large:
            _reserve(reservation, size, max_side, needs.for_dc_scans(data, reduced), reduced)
        pixels = eighth_scale(data)
    if pixels is None:
        if is_large:
            _reserve(reservation, size, max_side, needs.for_jpeg(data, size, reduced), reduced)
        pixels = _decode_strictly(data, reduced, "CMYK" if is_cmyk else "RGBX")
    if pixels is not None and reduction(reduced, target) == (1, 1) and (not header or _is_as_seen(header)):
        return Picture(shrink(pixels, target), size)
    header = header or open_image(data)
    if pixels is None:
        header.draft(None, target)
        header.load()
        return _finish(header, header, size, max_side)
    mode, layout = ("CMYK", "CMYK;I") if is_cmyk else ("RGB", "RGBX")  # Adobe stores the inks inverted.
    decoded = Image.frombytes(mode, reduced, np.ascontiguousarray(pixels).data, "raw", layout)
    del pixels
    decoded = decoded.convert("L") if header.mode == "L" else decoded
    return _finish(decoded, header, size, max_side)


def _is_as_seen(header: Image.Image) -> bool:
    """Whether the decoded pixels are upright sRGB already."""
    profile = color.transform_for(header.info.get("icc_profile"), header.mode)
    return header.mode != "CMYK" and profile is None and turn_of(header) is NO_TURN


def _decode_strictly(data: bytes, size: tuple[int, int], channels: str) -> Pixels | None:
    """libjpeg-turbo's pixels, or None for a file with oddities that Pillow may still read.

    This is quicker than Pillow's way to the same library, and it reports data that ends early,
    which Pillow fills with grey if the file still has its end marker.
    """
    try:
        decoded = simplejpeg.decode_jpeg(data, channels, min_width=size[0], min_height=size[1])
    except ValueError as error:
        if "premature end" in str(error).lower():
            raise ImageError("the JPEG is truncated") from error
        return None
    return decoded.view(np.uint32)[..., 0] if decoded.shape[1::-1] == size else None


def _finish(
    image: Image.Image, header: Image.Image, size: tuple[int, int], max_side: int, outlined: bool = False
) -> Picture:
    """`header` holds the EXIF data and the profile, and `size` is the file's own."""
    turn = turn_of(header)
    size = turn.size(size)
    target = working_size(size, max_side)
    factors = reduction(turn.size(image.size), target)
    pixels = upright_pixels(image, turn, factors, header.info.get("icc_profile"), outlined)
    return Picture(shrink(pixels, target), size)
