"""Where one run writes, and how finely it cuts its work.

Every stage of the job reads tables from storage and writes others, and hands back only small
descriptions of them. So no stage holds the whole catalogue, and a lost worker loses one task.
"""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import dask.config
import pyarrow as pa

from btc_dask.storage import Location
from btc_dask.store.pieces import KeyRange, Piece, key_ranges, write_sorted
from btc_dask.store.record import Record, new_run


@dataclass(frozen=True)
class Workspace:
    root: Location
    run: str
    #: Holds this run's scratch folder, and what any run from the same version may reuse.
    staging: str
    chunk_rows: int

    @classmethod
    def start(cls, root: Location, current: Record | None) -> Self:
        staging = f"staging/{current.basis if current else 'first'}"
        return cls(root, new_run(), staging, int(dask.config.get("btc_dask.chunk_rows", 32_768)))

    @property
    def snapshot(self) -> str:
        return f"snapshots/{self.run}"

    @property
    def scratch(self) -> str:
        return f"{self.staging}/{self.run}"

    @property
    def shared(self) -> str:
        return f"{self.staging}/shared"

    def scratch_file(self) -> str:
        """A new name each time, so that a task's second attempt cannot meet its first."""
        return f"{self.scratch}/{uuid.uuid4().hex}.pieces"

    def spill(self, table: pa.Table, key: str) -> list[Piece]:
        return write_sorted(self.root, self.scratch_file(), table, key, max(self.chunk_rows // 4, 1))

    def ranges(self, pieces: Iterable[Piece]) -> list[KeyRange]:
        """One for each task of a stage."""
        return key_ranges(pieces, self.chunk_rows)
