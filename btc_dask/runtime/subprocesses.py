"""Subprocesses, for a job on threads that has reason to fear an image. A thread's crash ends them all."""

import faulthandler
import os
import queue
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

import dask.config
lazy from loky import BrokenProcessPool, ProcessPoolExecutor

from btc_dask.runtime.allocator import call_tidily, memory_limit

_SMALLEST = 10**9  # The memory that a process needs.


class Subprocesses:
    """Each has an executor of its own, so that a death says which call caused it.

    loky starts them, since multiprocessing would run the caller's script again in each.
    """

    def __init__(self, threads: int) -> None:
        memory = memory_limit()
        count = min(max(memory // _SMALLEST - 1, 1), threads)
        share = max((memory - _SMALLEST // 4) // count, _SMALLEST // 2)
        self._config = {"btc_dask": {**dask.config.get("btc_dask", {}), "memory": share}}
        self._executors, self._free = list[Any]([None] * count), queue.SimpleQueue[int]()
        for number in range(count):
            self._free.put(number)

    def close(self) -> None:
        executors, self._executors = self._executors, []
        for executor in filter(None, executors):
            executor.shutdown(kill_workers=True)

    def call[T](self, function: Callable[..., T], /, *arguments: Any) -> T | None:
        """None if it kills the process."""
        number = self._free.get()
        try:
            if self._executors[number] is None:
                quiet = {"PYTHONWARNINGS": "ignore", "PYTHONFAULTHANDLER": ""}
                self._executors[number] = ProcessPoolExecutor(
                    1, initializer=_start, initargs=(self._config,), env=quiet
                )
            return self._executors[number].submit(call_tidily, function, *arguments).result()
        except BrokenProcessPool:
            self._executors[number] = None
            return None
        finally:
            self._free.put(number)


def _start(config: dict[str, Any]) -> None:
    def end_with(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    dask.config.set(config)
    faulthandler.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and is the caller's.
    threading.Thread(target=end_with, args=(os.getppid(),), daemon=True).start()
