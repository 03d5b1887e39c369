"""How a caller follows a job. The library itself prints nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Monitor:
    """Does nothing. Subclass it and pass it as `monitor=`, as the CLI does for its progress bars."""

    @contextmanager
    def stage(self, name: str, total: int | None) -> Iterator[Callable[[int], None]]:
        """Wraps a stage of `total` units of work, and yields the function told of each advance."""
        yield lambda amount: None

    def announce(self, estimate: str) -> None:
        """Told, in words, how long the work that comes next should take."""


SILENT = Monitor()
_CURRENT = ContextVar("monitor", default=SILENT)


def current() -> Monitor:
    return _CURRENT.get()


@contextmanager
def reporting_to(monitor: Monitor) -> Iterator[None]:
    """Like the active Client, it serves every step that this thread takes within."""
    token = _CURRENT.set(monitor)
    try:
        yield
    finally:
        _CURRENT.reset(token)
