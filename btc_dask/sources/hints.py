"""Tell Linux which local files come next. Small files on a cold disk then index a third sooner."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from toolz import partition_all

_FILES_AT_ONCE, _BYTES_OF_EACH = 64, 2**20


def hints_for(paths: Iterable[str]) -> Iterator[None]:
    """Take a step before reading each file, on the thread that reads it.

    Hints for files that are in memory would cost a tenth, so they are given only while the disk is read.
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
