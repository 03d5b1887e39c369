"""The codec as users call it: an image file to an `.npz` stream, and back."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from PIL import Image

import btc_dask.runtime.allocator  # noqa: F401  It gives the budget its limit.
from btc_dask.codec import npz
from btc_dask.codec.stream import Stream, decode, encode, psnr, to_rgb
from btc_dask.errors import ImageError, OptionError
from btc_dask.images.prepare import ImageData, prepare
from btc_dask.options import checked
from btc_dask.recipes.papers.recipe import PaperRecipe
from btc_dask.recipes.streams import STREAM_OPTIONS, stream_recipe
from btc_dask.runtime.budget import Reservation
from btc_dask.runtime.results import Result
from btc_dask.search.query_images import Query, name_of, read_image
from btc_dask.storage.location import Location, StrPath
from btc_dask.store.versions import open_record

#: Bytes a pixel. Both decode the stream; one then compares it with the picture, and the other writes a file.
_TO_COMPRESS, _TO_DECOMPRESS = 25, 17
_TO_WRITE = {"WEBP": 32}
_BEST: dict[str, dict[str, Any]] = {"WEBP": {"lossless": True}, "JPEG": {"quality": 95}}
_SUFFIXES = ("png", "bmp", "tif", "tiff", "webp", "jpg", "jpeg")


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
    base = open_record(Location.parse(like, storage_options)).snapshot.recipe if like else None
    recipe = stream_recipe(base, checked(options, STREAM_OPTIONS))
    try:
        with Reservation(_TO_COMPRESS) as reservation:
            data, result = _compressed(read_image(image, storage_options or {}), recipe, reservation)
    except ImageError as error:
        raise type(error)(f"image {name_of(image, 0)}: {error}") from error
    target.write(data)
    return result


def _compressed(image: ImageData, recipe: PaperRecipe, reservation: Reservation) -> tuple[bytes, Compressed]:
    picture = prepare(image, recipe.max_side, reservation=reservation)
    stream = encode(picture.pixels, recipe.encoding)
    data = npz.dump(stream, picture.original_size)
    return data, Compressed(**_described(stream), psnr=psnr(picture.pixels, decode(stream)), bytes=len(data))


def decompress(
    stream: StrPath, out: StrPath, *, storage_options: Mapping[str, Any] | None = None
) -> Decompressed:
    """Write the picture that a stream holds, in the format that `out` ends in."""
    target = Location.parse(out, storage_options).checked_for_writing(_SUFFIXES)
    picture_format = Image.registered_extensions()[f".{target.suffix}"]
    try:
        data: Any = read_image(stream, storage_options or {})
        with Reservation(_TO_DECOMPRESS + _TO_WRITE.get(picture_format, 0)) as reservation:
            loaded, _ = npz.load(data, lambda size, need: reservation.make(size, need, size))
            file = _picture_file(loaded, picture_format, target.name)
    except ImageError as error:
        raise type(error)(f"stream {name_of(stream, 0)}: {error}") from error
    target.write(file)
    return Decompressed(**_described(loaded))


def _picture_file(stream: Stream, picture_format: str, name: str) -> bytes:
    rgb, file = to_rgb(decode(stream)), io.BytesIO()
    picture = Image.fromarray(rgb[..., 0] if stream.is_grey else rgb)
    try:
        picture.save(file, picture_format, **_BEST.get(picture_format, {}))
    except (ValueError, OSError) as error:
        raise OptionError(f"{name} cannot hold this picture ({error}); use .png") from None
    return file.getvalue()


def _described(stream: Stream) -> dict[str, Any]:
    return {
        "encoder": stream.encoding.encoder,
        "block_size": stream.encoding.block_size,
        "width": stream.width,
        "height": stream.height,
        "bits_per_pixel": stream.bits_per_pixel,
    }
