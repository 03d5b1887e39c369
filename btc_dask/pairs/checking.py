"""Comparing pairs of items by their pixels.

Tasks read each photo once, in the source's order, and spill it for the batches of pairs that need it. Reading
by pair would inflate an archive or a row group anew for each photo.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from operator import attrgetter

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from toolz import groupby, partition_all

from btc_dask.errors import ImageError
from btc_dask.kernels.topl import Integers
from btc_dask.pairs.catalogues import Catalogue, stretches
from btc_dask.pairs.scratch import Scratch
from btc_dask.pixels.copies import compare
from btc_dask.pixels.kinds import look_of
from btc_dask.pixels.photo import Photo, photo_of, portable
from btc_dask.runtime import execution
from btc_dask.sources.indexed import PLACE_COLUMNS, map_indexed
from btc_dask.storage.pieces import Piece, read_piece, write_pieces
from btc_dask.store.manifest import Snapshot
from btc_dask.store.snapshot import Chunk

#: A verdict is a `Match`, with the `Look` of a copy's first photo above it; or one of these.
UNCHECKED, NOT_NEEDED = -1, -2
LOOK_SHIFT = 12

Verdicts = NDArray[np.int16]

_MOST_PHOTOS_READ, _MOST_PAIRS, _FEWEST_PAIRS = 1024, 512, 32  # In a task. A photo takes up to 64 KB or so.
_BATCHES_AT_ONCE = 64  # Bounds the scratch space and the graph.
_PHOTOS_DECODED = 64
_SECONDS_PER_PAIR = 0.001


@dataclass(frozen=True)
class Checker:
    catalogues: Sequence[Catalogue]
    scratch: Scratch
    #: Why photos could not be read, and how many.
    troubles: Counter[str] = field(default_factory=Counter)

    def __call__(self, pairs: Integers, *, only_to_join: bool = False) -> Verdicts:
        """With `only_to_join`, a pair that others have joined is `NOT_NEEDED`."""
        execution.expect(len(pairs) * _SECONDS_PER_PAIR)
        size = min(max(len(pairs) // (4 * execution.thread_count()), _FEWEST_PAIRS), _MOST_PAIRS)
        verdicts = [np.zeros(0, np.int16)]
        for wave in partition_all(_BATCHES_AT_ONCE, range(0, len(pairs), size)):
            batches = [pairs[at : at + size] for at in wave]
            spilled = self._spilled(batches)
            tasks = [
                execution.task(
                    _check,
                    pairs=one,
                    pieces=spilled.get(f"{at:04d}", []),
                    scratch=self.scratch,
                    only_to_join=only_to_join,
                )
                for at, one in enumerate(batches)
            ]
            for found, troubles in execution.run(tasks, "Comparing pixels", sizes=list(map(len, batches))):
                verdicts.append(found)
                self.troubles.update(troubles)
            self.scratch.folder.remove(sorted({one.path for one in chain(*spilled.values())}))
        return np.concatenate(verdicts)

    def _spilled(self, batches: Sequence[Integers]) -> dict[str, list[Piece]]:
        needs = np.unique(np.concatenate([one.ravel() * len(batches) + at for at, one in enumerate(batches)]))
        numbers, wanting = np.divmod(needs, len(batches))
        distinct = np.unique(numbers)
        most = min(len(distinct) // (2 * execution.thread_count()) + _FEWEST_PAIRS, _MOST_PHOTOS_READ)
        tasks, sizes = [], []
        for at, (chunk, snapshot, some) in enumerate(stretches(self.catalogues, distinct, most)):
            span, name = (
                slice(*numbers.searchsorted([some[0], some[-1] + 1])),
                self.scratch.name("photos", at),
            )
            needed = {"numbers": numbers[span], "batches": wanting[span]}
            tasks.append(
                execution.task(
                    _spill, chunk=chunk, snapshot=snapshot, scratch=self.scratch, name=name, **needed
                )
            )
            sizes.append(len(some))
        found = execution.run(tasks, "Reading photos", sizes=sizes, waiting=True)
        self.troubles.update(sum((troubles for _, troubles in found), Counter[str]()))
        return groupby(attrgetter("first"), chain.from_iterable(pieces for pieces, _ in found))


def _spill(
    chunk: Chunk, snapshot: Snapshot, numbers: Integers, batches: Integers, scratch: Scratch, name: str
) -> tuple[list[Piece], Counter[str]]:
    distinct = np.unique(numbers)
    items = chunk.read_items(PLACE_COLUMNS).take(distinct - chunk.span.start)
    found = dict(zip(distinct.tolist(), map_indexed(portable, items, snapshot, chunk.root), strict=True))
    tables = (
        pa.table(
            {
                "key": [f"{batch:04d}"] * len(some),
                "number": some,
                "file": [found[one][0] for one in some],
                "side": [found[one][1] for one in some],
            }
        )
        for batch in np.unique(batches)
        if (some := [one for one in numbers[batches == batch].tolist() if not isinstance(found[one], str)])
    )
    pieces = write_pieces(scratch.folder, name, tables, "key", durable=False)
    return pieces, Counter(one for one in found.values() if isinstance(one, str))


def _check(
    pairs: Integers, pieces: Sequence[Piece], scratch: Scratch, only_to_join: bool
) -> tuple[Verdicts, Counter[str]]:
    files = {row["number"]: row for piece in pieces for row in read_piece(scratch.folder, piece).to_pylist()}
    joined, troubles = DisjointSet(np.unique(pairs).tolist()), Counter[str]()

    @lru_cache(_PHOTOS_DECODED)
    def opened(number: int) -> Photo | None:
        try:
            return photo_of(files[number]["file"], files[number]["side"]) if number in files else None
        except ImageError as error:
            troubles[str(error)] += 1
            return None

    def verdict(one: int, other: int) -> int:
        if only_to_join and joined.connected(one, other):
            return NOT_NEEDED
        if (first := opened(one)) is None or (second := opened(other)) is None:
            return UNCHECKED
        if not (match := compare(first, second)):
            return 0
        joined.merge(one, other)
        return int(match) | look_of(first) << LOOK_SHIFT

    return np.array([verdict(*pair) for pair in pairs.tolist()], np.int16), troubles
