"""The last version's items and failures, as a task sees them: one range of ids."""

import contextlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import BadIndexError
from btc_dask.indexing.workspace import Workspace
from btc_dask.storage import Location
from btc_dask.store.pieces import KeyRange, Piece, concatenate, numbered, read_piece, read_range, write_pieces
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
    items: dict[Piece, int] = field(default_factory=dict)
    failures: tuple[Piece, ...] = ()
    #: Validators that web servers have renewed on nights with nothing to publish.
    renewed: tuple[Piece, ...] = ()

    @classmethod
    def of(cls, snapshot: Snapshot | None, space: Workspace) -> Self:
        if snapshot is None:
            return cls()
        renewed: tuple[Piece, ...] = ()
        with contextlib.suppress(FileNotFoundError, msgspec.MsgspecError):
            renewed = msgspec.json.decode(
                (space.root / space.notes / "validators.json").read(), type=tuple[Piece, ...]
            )
        return cls(numbered(snapshot.items.pieces), snapshot.failures.pieces, renewed)

    def within(self, span: KeyRange) -> Self:
        items = {one: self.items[one] for one in span.select(self.items)}
        return type(self)(items, tuple(span.select(self.failures)), tuple(span.select(self.renewed)))

    def read_items(self, root: Location, span: KeyRange, columns: Sequence[str] | None = None) -> pa.Table:
        """With each one's `_row`, and with `_validators` even if the version has no such column."""
        tables = [
            span.cut(
                read_piece(root, piece, columns).append_column(
                    "_row", [np.arange(start, start + piece.rows)]
                ),
                "id",
            )
            for piece, start in self.items.items()
        ]
        return concatenate([*tables, PLACE.append(pa.field("_row", pa.int64())).empty_table()])

    def read_failures(self, root: Location, span: KeyRange) -> pa.Table:
        return read_range(root, self.failures, span, "id", FAILURE)

    def latest_validators(self, root: Location, span: KeyRange, items: pa.Table) -> pa.ChunkedArray:
        try:
            renewed = read_range(root, self.renewed, span, "id", _RENEWED)
        except BadIndexError:  # They only spare requests.
            return items["_validators"]
        return pc.coalesce(
            renewed["_validators"].take(pc.index_in(items["id"], renewed["id"])), items["_validators"]
        )


def write_renewed(items: pa.Table, space: Workspace) -> list[Piece]:
    path = f"{space.notes}/{uuid.uuid4().hex}.parquet"
    return write_pieces(space.root, path, filter(len, [items.select(_RENEWED.names)]), "id", durable=False)


def keep_renewed(pieces: Sequence[Piece], previous: Previous, space: Workspace) -> None:
    """Put these in the place of the last ones, for the next run from the same version."""
    if pieces or previous.renewed:
        (space.root / space.notes / "validators.json").write(msgspec.json.encode(pieces), durable=False)
        (space.root / space.notes).remove([piece.path.rpartition("/")[2] for piece in previous.renewed])
