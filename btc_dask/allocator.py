"""What a Dask worker does with freed memory: it keeps that for the next task, until it runs short."""

import ctypes
import os
import platform
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_SHORT = 0.6  # Of the worker's limit. Dask spills results at 0.7, and starts no task past 0.8.


def call_tidily(function: Callable[..., T], /, *inputs: Any, **constants: Any) -> T:
    """Every task runs through this."""
    _reuse_buffers()
    try:
        return function(*inputs, **constants)
    finally:
        if _is_short():
            _give_back()


def _is_short() -> bool:
    try:
        worker = sys.modules["distributed"].get_worker()
    except (KeyError, ValueError):  # This is no worker.
        return False
    limit = worker.memory_manager.memory_limit
    return bool(limit and worker.monitor.get_process_memory() > _SHORT * limit)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@cache
def _reuse_buffers() -> None:
    """Let malloc keep a freed buffer for the next image or chunk.

    Dask's nanny sets `MALLOC_TRIM_THRESHOLD_=65536` for workers, and for any other child of its process.
    Each image's buffers are then faulted in anew, which slows indexing by a third. Another value stands.
    """
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == "65536" and (libc := _glibc()):
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)  # The most that glibc would reach by itself.
        libc.mallopt(_M_TRIM_THRESHOLD, 2**26)


def _give_back() -> None:
    """Dask counts freed memory as used, and would pause the worker for it, for ever."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    if libc := _glibc():
        libc.malloc_trim(0)
