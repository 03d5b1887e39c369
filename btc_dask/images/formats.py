"""The image formats that are read. No other decoder of Pillow's is ever run."""

import io
from collections.abc import Callable
from functools import cache
from importlib import import_module

from PIL import ImageFile

from btc_dask.errors import ImageError, UnavailableImageError

#: Bytes that tell any of the formats from the others.
SIGNATURE_BYTES = 16

_AVIF_BRANDS = (b"avif", b"avis")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_PREFIXES = {
    "Jpeg": (b"\xff\xd8\xff",),
    "Png": (b"\x89PNG\r\n\x1a\n",),
    "Gif": (b"GIF87a", b"GIF89a"),
    "Tiff": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "Bmp": (b"BM",),
}


def format_of(data: bytes) -> str | None:
    """Go by the content: a file's name often lies."""
    for name, prefixes in _PREFIXES.items():
        if data.startswith(prefixes):
            return name
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "WebP"
    if data[4:8] == b"ftyp":
        brands = data[8 : min(int.from_bytes(data[:4]), 256)]
        if any(brand in brands for brand in _AVIF_BRANDS):
            return "Avif"
        if brands[:4] in _HEIF_BRANDS:
            return "Heif"
    return None


def open_image(data: bytes) -> ImageFile.ImageFile:
    """Parse the header.

    `Image.open` is avoided: its size limit is one for the whole process, and refuses a phone's
    200-megapixel JPEG although that is decoded small.
    """
    name = format_of(data)
    if name is None:
        known = "a JPEG, PNG, WebP, AVIF, GIF, TIFF, BMP or HEIC image"
        raise ImageError(f"not {known}" if data else "the file is empty")
    return _opener(name)(io.BytesIO(data))


@cache
def _opener(name: str) -> Callable[[io.BytesIO], ImageFile.ImageFile]:
    try:
        module = import_module("pillow_heif" if name == "Heif" else f"PIL.{name}ImagePlugin")
    except ImportError:
        raise UnavailableImageError('HEIC needs the extra: pip install ".[heic]"') from None
    if not getattr(module, "SUPPORTED", True):
        raise UnavailableImageError(f"this build of Pillow has no {name.upper()} decoder")
    return getattr(module, f"{name}ImageFile")
