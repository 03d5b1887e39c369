"""What happens to a shop photo on its way around the web. Each edit takes a picture and gives a file."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageOps
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist


def saved(image: Image.Image, kind: str = "JPEG", **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **({"quality": 85} if kind == "JPEG" else {}) | options)
    return file.getvalue()


def cropped(image: Image.Image, left: float, top: float, right: float, bottom: float) -> bytes:
    width, height = image.size
    return saved(image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height)))


def padded(image: Image.Image, color: str) -> bytes:
    return saved(ImageOps.pad(image, (max(image.size),) * 2, color=color))


EDITS: dict[str, Callable[[Image.Image], bytes]] = {
    "half size": lambda image: saved(image.resize((image.width // 2, image.height // 2))),
    "JPEG quality 40": lambda image: saved(image, quality=40),
    "padded with white": lambda image: padded(image, "white"),
    "padded with black": lambda image: padded(image, "black"),
    "5% off each side": lambda image: cropped(image, 0.05, 0.05, 0.05, 0.05),
    "5% off two sides": lambda image: cropped(image, 0.05, 0.05, 0, 0),
    "10% darker": lambda image: saved(ImageEnhance.Brightness(image).enhance(0.9)),
    "mirrored": lambda image: saved(ImageOps.mirror(image)),
    "WebP": lambda image: saved(image, "WEBP", method=0),
    "PNG": lambda image: saved(image, "PNG", compress_level=1),
}


def same_photos(photos: list[Image.Image]) -> np.ndarray:
    """A number for each photo, shared by those whose thumbnails are equal but for JPEG noise.

    The catalogue lists some fifty photos twice. This finds them from pixels, with none of our features.
    """
    thumbnails = np.stack([np.ravel(photo.resize((24, 32), Image.Resampling.BOX)) for photo in photos])
    return connected_components(cdist(thumbnails, thumbnails, "chebyshev") <= 12)[1]
