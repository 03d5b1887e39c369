"""An image as a person sees it, at the size that a recipe works on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import ExifTags, Image

from btc_dask.codec.tiles import Pixels
from btc_dask.errors import ImageError
from btc_dask.images import color
from btc_dask.images.formats import format_of, open_image
from btc_dask.images.markers import Frame, plain_frame
from btc_dask.images.progressive import eighth_scale
from btc_dask.images.resize import shrink, working_size
from btc_dask.limits import MAX_JPEG_PIXELS, check_dimensions, check_file_size

ImageData = bytes | Image.Image | NDArray[Any]

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = {_TURNS[orientation] for orientation in (5, 6, 7, 8)}


@dataclass(frozen=True, eq=False)
class Picture:
    #: `(height, width)`, upright, with sRGB red, green and blue in the three low bytes.
    pixels: Pixels
    #: The upright width and height before any reduction.
    original_size: tuple[int, int]


def prepare(image: ImageData, max_side: int, *, for_framing: bool = False) -> Picture:
    """Decode, turn upright, lay on white, convert to sRGB and reduce to `max_side` (0: never).

    `for_framing` trades exact pixels for what finding an object needs: a large progressive JPEG is
    read from its DC scans alone, and a white cut-out stays a shade darker than its background.
    """
    try:
        if isinstance(image, np.ndarray):
            image = _from_array(image)
        if isinstance(image, bytes):
            check_file_size(len(image))
            if format_of(image) == "Jpeg":
                return _prepare_jpeg(image, max_side, for_framing)
            image = open_image(image)
        check_dimensions(*image.size)
        image.load()  # First, since loading a TIFF turns it upright and clears its orientation.
        return _finish(image, image, image.size, max_side, for_framing)
    except (ImageError, MemoryError):
        raise
    except Exception as error:  # Pillow's parsers answer bad bytes with nearly any exception.
        raise ImageError(f"cannot be decoded: {error or type(error).__name__}") from error


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.dtype != np.uint8 or array.shape[2:] not in {(), (3,), (4,)} or array.ndim < 2:
        raise ImageError(
            f"an array must be uint8 grey, RGB or RGBA, as (height, width[, 3 or 4]), "
            f"not {array.dtype} {array.shape}"
        )
    if not array.size:
        raise ImageError(f"the array is empty: {array.shape}")
    return Image.fromarray(array)


def _prepare_jpeg(data: bytes, max_side: int, dc_only: bool) -> Picture:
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
    pixels = eighth_scale(data) if dc_only and scale == 8 and frame.is_progressive else None
    if pixels is None:
        pixels = _decode_strictly(data, reduced, "CMYK" if is_cmyk else "RGBX")
    if pixels is not None and _reduction(reduced, target) == (1, 1) and (not header or _is_as_seen(header)):
        return Picture(shrink(pixels, target), size)
    header = header or open_image(data)
    if pixels is None:
        header.draft(None, target)
        header.load()
        return _finish(header, header, size, max_side)
    mode, layout = ("CMYK", "CMYK;I") if is_cmyk else ("RGB", "RGBX")  # Adobe stores the inks inverted.
    decoded = Image.frombytes(mode, reduced, pixels.tobytes(), "raw", layout)
    return _finish(decoded.convert("L") if header.mode == "L" else decoded, header, size, max_side)


def _is_as_seen(header: Image.Image) -> bool:
    """Whether the decoded pixels are upright sRGB already."""
    profile = color.transform_for(header.info.get("icc_profile"), header.mode)
    return header.mode != "CMYK" and profile is None and _turn(header) is None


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


def _turn(header: Image.Image) -> Image.Transpose | None:
    try:
        return _TURNS.get(header.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Broken EXIF data says nothing against the pixels.
        return None


def _reduction(size: tuple[int, int], target: tuple[int, int]) -> tuple[int, int]:
    """The whole factors that bring a size within the reach of `shrink`."""
    across, down = (-(-side // (3 * wanted)) for side, wanted in zip(size, target, strict=True))
    return across, down


def _finish(
    image: Image.Image, header: Image.Image, size: tuple[int, int], max_side: int, outlined: bool = False
) -> Picture:
    """`header` holds the EXIF data and the profile, and `size` is the file's own."""
    if (turn := _turn(header)) is not None:
        image = image.transpose(turn)
        size = (size[1], size[0]) if turn in _SIDEWAYS else size
    target = working_size(size, max_side)
    image = color.flatten(image, outlined)
    if (factors := _reduction(image.size, target)) != (1, 1):
        image = image.reduce(factors)
    image = color.to_srgb(image, header.info.get("icc_profile"))
    pixels = np.frombuffer(image.tobytes("raw", "RGBX"), np.uint32).reshape(image.height, -1)
    return Picture(shrink(pixels, target), size)
