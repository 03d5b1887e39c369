"""Limits on one image or table. Each is checked from a listing or a header, before anything is decoded."""

from btc_dask.errors import ImageError

MAX_FILE_BYTES = 256 * 2**20
MAX_DECODED_PIXELS = 128_000_000
MAX_JPEG_PIXELS = 260_000_000  # A JPEG is decoded at as little as 1/64 of its pixels.
MAX_SIDE = 65_535
MAX_TABLE_BYTES = 2**35


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ImageError(f"{size:,} bytes is past the limit of {MAX_FILE_BYTES:,}")


def check_dimensions(width: int, height: int, limit: int = MAX_DECODED_PIXELS) -> None:
    if width * height > limit or max(width, height) > MAX_SIDE:
        raise ImageError(
            f"{width:,}x{height:,} pixels is past the limit of {limit:,} in all and {MAX_SIDE:,} a side"
        )
