"""A JPEG's segments (ITU-T T.81, annex B)."""

import operator
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

BASELINE, PROGRESSIVE, HUFFMAN, END, SCAN, QUANTISERS, RESTARTS = 0xC0, 0xC2, 0xC4, 0xD9, 0xDA, 0xDB, 0xDD
JFIF, ADOBE, COMMENT, APPLICATIONS = 0xE0, 0xEE, 0xFE, range(0xE0, 0xF0)

_PLAIN = {JFIF, COMMENT, QUANTISERS, HUFFMAN, RESTARTS}
_FRAMES = set(range(0xC0, 0xD0)) - {HUFFMAN, 0xC8, 0xCC}
#: Within a scan's data, 0xFF is followed by a stuffed zero or a restart number.
_NEXT_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7]")
_MOST_SEGMENTS = 4096


class NotUnderstoodError(Exception):
    """A short cut does not apply, so the file takes the ordinary way."""


class Frame(NamedTuple):
    size: tuple[int, int]
    is_progressive: bool


def require(condition: object) -> None:
    if not condition:
        raise NotUnderstoodError


def segments(
    data: bytes, last: int = END, *, with_last: bool = False
) -> Iterator[tuple[int, bytes, memoryview]]:
    """Each one's marker and body, and a scan's coded data, up to the marker `last` or with its body."""
    require(data[:2] == b"\xff\xd8")
    start, view = 2, memoryview(data)
    for _ in range(_MOST_SEGMENTS):
        require(start + 2 <= len(data) and data[start] == 0xFF)
        if (marker := data[start + 1]) == last and not with_last:
            return
        end = body_end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        require(start + 4 <= end <= len(data))
        if marker == last:
            yield marker, data[start + 4 : end], view[:0]
            return
        if marker == SCAN:
            following = _NEXT_MARKER.search(data, end)
            end = following.start() if following else 0
            require(end > body_end)
        yield marker, data[start + 4 : body_end], view[body_end:end]
        start = end
    raise NotUnderstoodError


def frame_size(body: bytes) -> tuple[int, int]:
    """The width and height in a frame's header, which must be of one or three 8-bit components."""
    require(len(body) in (9, 15) and body[0] == 8 and len(body) == 6 + 3 * body[5])
    size = _size(body)
    require(all(size))
    return size


def claimed_size(data: bytes) -> tuple[int, int] | None:
    """The width and height, whatever the components."""
    with suppress(NotUnderstoodError):
        for marker, body, _ in segments(data, SCAN):
            if BASELINE <= marker <= PROGRESSIVE:
                return _size(body)
    return None


def samples_held(data: bytes) -> float:
    """For each pixel, until the last scan. There are none if the first scan is the only one."""
    frame, is_progressive = b"", False
    for marker, body, _ in segments(data, SCAN, with_last=True):
        if marker in _FRAMES:
            frame, is_progressive = body, marker & 3 == 2
    require(len(frame) > 7 and body)
    if not is_progressive and body[0] == frame[5]:
        return 0
    across, down = [factors >> 4 for factors in frame[7::3]], [factors & 15 for factors in frame[7::3]]
    return sum(map(operator.mul, across, down, strict=False)) / max(max(across) * max(down), 1)


def _size(body: bytes) -> tuple[int, int]:
    return int.from_bytes(body[3:5]), int.from_bytes(body[1:3])


def plain_frame(data: bytes) -> Frame | None:
    """Of a grey or colour JPEG with no EXIF data, profile or other extra, as image servers write them.

    Pillow takes five times as long over such a header, which is a tenth of indexing a small photo.
    """
    frame = None
    try:
        for marker, body, _ in segments(data, SCAN):
            if marker not in _PLAIN:
                require(marker in (BASELINE, PROGRESSIVE) and not frame)
                frame = Frame(frame_size(body), marker == PROGRESSIVE)
    except NotUnderstoodError:
        return None
    return frame
