"""The bytes of a shard's entries, fetched ahead of the decoder."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from btc_dask.codec import npz
from btc_dask.errors import (
    ArchivedError,
    HostDownError,
    ImageError,
    NoImageError,
    OptionError,
    UnavailableImageError,
)
from btc_dask.images.formats import format_of
from btc_dask.limits import check_file_size
from btc_dask.sources.containers import archives, parquet
from btc_dask.sources.files import (
    changed_meanwhile,
    describe,
    fetch_image_file,
    open_file,
    read_exactly,
    read_image_file,
)
from btc_dask.sources.kinds import Kind
from btc_dask.sources.read_ahead import Content, Fetch, Fetched, Pending, disk_read_ahead, read_ahead
from btc_dask.sources.source import FORBIDDEN, Source
from btc_dask.storage.location import Location
from btc_dask.storage.urls import is_web_url
from btc_dask.storage.validators import Validators
lazy from btc_dask.storage.web import downloader

_SPAN_BYTES, _GAP_BYTES = 2**22, 2**18  # Members this close together share a request of this size.


class Entry(NamedTuple):
    file: str
    kind: int
    offset: int
    length: int
    size: int | None
    fingerprint: str
    validators: str | None
    secret: bytes | None


def attempt[T](read: Callable[[], T]) -> T | ImageError:
    try:
        return read()
    except ImageError as error:
        return error
    except ArchivedError as error:
        return UnavailableImageError(str(error))
    except FileNotFoundError, OptionError:
        return UnavailableImageError("there is no such file")


class Reader:
    """`processes` is how many share the source's cap on connections to a web host."""

    def __init__(self, source: Source, processes: int = 1) -> None:
        self._source, self._root, self._processes = source, source.root, processes

    @property
    def is_remote(self) -> bool:
        return not self._root.is_local

    @property
    def origin(self) -> str:
        """What decides, besides an entry itself, which bytes it stands for."""
        return f"{self._source.location} {self._root} {self._source.options.path_column}"

    def map[T](
        self, table: pa.Table, use: Callable[[int, Fetched], T], skip: Callable[[int, ImageError], T]
    ) -> Iterator[T]:
        """For each entry and its position, `use` its bytes, or `skip` it if they cannot be had or used."""

        def tried(fetched: Fetched, at: int, kind: int) -> T:
            content = fetched.content
            try:
                if isinstance(content, ImageError):
                    raise NoImageError(content) if kind == Kind.UNSURE else content
                if kind == Kind.UNSURE and content is not None and not format_of(content):
                    raise NoImageError("it is no image")
                return use(at, fetched)
            except ImageError as error:
                return skip(at, error)
            except MemoryError:
                return skip(at, UnavailableImageError("there is not enough memory to decode it"))

        # `map` holds no image while it waits for the next. The reader comes first, so it runs to its end.
        return map(tried, self.fetch(table), range(len(table)), table["_kind"].to_pylist(), strict=True)

    def fetch(self, table: pa.Table) -> Iterator[Fetched]:
        """Members must come in their container's order. A web server may confirm any `_validators`."""
        names = (f"_{name}" for name in Entry._fields)
        columns = (
            table[name].to_pylist() if name in table.column_names else [None] * len(table) for name in names
        )
        rows = map(Entry, *columns, strict=True)
        for container, grouped in groupby(rows, lambda row: row.file if row.kind >= Kind.TAR else None):
            group, done = list(grouped), 0
            if container is None:
                requests = (Fetch(partial(self._fetch_file, one), one.size) for one in group)
                disk_steps = disk_read_ahead(os.path.join(self._root.path, one.file) for one in group)
                yield from read_ahead(
                    requests, self._root.is_local and "://" not in group[0].file, disk_steps
                )
                continue
            try:
                for member in self._members(self._root / container, group):
                    done += 1
                    yield member
            except ArchivedError as error:
                yield from [Fetched(UnavailableImageError(str(error)))] * (len(group) - done)

    def _fetch_file(self, entry: Entry) -> list[Pending]:
        return [attempt(partial(self._start_file, entry))]

    def _start_file(self, entry: Entry) -> Pending:
        path = self._source.path_of(entry.file, entry.secret)
        if not self._source.may_name(path):
            raise UnavailableImageError(FORBIDDEN)
        if is_web_url(path):
            return self._download(path, entry)
        location = self._root.resolve(path)
        if location.is_web:
            return self._download(location.path, entry)
        if entry.size is not None:
            return read_image_file(location, entry.size)
        take = fetch_image_file(location)
        return lambda: Fetched(attempt(take))

    def _download(self, url: str, entry: Entry) -> Pending:
        web = downloader(max(self._source.options.host_connections // self._processes, 1), self._source.seal)
        known = Validators.parse(entry.validators) if entry.validators else None
        body, validators = web.download(url, known, self._source.must_stay_public(url))

        def taken() -> Fetched:
            if body is None:
                return Fetched(None, str(validators))
            if not format_of(data := body.taken()) and not npz.is_stream(data):
                return Fetched(HostDownError("the server gave something else, such as a page, for the image"))
            return Fetched(data, None if entry.validators is None else str(validators))

        return taken

    def _members(self, location: Location, group: Sequence[Entry]) -> Iterator[Fetched]:
        kind = Kind(group[0].kind)
        if kind == Kind.PARQUET:
            rows, size = [entry.offset for entry in group], _unchanged_size(location, group)
            yield from map(Fetched, parquet.read_rows(location, size, rows, self._source.options))
        elif kind == Kind.GZIP:
            yield from map(Fetched, _gunzip(location, group))
        else:
            yield from read_ahead(_spans(location, group), location.is_local)
        # Offsets from the listing would point at other images in a file that was replaced since.
        _unchanged_size(location, group)


def _unchanged_size(location: Location, group: Sequence[Entry]) -> int:
    file = describe(location)
    if file is None or file.fingerprint != group[0].fingerprint:
        raise changed_meanwhile(location)
    return file.size


def _gunzip(location: Location, group: Sequence[Entry]) -> Iterator[Content]:
    @lru_cache(maxsize=1)  # Hard links share their bytes, and going back would start the stream over.
    def read(offset: int, length: int) -> bytes:
        check_file_size(length)
        try:
            file.seek(offset)
            return file.read(length)
        except archives.BROKEN as error:
            raise ImageError(f"the archive is broken: {error}") from None

    with open_file(location, _unchanged_size(location, group)) as raw:
        file = archives.unwrapped(raw, Kind.GZIP)
        yield from (attempt(partial(read, entry.offset, entry.length)) for entry in group)


def _spans(location: Location, group: Sequence[Entry]) -> Iterator[Fetch]:
    first = 0
    for at, entry in enumerate(group, 1):
        following = group[at] if at < len(group) else None
        if (
            following is None
            or following.offset - (entry.offset + entry.length) > _GAP_BYTES
            or following.offset + following.length - group[first].offset > _SPAN_BYTES
        ):
            size = entry.offset + entry.length - group[first].offset
            yield Fetch(partial(_fetch_span, location, group[first:at], size), size)
            first = at


def _fetch_span(location: Location, span: Sequence[Entry], size: int) -> list[Content]:
    start = span[0].offset
    try:
        check_file_size(size)  # A member as large as that has a span to itself.
    except ImageError as error:
        return [error] * len(span)
    data = read_exactly(location, start, start + size) if size else b""
    records = [data[entry.offset - start : entry.offset - start + entry.length] for entry in span]
    if span[0].kind == Kind.TAR:
        return list(records)
    return [
        attempt(partial(archives.unzip, record, entry.size or 0))
        for record, entry in zip(records, span, strict=True)
    ]
