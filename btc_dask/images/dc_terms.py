"""Decoding a progressive JPEG's DC terms (ITU-T T.81, G.1.2.1).

libjpeg can be fed those scans alone, but it still clears and walks 128 bytes for every block, which
costs five times the decoding. Here a block takes two.
"""

import numpy as np
from numpy.typing import NDArray

from btc_dask.codec.tiles import Pixels
from btc_dask.kernels.jit import inlined, kernel
from btc_dask.kernels.lanes import LANES, load, repeat, store

#: The room for a Huffman table: how many codes have each length from 1 to 16, then their symbols.
TABLE = 16 + 256

Bytes = NDArray[np.uint8]
Planes = NDArray[np.int16]


@kernel
def _lookup(tables: Bytes) -> tuple[NDArray[np.uint16], int]:
    """By table and the next so many bits: a term's width, above its width with the code. 0: no code."""
    longest = 1
    for start in range(0, len(tables), TABLE):
        for length in range(longest, 17):
            longest = length if tables[start + length - 1] else longest
    lookup = np.zeros((len(tables) // TABLE, 1 << longest), np.uint16)
    for table in range(len(lookup)):
        code, symbol = 0, table * TABLE + 16
        for length in range(1, longest + 1):
            for _ in range(tables[table * TABLE + length - 1]):
                end = code + (1 << longest - length)
                if end >= 1 << longest or tables[symbol] > 11:  # No code is all ones, or wider than a term.
                    return lookup, 0
                for bits in range(code, end):
                    lookup[table, bits] = tables[symbol] << 8 | length + tables[symbol]
                code, symbol = end, symbol + 1
    return lookup, longest


@kernel
def decode(
    data: Bytes, ends: NDArray[np.int64], interval: int, tables: Bytes, owners: Bytes, terms: Planes
) -> bool:
    """Fill `(units, blocks)` terms from one scan; False unless that uses up exactly its data.

    A run of `interval` units stops at each of `ends`. `owners` has the table of each block in a unit.
    A scan with no tables refines each term by one bit.
    """
    lookup, longest = _lookup(tables)
    if not longest:
        return False
    for run, end in enumerate(ends):
        units = terms[run * interval : (run + 1) * interval].reshape(-1)
        last, at, held, bits, block = np.zeros(3, np.int64), ends[run - 1] if run else 0, 0, 0, 0
        for place in range(len(units)):
            if held < 27:  # Enough for a code and its term. Past the run's end, zeros come.
                for _ in range(4):
                    bits = bits << 8 | (data[np.uint64(at)] if at < end else 0)
                    at, held = at + 1, held + 8
            if not len(tables):
                held -= 1
                units[place] = bits >> held & 1
                continue
            owner = owners[np.uint64(block)]
            entry = lookup[owner, np.uint64(bits >> held - longest & (1 << longest) - 1)]
            if not entry:
                return False
            held -= entry & 255
            if entry > 255:
                most = (1 << (entry >> 8)) - 1
                step = bits >> held & most
                last[owner] += step - most * (2 * step < most)
            units[place], block = last[owner], block + 1 if block + 1 < len(owners) else 0
        if not 0 <= 8 * (end - at) + held < 8:
            return False
    return True


@inlined
def _level(term: int, step: int) -> int:
    return min(max(np.int32(term * step + 4) >> 3, -128), 127)


@kernel
def to_pixels(
    planes: Planes, steps: NDArray[np.int32], down: int, across: int, height: int, width: int
) -> Pixels:
    """One chroma block stands for `down` by `across` of luma. The conversion is JFIF's."""
    pixels, tints = np.empty((height, width + LANES), np.uint32), np.zeros((4, width + LANES), np.int32)
    for y in range(height):
        if len(planes) > 1 and y % down == 0:
            blues, reds = planes[1, y // down], planes[2, y // down]
            for block in range(-(-width // across)):
                blue, red = _level(blues[block], steps[1]), _level(reds[block], steps[2])
                for x in (np.uint64(block * across), np.uint64(block * across + across - 1)):
                    tints[0, x] = 91881 * red + 32768 >> 16
                    tints[1, x] = 32768 - 22554 * blue - 46802 * red >> 16
                    tints[2, x] = 116130 * blue + 32768 >> 16
        terms, greys, step = planes[0, y], tints[3], steps[0]
        for x in range(width):
            greys[x] = _level(terms[x], step) + 128
        for x in range(0, width, LANES):
            packed = repeat(0)
            for channel in range(3):
                packed |= (
                    min(max(load(greys, x) + load(tints, channel * len(greys) + x), 0), 255) << 8 * channel
                )
            store(pixels, y * len(greys) + x, packed)
    return pixels[:, :width]
