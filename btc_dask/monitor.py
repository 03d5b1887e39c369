"""How a caller follows a job. The library itself prints nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Monitor:
    """Does nothing. Subclass it and pass it as `monitor=`, as the CLI does for its progress bars."""

    @contextmanager
    def stage(self, name: str, total: int | None) -> Iterator[Callable[[int], None]]:
        """Wraps a stage of `total` units of work, and yields the function told of each advance."""
        yield lambda amount: None

    def expect(self, cpu_seconds: float) -> None:
        """Told roughly how much work comes next. A Client started here takes that work."""

    def announce(self, estimate: str) -> None:
        """Told, in words, how long the work that comes next should take."""


class Within(Monitor):
    """Counts inner stages toward one that is already open."""

    def __init__(self, advance: Callable[[int], None]) -> None:
        self._advance = advance

    @contextmanager
    def stage(self, name: str, total: int | None) -> Iterator[Callable[[int], None]]:
        yield self._advance


SILENT = Monitor()
