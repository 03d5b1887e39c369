"""The bytes of a shard's entries, fetched ahead of the decoder."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import chain, groupby
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from btc_dask.errors import ImageError, OptionError, UnavailableImageError
from btc_dask.limits import check_file_size
from btc_dask.sources import archives, parquet
from btc_dask.sources.entries import Kind
from btc_dask.sources.files import changed_meanwhile, describe, open_file, read_exactly, read_image_file
from btc_dask.sources.hints import hints_for
from btc_dask.sources.source import Source
from btc_dask.storage import Location, is_web_url

if TYPE_CHECKING:
    from btc_dask.sources.web import Downloader

Content = bytes | ImageError

_AHEAD_REQUESTS, _AHEAD_BYTES = 48, 2**25
_UNKNOWN_SIZE = 2**19
_SPAN_BYTES, _GAP_BYTES = 2**22, 2**18  # Members this close together share a request of this size.
_SLOW_READ = 1e-3  # Seconds. A quicker local read costs less than handing it to a thread would.


class Entry(NamedTuple):
    file: str
    kind: int
    offset: int
    length: int
    size: int | None
    fingerprint: str
    secret: str | None


class _Request(NamedTuple):
    fetch: Callable[[], list[Content]]
    size: int


def attempt(read: Callable[[], bytes]) -> Content:
    try:
        return read()
    except ImageError as error:
        return error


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

    def read(self, table: pa.Table) -> Iterator[Content]:
        """Each entry's bytes, or why there are none. Members must come in their container's order."""
        rows = map(Entry, *(table[f"_{name}"].to_pylist() for name in Entry._fields))
        for container, grouped in groupby(rows, lambda row: row.file if row.kind >= Kind.TAR else None):
            group = list(grouped)
            if container is None:
                requests = (
                    _Request(partial(self._fetch_file, one), one.size or _UNKNOWN_SIZE) for one in group
                )
                hints = hints_for(os.path.join(self._root.path, one.file) for one in group)
                yield from _ahead(requests, self._root.is_local and "://" not in group[0].file, hints)
            else:
                yield from self._members(self._root / container, group)

    @property
    def _web(self) -> "Downloader":
        from btc_dask.sources.web import downloader  # Slow to import, and most sources need none.

        return downloader(max(self._source.options.host_connections // self._processes, 1))

    def _fetch_file(self, entry: Entry) -> list[Content]:
        return [attempt(partial(self._read_file, entry))]

    def _read_file(self, entry: Entry) -> bytes:
        path = entry.secret or entry.file
        if is_web_url(path):
            return self._web.get(path)
        try:
            location = self._root.resolve(path)
            if location.is_web:
                return self._web.get(location.path)
            return read_image_file(location, entry.size)
        except (FileNotFoundError, OptionError):
            raise UnavailableImageError("there is no such file") from None

    def _members(self, location: Location, group: Sequence[Entry]) -> Iterator[Content]:
        kind = Kind(group[0].kind)
        if kind == Kind.PARQUET:
            rows = [entry.offset for entry in group]
            yield from parquet.read_rows(
                location, _unchanged_size(location, group), rows, self._source.options
            )
        elif kind == Kind.GZIP:
            yield from _gunzip(location, group)
        else:
            yield from _ahead(_spans(location, group), location.is_local)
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


def _spans(location: Location, group: Sequence[Entry]) -> Iterator[_Request]:
    first = 0
    for at, entry in enumerate(group, 1):
        following = group[at] if at < len(group) else None
        if (
            following is None
            or following.offset - (entry.offset + entry.length) > _GAP_BYTES
            or following.offset + following.length - group[first].offset > _SPAN_BYTES
        ):
            size = entry.offset + entry.length - group[first].offset
            yield _Request(partial(_fetch_span, location, group[first:at], size), size)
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


def _ahead(requests: Iterable[_Request], may_be_quick: bool, hints: Iterable[None] = ()) -> Iterator[Content]:
    """The requests' results in order, with a window of later ones under way.

    A quick disk is only given `hints`. Once it lags, as a network mount does, threads take over.
    """
    requests, hints, lag = iter(requests), iter(hints), 0.0
    while may_be_quick and lag < 20 * _SLOW_READ and (request := next(requests, None)):
        started = time.perf_counter()
        next(hints, None)
        contents = request.fetch()
        lag = max(lag + time.perf_counter() - started - _SLOW_READ - request.size * 1e-9, 0)
        yield from contents
    pool = ThreadPoolExecutor(_AHEAD_REQUESTS, "btc-dask-read")
    window, held = deque[tuple[Future[list[Content]], int]](), 0
    try:
        for request in requests:
            while window and (len(window) == _AHEAD_REQUESTS or held + request.size > _AHEAD_BYTES):
                oldest, size = window.popleft()
                held -= size
                yield from oldest.result()
            window.append((pool.submit(request.fetch), request.size))
            held += request.size
        yield from chain.from_iterable(future.result() for future, _ in window)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
