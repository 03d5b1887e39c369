"""Requests under way ahead of the decoder, as many as a bound on their bytes allows."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from toolz import partition_all

from btc_dask.errors import ImageError
from btc_dask.runtime.allocator import memory_limit
from btc_dask.runtime.stalls import stall_seconds

Content = bytes | ImageError

_AHEAD_REQUESTS, _AHEAD_BYTES = 48, 2**25
_FIRST_GUESS = 2**22  # At the size of files that no listing has measured. The rest go by those before them.
_SLOW_READ = 1e-3  # Seconds. A quicker local read costs less than handing it to a thread would.
_LARGE_SHARE = 1 / 32  # Of the process's memory. Threads take turns with files as large as that.
_LARGE_FILE = threading.Lock()
_FILES_AT_ONCE, _BYTES_OF_EACH = 64, 2**20


class Fetched(NamedTuple):
    #: None if a web server has confirmed the entry's validators.
    content: Content | None
    validators: str | None = None


#: An entry's content, or a call that takes it into memory when its turn has come.
Pending = Content | Callable[[], Fetched]


class Fetch(NamedTuple):
    fetch: Callable[[], Sequence[Pending]]
    size: int | None


def read_ahead(
    requests: Iterable[Fetch], may_be_quick: bool, disk_steps: Iterable[None] = ()
) -> Iterator[Fetched]:
    """The requests' results in order, with a window of later ones under way.

    A quick disk only takes the `disk_steps`. Once it lags, as a network mount does, threads take over.
    """
    requests, disk_steps, lag = iter(requests), iter(disk_steps), 0.0
    while may_be_quick and lag < 20 * _SLOW_READ and (request := next(requests, None)):
        started = time.perf_counter()
        next(disk_steps, None)
        if _is_large(request):
            yield from _in_turn(request)
            continue
        contents = request.fetch()
        lag = max(lag + time.perf_counter() - started - _SLOW_READ - (request.size or 0) * 1e-9, 0)
        yield from map(_taken, contents)
    pool, guess = ThreadPoolExecutor(_AHEAD_REQUESTS, "btc-dask-read"), _FIRST_GUESS
    window, held, unmeasured = deque[tuple[Future[Sequence[Pending]], int | None]](), 0, 0
    try:
        request = next(requests, None)
        while request or window:
            wanted = (
                held + unmeasured * guess + (guess if not request or request.size is None else request.size)
            )
            if request and not window and _is_large(request):
                yield from _in_turn(request)
                request = next(requests, None)
            elif request and (not window or (len(window) < _AHEAD_REQUESTS and wanted <= _AHEAD_BYTES)):
                window.append((pool.submit(request.fetch), request.size))
                held, unmeasured = held + (request.size or 0), unmeasured + (request.size is None)
                request = next(requests, None)
            else:
                oldest, size = window.popleft()
                held, unmeasured = held - (size or 0), unmeasured - (size is None)
                for fetched in map(_taken, oldest.result()):
                    guess = max(
                        len(fetched.content) if isinstance(fetched.content, bytes) else 0, guess * 3 // 4
                    )
                    yield fetched
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _taken(pending: Pending) -> Fetched:
    return pending() if callable(pending) else Fetched(pending)


def _is_large(request: Fetch) -> bool:
    return (size := request.size or 0) > _AHEAD_BYTES and size > _LARGE_SHARE * memory_limit()


def _in_turn(request: Fetch) -> Iterator[Fetched]:
    """The turn lasts until the caller asks for more. One that has failed never does, hence the limit."""
    has_turn = _LARGE_FILE.acquire(timeout=4 * stall_seconds())
    try:
        yield from map(_taken, request.fetch())
    finally:
        if has_turn:
            _LARGE_FILE.release()


def disk_read_ahead(paths: Iterable[str]) -> Iterator[None]:
    """Tells Linux which files come next. Take a step before reading each, on the thread that reads it.

    Small files on a cold disk then index a third sooner. For files that are in memory it would cost a tenth,
    so it is done only while the disk is read.
    """
    if sys.platform != "linux":
        return
    import resource

    before = None
    for batch in partition_all(_FILES_AT_ONCE, paths):
        blocks = resource.getrusage(resource.RUSAGE_THREAD).ru_inblock
        wanted: Iterable[str] = () if before in {None, blocks} else batch
        for path in wanted:
            with suppress(OSError, ValueError):  # The real read reports it.
                descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                try:
                    os.posix_fadvise(descriptor, 0, _BYTES_OF_EACH, os.POSIX_FADV_WILLNEED)
                finally:
                    os.close(descriptor)
        before = blocks
        yield from [None] * len(batch)
