"""Listing and opening plain files, as a stream however many there are."""

import io
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, takewhile
from typing import IO, Any

from fsspec.spec import AbstractBufferedFile
from fsspec.utils import glob_translate

from btc_dask.errors import StorageError, UnavailableImageError
from btc_dask.limits import check_file_size
from btc_dask.sources.kinds import is_clutter
from btc_dask.storage import s3
from btc_dask.storage.location import File, Location
from btc_dask.storage.spool import Spool

_STAMPS = ("ETag", "etag", "mtime", "updated", "last_modified", "Last-Modified", "CRC", "created")
_GLOB = re.compile(r"[*?\[]")


def expand(location: Location) -> tuple[Location, Iterator[File]]:
    """A file, folder or glob as the folder that paths start from, and the files it stands for."""
    if location.is_web:  # Not every server answers a HEAD, so the download tells whether it is there.
        return location.parent, iter([File(location.name, 0, "")])
    if one := describe(location):
        return location.parent, iter([one])
    if not _GLOB.search(location.path) or location.is_folder():
        return location, walk(location)
    root = location
    while _GLOB.search(root.path) and not root.is_folder():
        root = root.parent
    pattern = location.path[len(root.path) :].lstrip("/")
    matches = re.compile(glob_translate(pattern)).match
    return root, (file for file in walk(root, _GLOB.split(pattern)[0]) if matches(file.path))


def describe(location: Location) -> File | None:
    """None if there is no such file."""
    try:
        if location.is_local:
            status = location.attempt("read", lambda: os.stat(location.path))
            return _local_file(location.name, status) if stat.S_ISREG(status.st_mode) else None
        info = location.info()
    except FileNotFoundError:
        return None
    return _file(location.name, info) if info["type"] == "file" else None


def may_exist(location: Location) -> bool:
    """Needs no right to list."""
    return (location.is_s3 and s3.is_hidden(location)) or describe(location) is not None


def _local_file(path: str, status: os.stat_result) -> File:
    return File(path, status.st_size, f"{status.st_size}-{status.st_mtime_ns}")


def _file(path: str, info: dict[str, Any]) -> File:
    stamp = next((name for name in _STAMPS if info.get(name)), None)
    if stamp in {"ETag", "etag"}:
        return File(path, info["size"], s3.etag(info[stamp]))
    # With nothing to go by, the file counts as changed on every run.
    return File(path, info["size"], f"{info['size']}-{info[stamp] if stamp else os.urandom(8).hex()}")


def walk(folder: Location, start: str = "") -> Iterator[File]:
    """Every file below a folder, or at least those whose paths start so.

    One that cannot be listed is an error, never taken for empty.
    """
    if folder.is_local:
        yield from _walk_local(folder, "", start, (os.path.realpath(folder.path),))
    elif folder.is_s3:
        yield from (file for file in s3.list_keys(folder, start) if file.path[-1:] not in "/")
    else:
        found = folder.attempt("list", lambda: folder.fs.find(folder.path, detail=True, on_error="raise"))
        yield from (_file(path[len(folder.path) :].lstrip("/"), info) for path, info in found.items())


def _walk_local(folder: Location, prefix: str, start: str, ancestors: tuple[str, ...]) -> Iterator[File]:
    # fsspec's own walk would not follow links to folders, and would date a link, not its target.
    def scan() -> tuple[list[File], list[str]]:
        files, folders = [], []
        with os.scandir(folder.path) as scanned:
            for entry in scanned:
                if not (prefix + entry.name).startswith(start):
                    continue
                if entry.is_file():
                    try:
                        files.append(_local_file(prefix + entry.name, entry.stat()))
                    except FileNotFoundError:  # Deleted just now.
                        continue
                elif entry.is_dir():
                    folders.append(entry.name)
                elif entry.is_symlink():  # A dead link is listed, so that it is reported.
                    files.append(File(prefix + entry.name, 0, ""))
        return sorted(files), sorted(folders)

    files, folders = folder.attempt("list", scan)
    yield from files
    for name in folders:
        real = os.path.realpath((folder / name).path)
        if real not in ancestors and not is_clutter(f"{prefix}{name}/") and name != "lost+found":
            yield from _walk_local(folder / name, f"{prefix}{name}/", start, (*ancestors, real))


