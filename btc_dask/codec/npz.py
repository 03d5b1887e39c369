"""A stream as an `.npz` file, which plain `numpy.load` reads. docs/format.md lists its arrays."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeGuard

import msgspec
import numpy as np
from numpy.typing import NDArray

from btc_dask.codec.settings import BLOCK_SIZES, ENCODERS, Encoding
from btc_dask.codec.stream import Stream, decode, to_bitmaps, to_packed, to_rgb, to_words
from btc_dask.errors import BtcDaskError, ImageError
from btc_dask.limits import check_dimensions, check_file_size
from btc_dask.runtime.budget import SMALL_IMAGE

FORMAT = 1
MAGIC = b"PK\x03\x04"

#: Told a large stream's width and height, and the bytes that it will take, before any is unpacked.
Admission = Callable[[tuple[int, int], int], None]

#: Bytes a pixel to load a stream, and to decode it.
_TO_LOAD, _TO_DECODE = 3, 8

_Side = Annotated[int, msgspec.Meta(ge=1)]


@dataclass(frozen=True)
class _Header:
    format: int
    encoding: Encoding
    size: tuple[_Side, _Side]
    original_size: tuple[_Side, _Side]


def is_stream(data: object) -> TypeGuard[bytes]:
    return isinstance(data, bytes) and data.startswith(MAGIC)


def picture_of(data: bytes, admit: Admission) -> NDArray[np.uint8]:
    """The stream decoded, as RGB."""
    stream, _ = load(data, lambda size, need: admit(size, need + _TO_DECODE * size[0] * size[1]))
    return to_rgb(decode(stream))


def dump(stream: Stream, original_size: tuple[int, int]) -> bytes:
    """`original_size` is the photo's width and height before any reduction."""
    header = _Header(FORMAT, stream.encoding, (stream.width, stream.height), original_size)
    low, high = to_rgb(stream.colors)[..., : 1 if stream.is_grey else 3]
    bitmaps = np.packbits(to_bitmaps(stream.words).reshape(stream.blocks, -1), axis=1)
    file = io.BytesIO()
    text = np.array(msgspec.json.encode(header))
    np.savez_compressed(file, header=text, low=low, high=high, bitmaps=bitmaps)
    return file.getvalue()


def load(data: bytes, admit: Admission | None = None) -> tuple[Stream, tuple[int, int]]:
    """The inverse of `dump`."""
    try:
        return _load(data, admit)
    except BtcDaskError, MemoryError:
        raise
    except Exception as error:  # NumPy, zipfile and zlib have a dozen ways to reject bytes.
        raise ImageError("not a whole stream written by `btc-dask compress`") from error


def _load(data: bytes, admit: Admission | None) -> tuple[Stream, tuple[int, int]]:
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        check_file_size(unpacked := sum(member.file_size for member in arrays.zip.infolist()))
        fields = msgspec.json.decode(arrays["header"].item())
        if fields["format"] > FORMAT:
            raise ImageError(f"stream format {fields['format']} needs a newer btc-dask")
        header = msgspec.convert(fields, _Header)
        check_dimensions(*header.size)
        pixels = header.size[0] * header.size[1]
        if admit and max(pixels, unpacked) > SMALL_IMAGE:
            admit(header.size, 2 * unpacked + _TO_LOAD * pixels)
        colors, bitmaps = np.stack([arrays["low"], arrays["high"]]), arrays["bitmaps"]
    (width, height), size = header.size, header.encoding.block_size
    blocks = -(-height // size) * -(-width // size)
    if not (
        header.encoding.encoder in ENCODERS
        and size in BLOCK_SIZES
        and colors.dtype == np.uint8
        and colors.shape in {(2, blocks, 1), (2, blocks, 3)}
        and bitmaps.shape == (blocks, size * size // 8)
    ):
        raise ValueError("the arrays do not match the header")
    words = to_words(np.unpackbits(bitmaps).reshape(blocks, size, size))
    return Stream(header.encoding, height, width, to_packed(colors), words), header.original_size
