"""The images in a tar or zip archive, with their sidecars. Nothing is unpacked to disk."""

import contextlib
import gzip
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import IO

import pyarrow as pa

from btc_dask.errors import ArchivedError, ImageError
from btc_dask.images.formats import SIGNATURE_BYTES, format_of
from btc_dask.limits import check_file_size
from btc_dask.sources.containers import tar
from btc_dask.sources.containers.tar import Member
from btc_dask.sources.entries import entries, unlisted
from btc_dask.sources.files import open_file
from btc_dask.sources.kinds import Kind, folder_of, is_clutter, kind_of
from btc_dask.sources.tables.batches import columns_of, fields_bytes
from btc_dask.sources.tables.json_lines import json_cells
from btc_dask.storage.batching import batched
from btc_dask.storage.columns import column_name
from btc_dask.storage.location import File, Location
from btc_dask.storage.spool import Spool

_SIDECARS = ("json", "txt", "cls")
_MOST_SIDECAR_BYTES = 2**20
#: What gzip, zlib, zipfile and our tar reader raise for bad bytes. Storage raises `StorageError`.
BROKEN = (ValueError, EOFError, OSError, zlib.error, zipfile.BadZipFile, struct.error, RuntimeError)


@dataclass
class _Contents:
    #: A later member replaces an earlier one of its name, as it would on unpacking.
    images: dict[str, Member] = field(default_factory=dict)
    #: By their stem: each one's suffix, and its place and length in `texts`.
    sidecars: dict[str, list[tuple[str, int, int]]] = field(default_factory=dict)
    texts: Spool = field(default_factory=Spool)

    def add(self, member: Member, read: Callable[[int], bytes]) -> None:
        if is_clutter(member.name):
            return
        stem, _, suffix = member.name.rpartition(".")
        if (suffix := suffix.lower()) in _SIDECARS:
            if member.size <= _MOST_SIDECAR_BYTES:
                place = self.texts.tell()
                self.sidecars.setdefault(stem, []).append(
                    (suffix, place, self.texts.write(read(member.size)))
                )
            return
        kind = kind_of(member.name)
        if kind == Kind.FILE or (kind == Kind.UNSURE and format_of(read(2 * SIGNATURE_BYTES))):
            self.images[member.name] = member

    def fields_of(self, name: str) -> dict[str, str | None]:
        """`a.b.jpg` takes `a.b.json`, or else `a.json`, which is WebDataset's rule."""
        folder, slash, base = name.rpartition("/")
        fields: dict[str, str | None] = {}
        for stem in (name.rpartition(".")[0], name, folder + slash + base.partition(".")[0]):
            for suffix, place, length in self.sidecars.get(stem, ()):
                self.texts.seek(place)
                fields |= _fields(suffix, self.texts.read(length))
            if fields:
                break
        return fields


def _fields(suffix: str, data: bytes) -> dict[str, str | None]:
    text = data.decode("utf-8-sig", errors="replace")
    if suffix == "json":
        try:
            return json_cells(text)
        except ValueError:
            pass  # It is kept as text, in a column named "json".
    return {suffix: text.strip() or None}


