"""Where one run writes, and how finely it cuts its work.

Every stage of the job reads tables from storage and writes others, and hands back only small
descriptions of them. So no stage holds the whole catalogue, and a lost worker loses one task.
"""

import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import dask.config
import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.storage import Location
from btc_dask.store import leases
from btc_dask.store.pieces import KeyRange, Load, Piece, key_ranges, write_sorted
from btc_dask.store.record import RUN_PATTERN, Record, new_run

ORDER = "_order"


@dataclass(frozen=True)
class Workspace:
    root: Location
    run: str
    #: Holds this run's scratch folder, and what any run from the same version may reuse.
    staging: str
    chunk_rows: int
    #: What the rows of a chunk, or of a task, may take in memory.
    chunk_bytes: int

    @classmethod
    def start(cls, root: Location, current: Record | None) -> Self:
        staging = f"staging/{current.basis if current else 'first'}"
        rows, size = (
            dask.config.get("btc_dask.chunk_rows", 32_768),
            dask.config.get("btc_dask.chunk_bytes", 2**25),
        )
        return cls(root, new_run(), staging, int(rows), int(size))

    @property
    def snapshot(self) -> str:
        return f"snapshots/{self.run}"

    @property
    def scratch(self) -> str:
        return f"{self.staging}/{self.run}"

    @property
    def shared(self) -> str:
        return f"{self.staging}/shared"

    @property
    def notes(self) -> str:
        """What nights with nothing to publish have learned, for the next."""
        return f"{self.staging}/notes"

    @property
    def lease(self) -> Location:
        return self.root / f"{self.scratch}/run{leases.SUFFIX}"

    def other_runs(self) -> dict[str, leases.Lease]:
        """The runs from the same version that are under way or have died."""
        names = (name for name in (self.root / self.staging).names() if re.fullmatch(RUN_PATTERN, name))
        others = (replace(self, run=name) for name in names if name != self.run)
        return {one.run: leases.read(one.lease) for one in others}

    def scratch_file(self) -> str:
        """A new name each time, so that a task's second attempt cannot meet its first."""
        return f"{self.scratch}/{uuid.uuid4().hex}.pieces"

    def spill(self, table: pa.Table, key: str) -> list[Piece]:
        # A range reads a piece of every batch of shuffled rows. Wide rows make many batches, so small pieces.
        is_wide = table.nbytes * self.chunk_rows > len(table) * self.chunk_bytes
        load = Load(max(self.chunk_rows // 4, 1), self.chunk_bytes // (128 if is_wide else 4))
        return write_sorted(self.root, self.scratch_file(), table, key, load)

    def spill_by(self, entries: pa.Table, keys: pa.ChunkedArray) -> list[Piece]:
        """Sorted by `ORDER`: the keys and then the ids, so that the rows of one key can be cut apart."""
        return self.spill(
            entries.append_column(ORDER, pc.binary_join_element_wise(keys, entries["id"], "\0")), ORDER
        )

    def ranges(self, pieces: Iterable[Piece]) -> list[KeyRange]:
        """One for each task of a stage."""
        return key_ranges(pieces, Load(self.chunk_rows, self.chunk_bytes))
