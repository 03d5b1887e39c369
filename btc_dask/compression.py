"""The codec as users call it: an image file to an `.npz` stream, and back."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from PIL import Image

from btc_dask.codec import npz
from btc_dask.codec.stream import Stream, decode, encode, psnr, to_rgb
from btc_dask.errors import ImageError, OptionError
from btc_dask.features.recipe import STREAM_OPTIONS, Recipe
from btc_dask.images.prepare import prepare
from btc_dask.options import checked
from btc_dask.results import Result
from btc_dask.retrieval.query_images import Query, name_of, read_image
from btc_dask.storage import Location, StrPath
from btc_dask.store.versions import open_record

_BEST: dict[str, dict[str, Any]] = {"WEBP": {"lossless": True}, "JPEG": {"quality": 95}}
_PICTURE_FORMATS = {
    "png": "PNG",
    "bmp": "BMP",
    "tif": "TIFF",
    "tiff": "TIFF",
    "webp": "WEBP",
    "jpg": "JPEG",
    "jpeg": "JPEG",
}


@dataclass(frozen=True)
class Decompressed(Result):
    encoder: str
    block_size: int
    width: int
    height: int
    #: The stream's own rate: two colours and a bitmap for each block, before any entropy coding.
    bits_per_pixel: float


@dataclass(frozen=True)
class Compressed(Decompressed):
    #: In dB, against the picture as it was encoded; infinite if nothing was lost.
    psnr: float
    #: The size of the `.npz` file, which is deflated.
    bytes: int


def compress(
    image: Query,
    out: StrPath,
    *,
    like: StrPath | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Compressed:
    """Write an image's BTC stream to an `.npz` file, which can be indexed and searched with.

    `options` are `recipe`, `block_size`, `kernel`, `colony_passes` and `max_side`. The picture keeps
    its size unless `max_side` is given, or `like` names an index to take all five from.
    """
    target = Location.parse(out, storage_options).checked_for_writing(["npz"])
    base = open_record(Location.parse(like, storage_options)).snapshot.recipe if like else Recipe()
    if base.is_product:  # It takes any stream.
        base = base.changed({option.name: option.default for option in STREAM_OPTIONS})
    recipe = base.changed(checked(options, STREAM_OPTIONS))
    try:
        picture = prepare(read_image(image, storage_options or {}), recipe.max_side)
    except ImageError as error:
        raise ImageError(f"image {name_of(image, 0)}: {error}") from error
    stream = encode(picture.pixels, recipe.encoding)
    data = npz.dump(stream, picture.original_size)
    target.write(data)
    return Compressed(**_described(stream), psnr=psnr(picture.pixels, decode(stream)), bytes=len(data))


def decompress(
    stream: StrPath, out: StrPath, *, storage_options: Mapping[str, Any] | None = None
) -> Decompressed:
    """Write the picture that a stream holds, in the format that `out` ends in."""
    target = Location.parse(out, storage_options).checked_for_writing(_PICTURE_FORMATS)
    picture_format = _PICTURE_FORMATS[target.suffix]
    try:
        loaded, _ = npz.load(read_image(stream, storage_options or {}))  # type: ignore[arg-type]
    except ImageError as error:
        raise ImageError(f"stream {name_of(stream, 0)}: {error}") from error
    rgb, file = to_rgb(decode(loaded)), io.BytesIO()
    picture = Image.fromarray(rgb[..., 0] if loaded.is_grey else rgb)
    try:
        picture.save(file, picture_format, **_BEST.get(picture_format, {}))
    except (ValueError, OSError) as error:
        raise OptionError(f"{target.name} cannot hold this picture ({error}); use .png") from None
    target.write(file.getvalue())
    return Decompressed(**_described(loaded))


def _described(stream: Stream) -> dict[str, Any]:
    return {
        "encoder": stream.encoding.encoder,
        "block_size": stream.encoding.block_size,
        "width": stream.width,
        "height": stream.height,
        "bits_per_pixel": stream.bits_per_pixel,
    }
