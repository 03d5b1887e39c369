"""How much memory this process may use, and what it does with freed memory.

A Dask worker keeps that for the next task, until it runs short. Importing this module gives the
decoding budget its limit.
"""

import ctypes
import os
import platform
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import dask.config
from dask.utils import parse_bytes
lazy import psutil
lazy import pyarrow as pa
lazy from distributed.system import MEMORY_LIMIT

from btc_dask.errors import OptionError
from btc_dask.runtime import budget

#: The key in Dask's configuration for the limit of a process that is no worker.
MEMORY_KEY = "btc_dask.memory"

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_SHORT = 0.6  # Of the worker's limit. Dask spills results at 0.7, and starts no task past 0.8.


def call_tidily[T](function: Callable[..., T], /, *inputs: Any, **constants: Any) -> T:
    """Every task runs through this."""
    _reuse_buffers()
    try:
        return function(*inputs, **constants)
    finally:
        if _is_short():
            _give_back()


def memory_limit() -> int:
    """A worker's own limit, else the configured one, else the machine's or the container's."""
    if limit := _worker_limit():
        return limit
    if configured := dask.config.get(MEMORY_KEY, None):
        try:
            return parse_bytes(configured)
        except ValueError, AttributeError:
            raise OptionError(
                f'the Dask setting {MEMORY_KEY} is "{configured}"; give a size such as 4GB'
            ) from None

    return MEMORY_LIMIT


def _worker_limit() -> int | None:
    try:
        return sys.modules["distributed"].get_worker().memory_manager.memory_limit
    except KeyError, ValueError, AttributeError:  # This is no worker, or another thread is still importing.
        return None


def _resident() -> int:
    return psutil.Process().memory_info().rss


def _is_short() -> bool:
    is_limited = _worker_limit() or dask.config.get(MEMORY_KEY, None)
    return bool(is_limited and _resident() > _SHORT * memory_limit())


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
    pa.default_memory_pool().release_unused()
    if libc := _glibc():
        libc.malloc_trim(0)


budget.supply(budget.Host(memory_limit, _resident, _give_back))
