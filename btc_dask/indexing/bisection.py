"""Finding the images that kill the process that decodes them, so that they cannot block the job."""

import sys
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa
from dask.delayed import Delayed

from btc_dask.errors import NotPublishedError
from btc_dask.indexing.workspace import Workspace
from btc_dask.runtime import execution, monitor
from btc_dask.runtime.allocator import call_tidily
from btc_dask.runtime.subprocesses import Subprocesses
from btc_dask.storage.pieces import copies

KILLS = "decoding it kills the worker, perhaps for lack of memory"
#: So many images from all over the source, each of which kills, show that the fault is not theirs.
PROBES = 5

_PARTS = 16  # A batch that kills is cut in this many, and so on down to single images.


class _DeathError(Exception):
    """A subprocess died."""


@dataclass(frozen=True)
class Attempt:
    """How a task calls its work. A cluster would run one that kills its worker four times."""

    subprocesses: Subprocesses | None
    #: If set, a mark is left there, and work that finds its own gives None.
    marks: Workspace | None = None

    def task[T](self, work: Callable[..., T], *arguments: Any) -> Delayed:
        return execution.task(partial(Attempt.call, self, uuid.uuid4().hex, work, *arguments))

    def call[T](self, name: str, work: Callable[..., T], *arguments: Any) -> T | None:
        if self.subprocesses:
            if (result := self.subprocesses.call(work, *arguments)) is None and not self.marks:
                raise _DeathError
            return result
        if self.marks:
            if (mark := self.marks.root / self.marks.scratch_file(f"tried-{name}")).exists():
                return None
            mark.write(b"", durable=False)
        return call_tidily(work, *arguments)


@dataclass
class Bisection:
    space: Workspace
    subprocesses: Subprocesses | None
    #: How many images may kill before the job could not publish anyway. None if it may publish in any case.
    bearable: int | None
    #: Whether the last version would serve on, so that a few images are no reason to give up.
    is_update: bool
    killers: set[str] = field(default_factory=set)
    _has_survivor: bool = False

    def run[T](
        self,
        stage: Callable[[Attempt], list[T | None]],
        work: Callable[[pa.Table], Any],
        probes: Callable[[], pa.Table],
        images: int,
    ) -> list[T | None]:
        """The results of a stage over so many `images`, with None for each task that kills its process.

        At the first death it stops, and tries `work` on a few `probes`, before it goes on with more care.
        """
        if not self._has_survivor:
            try:
                return stage(Attempt(self.subprocesses))
            except Exception as error:
                killed = getattr(sys.modules.get("distributed"), "KilledWorker", _DeathError)
                if not isinstance(error, _DeathError | killed):
                    raise
            if not self.is_update or (self.bearable is not None and images > self.bearable):
                self._probe(work, probes())
            self._has_survivor = True
        return stage(self._careful)

    def around_killers[T](self, work: Callable[[pa.Table], T], entries: pa.Table) -> list[T]:
        """The results of `work` for all but the entries that are then among the `killers`."""
        entries = entries.filter([one not in self.killers for one in entries["id"].to_pylist()])
        parts, results = list(copies(entries, len(entries) // _PARTS + 1)), list[T]()
        for part, result in zip(parts, self._tried(work, parts, "Finding a fatal image"), strict=True):
            if result is not None:
                results.append(result)
            elif len(part) > 1:
                results += self.around_killers(work, part)
            # It may only have shared a worker with the killer, so it is tried alone.
            elif (result := self._tried(work, [part])[0]) is not None:
                results.append(result)
            else:
                self.killers.add(part["id"][0].as_py())
                if self.bearable is not None and len(self.killers) > self.bearable:
                    raise self._given_up(f"{len(self.killers):,} images so far kill", self.killers)
        return results

    @property
    def _careful(self) -> Attempt:
        return Attempt(self.subprocesses, self.space)

    def _probe(self, work: Callable[[pa.Table], Any], probes: pa.Table) -> None:
        with monitor.current().stage("Trying single images, since a worker died", len(probes)) as advance:
            for one in copies(probes, 1):
                if self._tried(work, [one])[0] is not None:
                    return
                advance(1)
        raise self._given_up(f"every image tried ({len(probes)}) kills", probes["id"].to_pylist())

    def _tried[T](
        self, work: Callable[[pa.Table], T], parts: Sequence[pa.Table], stage: str = ""
    ) -> list[T | None]:
        tasks = [self._careful.task(work, part) for part in parts]
        return execution.run(tasks, stage, allow_deaths=True)

    @staticmethod
    def _given_up(what: str, examples: Iterable[str]) -> NotPublishedError:
        return NotPublishedError(
            f'{what} the worker that decodes it, such as "{min(examples)}", so the job gave up and '
            "nothing was published; give each worker more memory, or check its installation"
        )
