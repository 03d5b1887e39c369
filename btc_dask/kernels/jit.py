"""Numba's options, set once for every kernel."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

# `nogil`, not `parallel`: Dask supplies the threads, and Numba's own pool can abort the process
# when several of them enter it. No `fastmath`: results must not depend on the CPU.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, and keep the machine code on disk."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder is writable, as in a read-only container.
        return numba.njit(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a step of a kernel, to be merged into its callers."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def borrowing(function: Callable[..., Any]) -> Callable[..., Any]:
    """`inlined`, for a step that makes no array. Counting references costs as much as a distance."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)


def read_only[T: np.generic](array: NDArray[T]) -> NDArray[T]:
    """A contiguous, read-only view. Given both kinds of array, Numba would compile a kernel twice."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
