"""How the process ends: soon, with one `Error:` line at most, and with no child left.

This is imported before signals are handled, so it keeps to a few small modules.
"""

import contextlib
import io
import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TextIO

_GRACE = 15  # Seconds to clean up after a signal, and for the interpreter to exit. Kubernetes allows 30.
_ERASE_THE_BAR = "\r\x1b[K\x1b[?25h"  # And show the cursor, which a bar hides.


class Outcome(NamedTuple):
    code: int
    error: str | None = None


_INTERRUPTED = Outcome(1, "interrupted")


class _GuardedFile(io.FileIO):
    """Keeps a failure to write for the end, so that it cannot strike in the middle of some library."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            while (written := super().write(data)) is None:  # Someone made the pipe non-blocking.
                select.select([], [self], [])
        except OSError as error:
            self.failure, written = error, len(data)
        return written


def _guarded(number: int, stream: TextIO | None) -> tuple[_GuardedFile, TextIO]:
    if stream is None:  # It was closed, so the next file to be opened would get its number, and its text.
        _lead_nowhere(number, os.O_RDONLY)
    descriptor = _GuardedFile(number, "w", closefd=False)
    encoding, errors = (stream.encoding, stream.errors) if stream else ("utf-8", "backslashreplace")
    return descriptor, io.TextIOWrapper(io.BufferedWriter(descriptor), encoding, errors, line_buffering=True)


def _lead_nowhere(number: int, mode: int) -> None:
    if (opened := os.open(os.devnull, mode)) != number:
        os.dup2(opened, number)
        os.close(opened)
    os.set_inheritable(number, True)


def _children() -> list[Any]:
    """Importing is not safe in a signal handler, and there are none unless that module is loaded."""
    return getattr(sys.modules.get("multiprocessing"), "active_children", list)()


class Ending:
    """The first SIGINT or SIGTERM unwinds the command. A second, or a slow clean-up, ends the process."""

    def __init__(self) -> None:
        self._stdout, sys.stdout = _guarded(1, sys.stdout)
        self._stderr, sys.stderr = _guarded(2, sys.stderr)
        self._last_line = _GuardedFile(os.dup(2), "w")
        self._is_running, self._is_interrupted = True, False
        self._outcome: Outcome | None = None

    def run(self, command: Callable[[], Outcome]) -> NoReturn:
        try:
            try:
                for number in (signal.SIGINT, signal.SIGTERM):
                    if signal.getsignal(number) != signal.SIG_IGN:  # As a shell does for a background job.
                        signal.signal(number, self._on_signal)
                outcome = command()
            finally:
                self._is_running = False
        except BaseException as error:
            # A bug, whose traceback a report needs. Or an interruption, which comes back as any kind of
            # error from an import or a compiler; stderr then leads nowhere.
            sys.excepthook(type(error), error, error.__traceback__)
            outcome = Outcome(1)
        if self._is_interrupted:
            self._exit_now()  # A normal exit would wait for whatever the threads are doing.
        outcome = self._after_flushing(outcome)
        self._report(outcome)
        if _children():  # Of a cluster that was given up.
            self._exit_now()
        self._exit_soon()
        sys.exit(outcome.code)

    def _on_signal(self, *_: object) -> None:
        if self._is_interrupted or not self._is_running:
            self._exit_now()
        self._is_interrupted = True
        _lead_nowhere(2, os.O_WRONLY)  # What is torn down halfway complains, from any thread.
        sys.unraisablehook = self._on_swallowed
        self._exit_soon()
        raise KeyboardInterrupt

    def _on_swallowed(self, swallowed: sys.UnraisableHookArgs) -> None:
        """Python drops what is raised in a finaliser or in a callback from C, and the job would go on."""
        if swallowed.exc_type is KeyboardInterrupt:
            self._exit_now()

    def _after_flushing(self, outcome: Outcome) -> Outcome:
        for name, descriptor in {"stdout": self._stdout, "stderr": self._stderr}.items():
            getattr(sys, name).flush()
            if descriptor.failure and not outcome.code:
                outcome = Outcome(1, f"{name} cannot be written: {descriptor.failure.strerror}")
        return outcome

    def _report(self, outcome: Outcome) -> None:
        """Only the first outcome counts, and nothing follows it on stderr."""
        _lead_nowhere(2, os.O_WRONLY)
        text = _ERASE_THE_BAR if outcome is _INTERRUPTED and self._last_line.isatty() else ""
        text += f"Error: {outcome.error}\n" if outcome.error else ""
        line = text.encode(sys.stderr.encoding or "utf-8", "backslashreplace")
        if self._outcome is None:
            self._outcome = outcome
            self._last_line.write(line)

    def _exit_soon(self) -> None:
        timer = threading.Timer(_GRACE, self._exit_now)
        timer.daemon = True
        timer.start()

    def _exit_now(self) -> NoReturn:
        try:
            self._report(_INTERRUPTED)
            for child in _children():
                with contextlib.suppress(OSError, ValueError):
                    child.kill()
        finally:
            os._exit((self._outcome or _INTERRUPTED).code)
