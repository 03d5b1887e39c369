"""The most memory that preparing an image takes, told from its header.

The figures are peaks of resident memory, measured and rounded up.
"""

import io
import re
from contextlib import suppress
from math import prod

import PIL
from PIL import Image, TiffImagePlugin

from btc_dask.images import markers
from btc_dask.images.boxes import Size, tile_size
from btc_dask.images.upright import NO_TURN, reduced_size, reduction, turn_of

#: Samples a pixel, by chroma subsampling.
_SAMPLES = {420: 1.5, 422: 2.0, 444: 3.0}
_AV1_SETTINGS = re.compile(rb"av1C\x81.(.)", re.DOTALL)
_FREES_WEBP_CANVAS = tuple(map(int, PIL.__version__.split(".")[:2])) >= (13, 1)
_TILE_COPIES = 10
_TIFF = TiffImagePlugin


def to_load(image: Image.Image) -> int:
    """Nothing, for a caller's image that has its pixels already."""
    if not getattr(image, "fp", None):
        return 0
    pixels = prod(image.size)
    stored = pixels * (1 if image.mode in {"1", "L", "P"} else 2 if image.mode.startswith("I;16") else 4)
    if isinstance(image, _TIFF.TiffImageFile):
        # Pillow turns a TIFF as it loads it, by making a second copy.
        return stored + max(_tiff_buffers(image), stored * (turn_of(image) is not NO_TURN))
    return stored + int(pixels * _decoders_bytes(image))


def _decoders_bytes(image: Image.Image) -> float:
    """What a decoder holds for each pixel, beside Pillow's image."""
    match image.format:
        case "GIF":  # What the next frame would be drawn on.
            return 1
        case "JPEG" | "MPO":  # A caller's, whose scans are not known.
            return 2 * len(image.getbands())
        case "WEBP":
            return 9.5 if _FREES_WEBP_CANVAS and not getattr(image, "is_animated", False) else 13.5
        case "AVIF" | "HEIF":  # The planes, the same interleaved, and room to turn or convert them.
            is_deep, chroma = _video_coding(image)
            return (1 + is_deep) * (_SAMPLES.get(chroma, 3) + 3 + 2 * image.has_transparency_data + 1.75)
    return 0


def _video_coding(image: Image.Image) -> tuple[bool, int]:
    """Whether a sample takes two bytes, and the chroma subsampling. If that is not told, the worst."""
    if image.format == "HEIF":
        return image.info.get("bit_depth", 16) > 8, image.info.get("chroma", 444)
    file = getattr(image, "fp", None)
    start = file.getvalue()[: 2**16] if isinstance(file, io.BytesIO) else b""
    flags = [found[0] for found in _AV1_SETTINGS.findall(start)] or [0x40]  # AV1 in ISOBMFF, 2.3.3.
    return any(one & 0x40 for one in flags), 420 if all(one & 0x04 for one in flags) else 444


def _tiff_buffers(image: _TIFF.TiffImageFile) -> int:
    """libtiff unpacks a whole strip or tile at once, and a file may be a single one."""
    if not image.use_load_libtiff:
        return 0
    tags = image.tag_v2
    width, height = tags[_TIFF.IMAGEWIDTH], tags[_TIFF.IMAGELENGTH]
    rows = tags.get(_TIFF.TILELENGTH) or min(tags.get(_TIFF.ROWSPERSTRIP) or height, height)
    bits = max(tags.get(_TIFF.BITSPERSAMPLE, (1,))) * tags.get(_TIFF.SAMPLESPERPIXEL, 1)
    as_rgba = 32 if tags.get(_TIFF.PHOTOMETRIC_INTERPRETATION) == 6 else 0  # YCbCr is unpacked twice.
    return int(rows * tags.get(_TIFF.TILEWIDTH, width) * (bits + as_rgba) // 8)


def for_jpeg(data: bytes, size: Size, decoded: Size) -> int:
    """A JPEG of several scans is held whole, at two bytes a sample, whatever the scale that is asked for."""
    samples = 4.0
    with suppress(markers.NotUnderstoodError):
        samples = markers.samples_held(data)
    return int(2 * samples * prod(size)) + 5 * prod(decoded)


def for_dc_scans(data: bytes, decoded: Size) -> int:
    return len(data) + 24 * prod(decoded)


def to_finish(size: Size, target: Size) -> int:
    """From a decoded image to the picture: a tile's copies, the reduced pixels and the shrunk ones."""
    factors = reduction(size, target)
    tile, reduced = min(prod(tile_size(factors)), prod(size)), reduced_size(size, factors)
    return 4 * (_TILE_COPIES * tile + prod(reduced) + prod(target) * (reduced != target))
