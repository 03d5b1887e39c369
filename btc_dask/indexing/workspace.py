"""Where one run writes, and how finely it cuts its work.

Every stage of the job reads tables from storage and writes others, and hands back only small
descriptions of them. So no stage holds the whole catalogue, and a lost worker loses one task.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import dask.config
import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.storage.location import Location
from btc_dask.storage.pieces import Piece
from btc_dask.storage.shuffle import Partition, key_ranges, write_sorted
from btc_dask.store import layout, leases
from btc_dask.store.manifest import Record

ORDER = "_order"


@dataclass(frozen=True)
class Workspace(layout.RunFolders):
    root: Location
    chunk_rows: int
    #: What the rows of a chunk, or of a task, may take in memory.
    chunk_bytes: int

    @classmethod
    def start(cls, root: Location, current: Record | None) -> Self:
        rows = int(dask.config.get("btc_dask.chunk_rows", 32_768))
        size = int(dask.config.get("btc_dask.chunk_bytes", 2**25))
        return cls(layout.new_run(), current.basis if current else None, root, rows, size)

    def other_runs(self) -> dict[str, leases.Lease]:
        """The runs from the same version that are under way or have died."""
        names = filter(layout.RUN.fullmatch, (self.root / self.staging).names())
        others = (replace(self, run=name) for name in names if name != self.run)
        return {one.run: leases.read(self.root / one.lease) for one in others}

    def spill(self, table: pa.Table, key: str) -> list[Piece]:
        # A range reads a piece of every batch of shuffled rows. Wide rows make many batches, so small pieces.
        is_wide = table.nbytes * self.chunk_rows > len(table) * self.chunk_bytes
        rows, size = max(self.chunk_rows // 4, 1), self.chunk_bytes // (128 if is_wide else 4)
        return write_sorted(self.root, self.scratch_file(), table, key, rows, size)

    def spill_by(self, entries: pa.Table, keys: pa.ChunkedArray) -> list[Piece]:
        """Sorted by `ORDER`: the keys and then the ids, so that the rows of one key can be cut apart."""
        return self.spill(
            entries.append_column(ORDER, pc.binary_join_element_wise(keys, entries["id"], "\0")), ORDER
        )

    def partitions(
        self, pieces: Sequence[Piece], schema: pa.Schema, key: str = "id", beside: Iterable[Piece] = ()
    ) -> list[Partition]:
        """One for each task of a stage, which also reads the same keys of any pieces `beside` these."""
        spans = key_ranges([*pieces, *beside], self.chunk_rows, self.chunk_bytes)
        return list(map(Partition(self.root, pieces, schema, key).within, spans))
