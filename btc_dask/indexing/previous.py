"""The last version's items and failures, as a task sees them: one range of ids."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa

from btc_dask.storage import Location
from btc_dask.store.pieces import KeyRange, Piece, concatenate, numbered, read_piece, read_range
from btc_dask.store.record import Snapshot

DIGEST = pa.binary(16)
#: `retry` marks the failures that may pass by themselves. The others are tried when the file changes.
FAILURE = pa.schema(
    {
        "id": pa.string(),
        "reason": pa.string(),
        "retry": pa.bool_(),
        "_file": pa.string(),
        "_fingerprint": pa.string(),
    }
)
_NO_ITEMS = pa.schema(
    {
        "id": pa.string(),
        "_file": pa.string(),
        "_fingerprint": pa.string(),
        "_digest": DIGEST,
        "_row": pa.int64(),
    }
).empty_table()


@dataclass(frozen=True)
class Previous:
    #: With the row at which each piece starts.
    items: dict[Piece, int] = field(default_factory=dict)
    failures: tuple[Piece, ...] = ()

    @classmethod
    def of(cls, snapshot: Snapshot | None) -> Self:
        return cls(numbered(snapshot.items.pieces), snapshot.failures.pieces) if snapshot else cls()

    def within(self, span: KeyRange) -> Self:
        return type(self)(
            {one: self.items[one] for one in span.select(self.items)}, tuple(span.select(self.failures))
        )

    def read_items(self, root: Location, span: KeyRange) -> pa.Table:
        """With each one's `_row`."""
        tables = [
            span.cut(
                read_piece(root, piece).append_column("_row", [np.arange(start, start + piece.rows)]), "id"
            )
            for piece, start in self.items.items()
        ]
        return concatenate(tables or [_NO_ITEMS])

    def read_failures(self, root: Location, span: KeyRange) -> pa.Table:
        return read_range(root, self.failures, span, "id", FAILURE)
