"""The last version's items and failures, as a task sees them: one range of ids."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import BadIndexError
from btc_dask.indexing.workspace import Workspace
from btc_dask.storage.columns import by_id
from btc_dask.storage.pieces import Piece, concatenate, numbered, read_piece, write_pieces
from btc_dask.storage.shuffle import KeyRange, Partition
from btc_dask.store import layout
from btc_dask.store.manifest import Snapshot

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
#: What planning needs of an item.
PLACE = pa.schema(
    {
        "id": pa.string(),
        "_file": pa.string(),
        "_offset": pa.int64(),
        "_fingerprint": pa.string(),
        "_digest": DIGEST,
        "_validators": pa.string(),
    }
)
_RENEWED = pa.schema({"id": pa.string(), "_validators": pa.string()})


@dataclass(frozen=True)
class Previous:
    #: With the row at which each piece starts.
    items: dict[Piece, int]
    failures: Partition
    #: Validators that web servers have renewed on nights with nothing to publish.
    renewed: Partition

    @classmethod
    def of(cls, last: Snapshot | None, space: Workspace) -> Self:
        root, renewed = space.root, list[Piece]()
        items, failures = (last.items.pieces, last.failures.pieces) if last else ((), ())
        with contextlib.suppress(FileNotFoundError, msgspec.MsgspecError):
            if last:
                renewed = msgspec.json.decode(
                    (root / space.notes / layout.VALIDATORS).read(), type=list[Piece]
                )
        return cls(numbered(items), Partition(root, failures, FAILURE), Partition(root, renewed, _RENEWED))

    def within(self, span: KeyRange) -> Self:
        items = {one: self.items[one] for one in span.select(self.items)}
        return type(self)(items, self.failures.within(span), self.renewed.within(span))

    def read_items(self, columns: Sequence[str] | None = None) -> pa.Table:
        """With each one's `_row`, and with `_validators` even if the version has no such column."""
        root, span, tables = self.failures.root, self.failures.span, []
        for piece, start in self.items.items():
            rows = np.arange(start, start + piece.rows)
            tables.append(span.cut(read_piece(root, piece, columns).append_column("_row", [rows]), "id"))
        return concatenate([*tables, PLACE.append(pa.field("_row", pa.int64())).empty_table()])

    def latest_validators(self, items: pa.Table) -> pa.ChunkedArray:
        try:
            return pc.coalesce(by_id(self.renewed.read(), items)["_validators"], items["_validators"])
        except BadIndexError:  # They only spare requests.
            return items["_validators"]


def write_renewed(items: pa.Table, space: Workspace) -> list[Piece]:
    path = space.new_note()
    return write_pieces(space.root, path, filter(len, [items.select(_RENEWED.names)]), "id", durable=False)


def keep_renewed(pieces: Sequence[Piece], previous: Previous, space: Workspace) -> None:
    """Put these in the place of the last ones, for the next run from the same version."""
    if pieces or previous.renewed.pieces:
        (space.root / space.notes / layout.VALIDATORS).write(msgspec.json.encode(pieces), durable=False)
        (space.root / space.notes).remove(
            [piece.path.rpartition("/")[2] for piece in previous.renewed.pieces]
        )
