"""What the items that stay have lost since the last version, measured one range of ids at a time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from btc_dask.sources.feed import FED
from btc_dask.sources.tables.batches import OPEN_IN_FEED, OPEN_IN_TABLE
from btc_dask.storage.columns import count, metadata_of

_FEW = 1000  # Of more changed photos in a range, only those that repeat within it are passed on.


class LastRow(NamedTuple):
    """The row that a file ends in, with no line end."""

    #: `OPEN_IN_TABLE` or `OPEN_IN_FEED`.
    kind: str
    origin: str
    item: str
    #: The first of its last cells that differs from before: its column, and its old and new values.
    change: tuple[str, Any, Any] | None
    is_new: bool


@dataclass(frozen=True)
class Losses:
    #: For each of the last version's columns, the cells that were filled and those that are.
    filled_before: Counter[str] = field(default_factory=Counter)
    filled: Counter[str] = field(default_factory=Counter)
    #: Items whose row has gone from the feed.
    unfed: int = 0
    #: `(items, 2)` for each range: a hash of each changed photo as it is, and as it was.
    photos: list[NDArray[np.uint64]] = field(default_factory=list)
    last_rows: list[LastRow] = field(default_factory=list)

    @property
    def merged_photos(self) -> int:
        """How many different photos became the same as another, as they do under a placeholder."""
        now, before = np.concatenate(self.photos).T
        return max(len(np.unique(before)) - len(np.unique(now)), 0)


def measure(entries: pa.Table, old: pa.Table, found: pa.Table, feed_columns: Sequence[str]) -> Losses:
    """`found` has the outcome of each entry, row for row."""
    places = pc.index_in(entries["id"], old["id"])
    stays = places.is_valid()
    before = {
        name: _is_filled(old[name]).take(places).fill_null(False).to_numpy()
        for name in metadata_of(old.schema)
    }
    filled = {
        name: pc.and_(_is_filled(entries[name]), stays) for name in before if name in entries.column_names
    }
    unfed = 0
    if had_cells := [before[name] for name in feed_columns if name in before]:
        unfed = int((np.any(had_cells, axis=0) & ~entries[FED].to_numpy()).sum())
    return Losses(
        Counter({name: int(flags.sum()) for name, flags in before.items()}),
        Counter({name: count(flags) for name, flags in filled.items()}),
        unfed,
        [_changed_photos(entries["_digest"], found)],
        _last_rows(entries, old, places),
    )


def _is_filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.not_equal(column, "").fill_null(False) if column.type == pa.string() else column.is_valid()


def _changed_photos(before: pa.ChunkedArray, found: pa.Table) -> NDArray[np.uint64]:
    """By their features, since a server may give the same picture in other bytes each time."""
    is_changed = pc.not_equal(found["_digest"], before).fill_null(False)
    now = pc.coalesce(found["_features"], found["_digest"].cast(pa.binary()))
    hashes = [
        list(map(xxhash.xxh3_64_intdigest, one.filter(is_changed).to_pylist())) for one in (now, before)
    ]
    pairs = np.array(hashes, np.uint64).T
    _, groups, sizes = np.unique(pairs[:, 0], return_inverse=True, return_counts=True)
    return pairs if len(pairs) <= _FEW else pairs[sizes[groups] > 1]


def _last_rows(entries: pa.Table, old: pa.Table, places: pa.ChunkedArray) -> list[LastRow]:
    rows = []
    for kind in {OPEN_IN_TABLE, OPEN_IN_FEED}.intersection(entries.column_names):
        for at in np.flatnonzero(entries[kind].is_valid()).tolist():
            (origin, *names), place = entries[kind][at].as_py().split("\n"), places[at].as_py()
            cells = (
                (name, old[name][place].as_py(), entries[name][at].as_py())
                for name in names
                if place is not None and name in old.column_names and name in entries.column_names
            )
            change = next((cell for cell in cells if cell[1] != cell[2]), None)
            rows.append(LastRow(kind, origin, entries["id"][at].as_py(), change, place is None))
    return rows
