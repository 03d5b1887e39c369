"""The files of a tar archive, from its headers alone.

`tarfile` takes 66 µs to list a WebDataset sample of three files, and this takes 16 (`make bench
ONLY=plumbing`). The difference is a tenth of indexing a small photo.
"""

import re
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

_BLOCK = 512
_MOST_EXTENDED_BYTES = 2**20
_PAX_FIELD = re.compile(rb"(?:^|\n)\d+ (path|linkpath|size)=([^\n]*)")


class Member(NamedTuple):
    name: str
    offset: int
    #: In the archive, and unpacked.
    length: int
    size: int


def members(file: IO[bytes]) -> Iterator[Member]:
    """Regular files and hard links, in order. Raises `ValueError` where the archive is broken.

    The caller may read a member's bytes before asking for the next.
    """
    at, extended, seen = 0, dict[bytes, bytes](), dict[str, Member]()
    while True:
        file.seek(at)
        header = file.read(_BLOCK)
        if header == bytes(_BLOCK):
            return
        if len(header) < _BLOCK:
            raise ValueError("the archive ends early")
        if _number(header[148:156]) != _byte_sum(header[:148] + b" " * 8 + header[156:]):
            raise ValueError(f"a header at byte {at:,} is damaged")
        flag, size, at = header[156:157], _number(header[124:136]), at + _BLOCK
        if flag in b"xLK":
            if size > _MOST_EXTENDED_BYTES:
                raise ValueError(f"a header at byte {at:,} is {size:,} bytes long")
            body = file.read(size)
            gnu_field = {b"path" if flag == b"L" else b"linkpath": _text(body)}
            extended |= dict(_PAX_FIELD.findall(body)) if flag == b"x" else gnu_field
        else:
            prefix = _text(header[345:500]) if header[257:263] == b"ustar\0" else b""
            name = _name(extended.get(b"path") or prefix + b"/" + _text(header[:100]))
            size = 0 if flag in b"123456" else abs(int(extended.get(b"size", size)))
            if flag in b"07\0":
                seen[name] = Member(name, at, size, size)
                yield seen[name]
            elif flag == b"1" and (
                target := seen.get(_name(extended.get(b"linkpath") or _text(header[157:257])))
            ):
                yield target._replace(name=name)
            extended = {}
        at += -(-size // _BLOCK) * _BLOCK


def _byte_sum(header: bytes) -> int:
    # The low half of an Adler-32 is the sum of the bytes modulo 65,521, which 256 bytes never reach.
    return (zlib.adler32(header[:256], 0) & 0xFFFF) + (zlib.adler32(header[256:], 0) & 0xFFFF)


def _number(field: bytes) -> int:
    if field[0] == 0x80:  # GNU's binary form, for sizes from 8 GiB.
        return int.from_bytes(field[1:])
    try:
        return abs(int(_text(field).strip() or b"0", 8))
    except ValueError:
        raise ValueError("not a tar archive, or a damaged one") from None


def _text(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _name(path: bytes) -> str:
    return path.decode(errors="backslashreplace").lstrip("/").removeprefix("./")
