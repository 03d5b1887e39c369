"""A compressed picture: two colours and a bitmap for each block."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from btc_dask.codec import bacobtc, btc, edbtc, odbtc
from btc_dask.codec.settings import Encoding
from btc_dask.codec.tiles import Pixels
from btc_dask.kernels.jit import read_only


@dataclass(frozen=True, eq=False)
class Stream:
    """Blocks are numbered row by row, and the picture's edge is repeated to fill partial ones."""

    encoding: Encoding
    height: int
    width: int
    #: `(2, blocks)`: the low and the high colours, packed as pixels are.
    colors: NDArray[np.uint32]
    #: `(cells, blocks)`: the bitmaps, one word for each 4x4 cell.
    words: NDArray[np.uint16]

    @property
    def blocks(self) -> int:
        return int(self.colors.shape[1])

    @property
    def is_grey(self) -> bool:
        return bool((self.colors == (self.colors & 255) * 0x010101).all())

    @property
    def bits_per_pixel(self) -> float:
        """The stream's own rate, before any entropy coding. A grey block keeps two bytes, not six."""
        block = self.encoding.block_size**2 + (16 if self.is_grey else 48)
        return self.blocks * block / (self.height * self.width)


def encode(pixels: Pixels, encoding: Encoding) -> Stream:
    """Compress `(height, width)` pixels, each with red, green and blue in its three low bytes."""
    size, (height, width) = encoding.block_size, pixels.shape
    if height % size or width % size:
        pixels = np.pad(pixels, ((0, -height % size), (0, -width % size)), mode="edge")
    pixels = read_only(pixels)
    match encoding.encoder:
        case "edbtc":
            padded = edbtc.encode(pixels, size, encoding.kernel)
        case "odbtc":
            padded = odbtc.encode(pixels, size)
        case "bacobtc":
            padded = bacobtc.encode(pixels, size, encoding.colony_passes)
        case _:
            padded = btc.encode(pixels, size)
    blocks = pixels.size // size**2
    colors, words = np.ascontiguousarray(padded[0][:, :blocks]), np.ascontiguousarray(padded[1][:, :blocks])
    return Stream(encoding, height, width, colors, words)


def decode(stream: Stream) -> Pixels:
    """Draw each pixel in its block's high colour where its bit is set, else in the low one."""
    size = stream.encoding.block_size
    low, high = stream.colors[:, :, None, None]
    blocks = np.where(to_bitmaps(stream.words), high, low)
    grid = blocks.reshape(-1, -(-stream.width // size), size, size).swapaxes(1, 2)
    return grid.reshape(len(grid) * size, -1)[: stream.height, : stream.width]


def to_bitmaps(words: NDArray[np.uint16]) -> NDArray[np.uint8]:
    """`(cells, blocks)` words as `(blocks, size, size)` zeros and ones."""
    side = round(len(words) ** 0.5)
    bits = np.unpackbits(np.ascontiguousarray(words.T).view(np.uint8), bitorder="little")
    return bits.reshape(-1, side, side, 4, 4).swapaxes(2, 3).reshape(-1, 4 * side, 4 * side)


def to_words(bitmaps: NDArray[Any]) -> NDArray[np.uint16]:
    """The inverse of `to_bitmaps`."""
    side = bitmaps.shape[1] // 4
    cells = bitmaps.reshape(-1, side, 4, side, 4).swapaxes(2, 3)
    words = np.packbits(cells, bitorder="little").view(np.uint16)
    return np.ascontiguousarray(words.reshape(-1, side * side).T)


def to_rgb(packed: Pixels) -> NDArray[np.uint8]:
    """Packed pixels or colours, with a last axis of red, green and blue."""
    return np.ascontiguousarray(packed)[..., None].view(np.uint8)[..., :3]


def to_packed(rgb: NDArray[np.uint8]) -> Pixels:
    """The inverse of `to_rgb`. A last axis of length one is grey."""
    packed = np.zeros((*rgb.shape[:-1], 4), np.uint8)
    packed[..., :3] = rgb
    return packed.view(np.uint32)[..., 0]


def psnr(original: Pixels, reconstructed: Pixels) -> float:
    """Peak signal-to-noise ratio in dB over the three channels; infinite for equal pictures."""
    difference = to_rgb(original).astype(np.int16) - to_rgb(reconstructed)
    error = int(np.einsum("ijk,ijk->", difference, difference, dtype=np.int64)) / difference.size
    return float(10 * np.log10(255**2 / error)) if error else float("inf")