def describe_all(locations: Sequence[Location]) -> list[File | None]:
    """`describe` for many files: in a store, by listing rather than by a request each."""

    def listed_together(location: Location) -> tuple[str, str]:
        if location.is_local:
            return "", ""
        bucket = location.path.partition("/")[0]
        return str(location.fs.protocol), bucket if location.is_s3 else str(location.parent)

    found: dict[Location, File | None] = {}
    possible = (one for one in locations if not one.is_s3 or one.path.partition("/")[2])
    for (protocol, _), grouped in groupby(sorted(possible, key=listed_together), listed_together):
        group = list(grouped)
        if not protocol:
            found |= {location: describe(location) for location in group}
            continue
        try:
            listed = _list_keys(group) if group[0].is_s3 else _list_folder(group[0].parent)
        except FileNotFoundError:
            listed = {}
        found |= {location: listed.get(location.path) for location in group}
    return [found.get(location) for location in locations]


def _list_folder(folder: Location) -> dict[str, File]:
    infos = folder.attempt("list", lambda: folder.call("ls", folder.path, detail=True))
    return {info["name"]: _file(info["name"], info) for info in infos if info["type"] == "file"}


def _list_keys(locations: Sequence[Location]) -> dict[str, File]:
    """List only the stretches of a bucket that hold a wanted key."""
    wanted = {location.path for location in locations}
    # Not `commonpath`, which would tidy away the doubled slashes that a key may have.
    first, last = (path.split("/")[:-1] for path in (min(wanted), max(wanted)))
    shared = "/".join(
        name for name, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))
    )
    folder = replace(locations[0], path=shared)
    found, reached = dict[str, File](), ""
    for key in sorted(path[len(folder.path) + 1 :] for path in wanted):
        while key > reached:
            page = s3.list_page(folder, max(reached, key[:-1].rstrip("/")))
            if not page:
                return found
            found |= {path: file for file in page if (path := f"{folder.path}/{file.path}") in wanted}
            reached = page[-1].path or "\1"
    return found


def read_image_file(location: Location, size: int | None = None) -> bytes:
    """A whole file, unless it is past the limit. `size` is what a listing said, if any did."""
    if size is None:
        return fetch_image_file(location)()
    check_file_size(size)
    return s3.get(location, _whole, location.read) if location.is_s3 else location.read()


def _whole(reply: Any) -> bytes:
    check_file_size(reply.meta["size"])
    return bytes(reply.bytes())


def fetch_image_file(location: Location) -> Callable[[], bytes]:
    """Start on a file of unknown size. A large one takes no memory until the result is called."""

    def spooled(reply: Any) -> Callable[[], bytes]:
        check_file_size(reply.meta["size"])
        body = Spool()
        for piece in reply.stream(Spool.IN_MEMORY):
            body.write(piece)
        return body.taken

    def described() -> Callable[[], bytes]:
        if location.is_s3 and s3.is_hidden(location):
            raise UnavailableImageError("it is missing or forbidden; S3 says which only given s3:ListBucket")
        if (file := describe(location)) is None:  # Or a pipe or a device, whose end would never come.
            raise FileNotFoundError(f"{location} does not exist")
        check_file_size(file.size or 0)
        if (file.size or 0) > Spool.IN_MEMORY:
            return location.read
        data = location.read()
        return lambda: data

    return s3.get(location, spooled, described) if location.is_s3 else described()


def open_file(location: Location, size: int, read_ahead: int = 2**23) -> IO[bytes]:
    """A seekable file whose every read follows `Location`'s rules for failure."""
    raw: Any = _CheckedFile(location.fs, location.path, size=size, cache_type="none", location=location)
    return io.BufferedReader(raw, min(read_ahead, 2**20) if location.is_local else read_ahead)


class _CheckedFile(AbstractBufferedFile):
    def _fetch_range(self, start: int, end: int) -> bytes:
        return read_exactly(self.kwargs["location"], start, min(end, self.size))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """zipfile looks before the start of a small file, and cannot take fsspec's `ValueError` there."""
        return super().seek(max(offset, -self.size), whence)


def read_exactly(location: Location, start: int, stop: int) -> bytes:
    """A range of a file that a listing has just seen."""
    try:
        read = partial(location.read, start, stop)
        data = (
            s3.get(location, lambda reply: bytes(reply.bytes()), read, (start, stop))
            if location.is_s3
            else read()
        )
    except FileNotFoundError:
        data = b""
    if len(data) != stop - start:
        raise changed_meanwhile(location)
    return data


def changed_meanwhile(location: Location) -> StorageError:
    return StorageError(f"{location} changed while it was being read; run the job again")
