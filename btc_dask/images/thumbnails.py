"""A small JPEG of any image that can be indexed."""

import io

from PIL import Image

from btc_dask.codec import npz
from btc_dask.codec.stream import to_rgb
from btc_dask.images.prepare import ImageData, prepare

_SIDE = 240


def thumbnail(image: ImageData) -> bytes:
    picture, file = prepare(npz.picture_of(image) if npz.is_stream(image) else image, _SIDE), io.BytesIO()
    Image.fromarray(to_rgb(picture.pixels)).save(file, "JPEG", quality=80)
    return file.getvalue()
