"""The image formats that are read. No other decoder of Pillow's is ever run."""

import io
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module

from PIL import Image, ImageFile

from btc_dask.errors import ImageError, UnavailableImageError
from btc_dask.images.markers import claimed_size
from btc_dask.limits import MAX_JPEG_PIXELS, check_dimensions

#: Bytes that tell any of the formats from the others.
SIGNATURE_BYTES = 16

_PILLOWS_LIMIT, _RAISING = Image.MAX_IMAGE_PIXELS or math.inf, threading.Lock()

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
    with _allowing(claimed_size(data) if name == "Jpeg" else None):
        return _opener(name)(_SharedBytes(data))


class _SharedBytes(io.BytesIO):
    def getbuffer(self) -> memoryview:
        """Pillow asks for this to learn the length. A writable one would be a copy of the whole file."""
        return memoryview(self.getvalue())


@contextmanager
def _allowing(jpeg_size: tuple[int, int] | None) -> Iterator[None]:
    """From 13.1, Pillow's JPEG parser applies that limit itself. It is raised for one header at a time."""
    if not jpeg_size or (pixels := math.prod(jpeg_size)) <= _PILLOWS_LIMIT:
        yield
        return
    check_dimensions(*jpeg_size, limit=MAX_JPEG_PIXELS)
    with _RAISING:
        before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, pixels
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = before


@cache
def _opener(name: str) -> Callable[[io.BytesIO], ImageFile.ImageFile]:
    try:
        module = import_module("pillow_heif" if name == "Heif" else f"PIL.{name}ImagePlugin")
    except ImportError:
        raise UnavailableImageError('HEIC needs the extra: pip install ".[heic]"') from None
    if not getattr(module, "SUPPORTED", True):
        raise UnavailableImageError(f"this build of Pillow has no {name.upper()} decoder")
    return getattr(module, f"{name}ImageFile")
