"""Calls into Dask that can be given up.

Dask's own timeouts leave gaps: a peer that accepts a connection and then says nothing is awaited for ever.
"""

import contextlib
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
lazy from multiprocessing import resource_tracker

_WAIT_TO_CLOSE = 30  # Seconds. Dask gives a busy worker four, and then kills it.


def in_background[T](call: Callable[[], T]) -> Future[T]:
    """On a daemon thread. The interpreter would wait at its exit for an executor's."""
    future = Future[T]()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def within[T](seconds: float, call: Callable[[], T]) -> T:
    """Raises `TimeoutError` when the time is up, and leaves the call to the end of the process."""
    return in_background(call).result(seconds)


def try_briefly(farewell: Callable[[], object]) -> None:
    """For what follows a command, and must neither hold up its outcome nor replace it."""
    with contextlib.suppress(Exception):
        within(_WAIT_TO_CLOSE, farewell)


def shield_children() -> None:
    """Keep Ctrl-C from the processes that this thread starts, and that its own threads start.

    A terminal signals the whole process group, and each worker would print a traceback. A blocked signal is
    inherited, so it is blocked from a worker's first instruction, and also in one that is restarted.
    """
    if hasattr(signal, "pthread_sigmask"):
        resource_tracker.ensure_running()  # Starting it unblocks the signal.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
