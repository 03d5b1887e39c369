"""The process's memory, shared among the large images that its threads decode.

Nothing here can deadlock: a thread waits only while it holds no reservation, and only for threads that do.
"""

import gc
import os
import threading
import traceback
from collections.abc import Callable
from typing import NamedTuple, Self

from btc_dask.errors import ImageError, UnavailableImageError

#: An image of up to so many pixels needs no reservation.
SMALL_IMAGE = 2**21

_USABLE = 0.9  # Of the limit. Dask kills a worker at 0.95, and small images are not counted.
_UNCHECKED = 2**26  # So much is granted in all without a look, so that an ordinary photo is never refused.


class Host(NamedTuple):
    """What the budget must know of the process. It is supplied, because kernels may not import Dask."""

    limit: Callable[[], int]
    used: Callable[[], int]
    give_back: Callable[[], None]


class _Budget:
    def __init__(self) -> None:
        self.host: Host | None = None
        self.reset()

    def reset(self) -> None:
        # One thread waits for room and the others behind it, so that smaller images cannot starve it.
        self._queue, self._released, self._reserved = threading.Lock(), threading.Condition(), 0

    def take(self, need: int, size: tuple[int, int]) -> None:
        with self._queue, self._released:
            while self.host and not self._fits(self._reserved + need, self.host):
                if not self._reserved:
                    raise _refusal(need, size, self.host)
                self._released.wait()
            self._reserved += need

    def release(self, amount: int) -> None:
        with self._released:
            self._reserved -= amount
            self._released.notify()

    def _fits(self, total: int, host: Host) -> bool:
        """What others have allocated of their reservations counts twice, which can only mean a wait."""
        if total <= _UNCHECKED or total <= _free(host):
            return True
        if not self._reserved:  # The alternative is a refusal, so this is worth its time.
            gc.collect()
        host.give_back()
        return total <= _free(host)


def _free(host: Host) -> int:
    return max(int(_USABLE * host.limit()) - host.used(), 0)


def _refusal(need: int, size: tuple[int, int], host: Host) -> UnavailableImageError:
    needed, free, limit = (f"{amount / 1e6:,.0f} MB" for amount in (need, _free(host), host.limit()))
    return UnavailableImageError(
        f"{size[0]:,}x{size[1]:,} pixels need {needed} of memory, and {free} of {limit} is free; "
        "raise --memory or the workers' memory limit, or make the image smaller"
    )


_BUDGET = _Budget()
if hasattr(os, "register_at_fork"):  # A child has none of the threads that would release.
    os.register_at_fork(after_in_child=_BUDGET.reset)


def supply(host: Host) -> None:
    """Until this is called there is no limit."""
    _BUDGET.host = host


class Reservation:
    """Memory for one image, from when its size is known to the end of the `with` block. Do not nest them.

    `bytes_per_pixel` is the most that the block holds after decoding, the picture's own four included.
    """

    __slots__ = ("_bytes_per_pixel", "_held")

    def __init__(self, bytes_per_pixel: int = 0) -> None:
        self._bytes_per_pixel, self._held = bytes_per_pixel, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._held:
            # A traceback would keep a half-decoded image alive, and the next in line be refused for it.
            cause: BaseException | None = error if isinstance(error, ImageError | MemoryError) else None
            while cause:
                traceback.clear_frames(cause.__traceback__)
                cause = cause.__context__
            self._release()

    def make(self, size: tuple[int, int], decoding: int, picture_size: tuple[int, int]) -> None:
        """Wait until an image fits that takes `decoding` bytes, or raise if it would not fit even alone."""
        need = max(decoding, self._bytes_per_pixel * picture_size[0] * picture_size[1])
        if need > self._held:
            self._release()
            _BUDGET.take(need, size)
            self._held = need

    def _release(self) -> None:
        held, self._held = self._held, 0
        if held:
            _BUDGET.release(held)
