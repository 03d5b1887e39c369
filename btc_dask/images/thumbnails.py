"""A small JPEG of any image that can be indexed."""

import io

from PIL import Image

from btc_dask.codec.stream import to_rgb
from btc_dask.images.prepare import ImageData, prepare, unpacked
from btc_dask.runtime.budget import Reservation

_SIDE = 240


def thumbnail(image: ImageData) -> bytes:
    with Reservation() as reservation:
        picture = prepare(unpacked(image, _SIDE, reservation), _SIDE, reservation=reservation)
    file = io.BytesIO()
    Image.fromarray(to_rgb(picture.pixels)).save(file, "JPEG", quality=80)
    return file.getvalue()
