"""Undo the one setting of Dask's that slows indexing by a third."""

import ctypes
import os
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@cache
def reuse_buffers() -> None:
    """Let malloc keep a freed buffer for the next image or chunk.

    Dask's nanny starts workers with `MALLOC_TRIM_THRESHOLD_=65536`, so each image's buffers go back to
    the system and are faulted in again. A value that the operator chose is left alone.
    """
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == "65536" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)  # The most that glibc would reach by itself.
        libc.mallopt(_M_TRIM_THRESHOLD, 2**26)
