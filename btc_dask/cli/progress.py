"""What a command shows on stderr while it works."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from numba.core import event
lazy from rich import progress
lazy from rich.console import Console

from btc_dask.runtime.monitor import Monitor

_LOG_EVERY = 10  # Seconds between progress lines where there is no terminal.


class Progress(Monitor):
    def announce(self, estimate: str) -> None:
        print(estimate, file=sys.stderr)

    @contextmanager
    def stage(self, name: str, total: int | None) -> Iterator[Callable[[int], None]]:
        with (_bar if sys.stderr.isatty() else _log_lines)(name, total if total != 1 else None) as advance:
            yield advance


class _CompilingNotice(event.Listener):
    is_due = True

    def on_start(self, _: event.Event) -> None:
        if self.is_due and sys.stderr.isatty():
            print(
                "Compiling for this CPU. That takes some seconds, and only the first time.", file=sys.stderr
            )
        self.is_due = False

    def on_end(self, _: event.Event) -> None:
        """The stage's own bar shows that work goes on."""


def compiling_explained() -> AbstractContextManager[None]:
    return event.install_listener("numba:compile", _CompilingNotice())


@contextmanager
def _bar(name: str, total: int | None) -> Iterator[Callable[[int], None]]:
    counts = (progress.MofNCompleteColumn(), progress.TimeRemainingColumn()) if total else ()
    columns = (progress.TextColumn(name), progress.BarColumn(), progress.TimeElapsedColumn(), *counts)
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(name, total=total)
        yield lambda amount: bar.advance(task, amount)


@contextmanager
def _log_lines(name: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """By the clock and not by progress, so that a job that is stuck says where."""
    done, is_over = 0, threading.Event()

    def advance(amount: int) -> None:
        nonlocal done
        done += amount

    def log() -> None:
        while not is_over.wait(_LOG_EVERY):
            print(f"{name}: {done:,}" + (f" of {total:,}" if total else ""), file=sys.stderr)

    threading.Thread(target=log, daemon=True).start()
    try:
        yield advance
    finally:
        is_over.set()