def list_archive(root: Location, file: File, kind: Kind, id_column: str | None) -> Iterator[pa.Table]:
    """Entries for the images. A broken archive gives those before the break, and a failure."""
    contents, shared = _Contents(), {"_file": file.path, "_kind": kind, "_fingerprint": file.fingerprint}
    try:
        # A zip's directory says where everything is, so there is no point in reading far ahead.
        with open_file(root / file.path, file.size, 2**20 if kind == Kind.ZIP else 2**23) as opened:
            (_scan_zip if kind == Kind.ZIP else _scan_tar)(unwrapped(opened, kind), contents)
    except BROKEN as error:
        yield unlisted(file, kind, f"the archive is broken: {error}")
    except ArchivedError as error:
        yield unlisted(file, kind, str(error), retry=True)
    at_top = folder_of(file.path, root.name)
    whole = (
        one for one in contents.images.values() if kind == Kind.GZIP or one.offset + one.length <= file.size
    )
    described = (
        (one, {"folder": folder_of(one.name, at_top), **contents.fields_of(one.name)}) for one in whole
    )
    for batch in batched(described, lambda pair: fields_bytes(pair[1])):
        members, rows = zip(*batch, strict=True)
        names, offsets, lengths, sizes = zip(*members, strict=True)
        ids: list[str] = [f"{file.path}/{name}" for name in names]
        reasons = None
        if id_column:
            named = [row.pop(column_name(id_column), None) for row in rows]
            reasons = [None if one else f'no sidecar gives it the field "{id_column}"' for one in named]
            ids = [one or fallback for one, fallback in zip(named, ids, strict=True)]
        metadata = columns_of(rows, root / file.path)
        if "folder" in metadata:
            metadata["folder"] = metadata["folder"].cast(pa.string())
        fields = {"id": ids, "_offset": offsets, "_length": lengths, "_size": sizes, "_reason": reasons}
        yield entries({**shared, **fields}, metadata)


def unwrapped(file: IO[bytes], kind: Kind) -> IO[bytes]:
    return gzip.GzipFile(fileobj=file) if kind == Kind.GZIP else file  # type: ignore[return-value]


def _scan_tar(file: IO[bytes], contents: _Contents) -> None:
    def read(member: Member, count: int) -> bytes:
        file.seek(member.offset)
        return file.read(min(count, member.size))

    for member in tar.members(file):
        contents.add(member, partial(read, member))
    try:
        while isinstance(file, gzip.GzipFile) and file.read(2**20):
            pass  # Its one checksum comes at the very end.
    except gzip.BadGzipFile as error:
        if "CRC" in str(error):  # Otherwise it is only bytes after the stream.
            contents.images.clear()
            raise


def _scan_zip(file: IO[bytes], contents: _Contents) -> None:
    def read(info: zipfile.ZipInfo, count: int) -> bytes:
        try:
            with archive.open(info) as member:
                return member.read(count)
        except BROKEN:  # One bad sidecar does not hide the members after it.
            return b""

    with zipfile.ZipFile(file) as archive:
        infos = sorted(archive.infolist(), key=lambda info: info.header_offset)
        ends = [*(info.header_offset for info in infos[1:]), archive.start_dir]
        for info, end in zip(infos, ends, strict=False):
            if info.header_offset >= 0 and not info.is_dir():
                member = Member(_zip_name(info), info.header_offset, end - info.header_offset, info.file_size)
                contents.add(member, partial(read, info))
        if infos and infos[0].header_offset < 0:
            raise ValueError("its start is missing")


def _zip_name(info: zipfile.ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & 0x800:  # macOS and Info-ZIP write UTF-8 names without saying so.
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/").lstrip("/").removeprefix("./")


def unzip(record: bytes, size: int) -> bytes:
    """A member's bytes, from its local header and what follows it, without the archive's directory.

    `zipfile` reads that for each shard: 600 µs an image in a zip of 100,000 (`make bench ONLY=plumbing`).
    """
    check_file_size(size)
    try:
        signature, flags, method, crc, name, extra = struct.unpack("<4s2xHH4xI8xHH", record[:30])
        if signature != b"PK\x03\x04" or flags & 1:
            raise ValueError("it is encrypted" if flags & 1 else "its header is damaged")
        if flags & 8:  # Written as a stream: the checksum follows the data.
            crc = struct.unpack_from("<I", record, record.rindex(b"PK\x07\x08", -24) + 4)[0]
        body = record[30 + name + extra :]
        if method not in {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise ValueError(f"compression method {method} is not supported; use deflate")
        data = zlib.decompressobj(-15).decompress(body, max(size, 1)) if method else body[:size]
        if zlib.crc32(data) != crc:
            raise ValueError("its checksum does not match")
    except BROKEN as error:
        raise ImageError(f"cannot be unzipped: {error}") from None
    return data
