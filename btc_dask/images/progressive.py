"""A progressive JPEG at 1/8 scale, from its DC scans alone. They are about a sixth of the file.

This follows the progression (ITU-T T.81, annex G). Anything unexpected gives None, and so the
ordinary decode.
"""

import re
from dataclasses import dataclass
from itertools import product

import numpy as np

from btc_dask.codec.tiles import Pixels
from btc_dask.images import dc_terms, markers
from btc_dask.images.markers import require

_RESTART = re.compile(rb"\xff([\xd0-\xd7])")
_UNSENT = 14  # One more than the most low bits that a scan may hold back.


def eighth_scale(data: bytes) -> Pixels | None:
    """The mean of each 8x8 block, if `data` is a whole progressive JPEG in grey or YCbCr."""
    decoder = _Decoder()
    try:
        for marker, body, coded in markers.segments(data):
            decoder.take(marker, body, coded)
        return decoder.pixels()
    except markers.NotUnderstoodError:
        return None


@dataclass
class _Component:
    plane: int
    across: int
    down: int
    quantiser: int
    #: For each coefficient, how many low bits are still to come.
    pending: bytearray
    step: int = 0


class _Decoder:
    def __init__(self) -> None:
        self._components: dict[int, _Component] = {}
        self._steps: dict[int, int] = {}
        self._codes: dict[int, bytes] = {}
        self._interval = 0

    def take(self, marker: int, body: bytes, coded: memoryview) -> None:
        if marker == markers.PROGRESSIVE:
            self._start_frame(body)
        elif marker == markers.SCAN:
            self._scan(body, coded)
        elif marker == markers.QUANTISERS:
            while body:
                width = 1 + (body[0] >> 4)
                require(width <= 2 and body[0] & 15 < 4 and len(body) > 64 * width)
                self._steps[body[0] & 15], body = int.from_bytes(body[1 : 1 + width]), body[1 + 64 * width :]
        elif marker == markers.HUFFMAN:
            while body:
                end = 17 + sum(body[1:17])
                require(not body[0] & 0xEC and end <= min(len(body), 17 + 256))
                self._codes[body[0]], body = body[1:end], body[end:]
        elif marker == markers.RESTARTS:
            require(len(body) == 2)
            self._interval = int.from_bytes(body)
        elif marker == markers.ADOBE and body.startswith(b"Adobe"):
            require(body[11:12] == b"\1")  # YCbCr.
        else:
            require(marker in markers.APPLICATIONS or marker == markers.COMMENT)

    def pixels(self) -> Pixels:
        components = self._components.values()
        # A file that was cut short and given a new end marker lacks its last scans.
        require(components and not any(any(one.pending) for one in components))
        first, steps = self._first, np.array([one.step for one in components], np.int32)
        return dc_terms.to_pixels(self._planes, steps, first.down, first.across, *self._blocks(1, 1))

    def _start_frame(self, body: bytes) -> None:
        require(not self._components)
        self._width, self._height = markers.frame_size(body)
        for plane, at in enumerate(range(6, len(body), 3)):
            name, sampling, quantiser = body[at : at + 3]
            require(sampling in ((0x11,) if plane else (0x11, 0x12, 0x21, 0x22)))
            unsent = bytearray([_UNSENT]) * 64
            self._components[name] = _Component(plane, sampling >> 4, sampling & 15, quantiser, unsent)
        require(list(self._components) in ([1], [1, 2, 3]) and len(self._components) == body[5])
        self._first = self._components[1]
        self._planes = np.zeros((body[5], *(blocks + 1 for blocks in self._blocks(1, 1))), np.int16)

    def _blocks(self, down: int, across: int) -> tuple[int, int]:
        """The rows and columns of units, each of so many blocks, that cover the picture."""
        return -(-self._height // (8 * down)), -(-self._width // (8 * across))

    def _scan(self, header: bytes, coded: memoryview) -> None:
        require(len(header) >= 6 and len(header) == 4 + 2 * header[0])
        names, (first, last, bits) = header[1:-3:2], header[-3:]
        require(self._components.keys() >= set(names) and list(names) == sorted(set(names)))
        components, tables = [self._components[name] for name in names], header[2:-3:2]
        # The scan must continue the progression: G.1.1.1.
        before, after = bits >> 4 or _UNSENT, bits & 15
        require(last == 0 if first == 0 else first <= last < 64 and len(names) == 1)
        require(after < _UNSENT if bits < 16 else after == before - 1 and before < _UNSENT)
        band, width = slice(first, last + 1), last + 1 - first
        for one in components:
            require(one.pending[band].count(before) == width and (not first or one.pending[0] != _UNSENT))
            one.pending[band], one.step = (
                bytes([after]) * width,
                one.step or self._steps.get(one.quantiser, 0),
            )
            require(one.step)
        if first:
            require(16 + (tables[0] & 15) in self._codes)
        else:
            codes = [self._codes.get(table >> 4, b"") for table in tables] if before == _UNSENT else []
            self._decode(components, codes, after, coded)

    def _decode(
        self, components: list[_Component], codes: list[bytes], shift: int, coded: memoryview
    ) -> None:
        # Alone in a scan, luma comes block by block, whatever its sampling.
        unit = (1, 1) if components == [self._first] else (self._first.down, self._first.across)
        shapes = [(1, 1) if one.plane else unit for one in components]
        owners = np.repeat(np.arange(len(shapes), dtype=np.uint8), [down * across for down, across in shapes])
        rows, columns = self._blocks(*unit)
        pieces, interval = _RESTART.split(coded), self._interval or rows * columns
        runs = [run.replace(b"\xff\0", b"\xff") for run in map(bytes, pieces[::2])]
        require(len(runs) == -(-rows * columns // interval) and all(codes))
        require(all(number[0] & 7 == at & 7 for at, number in enumerate(pieces[1::2])))
        tables = np.frombuffer(b"".join(table.ljust(dc_terms.TABLE, b"\0") for table in codes), np.uint8)
        data, ends = np.frombuffer(b"".join(runs), np.uint8), np.cumsum(list(map(len, runs)))
        terms = np.empty((rows * columns, len(owners)), np.int16)
        require(dc_terms.decode(data, ends, interval, tables, owners, terms))
        blocks = iter((terms << shift).T)
        for one, (down, across) in zip(components, shapes, strict=True):
            plane = self._planes[one.plane, : rows * down, : columns * across]
            for y, x in product(range(down), range(across)):
                plane[y::down, x::across] |= next(blocks).reshape(rows, columns)
