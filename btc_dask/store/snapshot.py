"""A version's rows, a chunk at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from btc_dask.errors import BadIndexError
from btc_dask.storage.location import Location
from btc_dask.storage.pieces import Piece, read_piece
from btc_dask.store.artifacts import Matrix
from btc_dask.store.manifest import Record
from btc_dask.store.versions import open_record


@dataclass(frozen=True)
class Chunk:
    """All that a task needs to read one chunk of a version's features and items."""

    root: Location
    version: int
    features: Matrix
    number: int
    piece: Piece
    #: Added to its rows' numbers, where they follow those of another index.
    offset: int = 0

    @property
    def span(self) -> range:
        span = self.features.span(self.number)
        return range(span.start + self.offset, span.stop + self.offset)

    def read_features(self) -> NDArray[np.uint8]:
        with expiry_explained(self.root, self.version):
            return self.features.read_chunk(self.root, self.number)

    def read_items(self, columns: Sequence[str] | None = None) -> pa.Table:
        with expiry_explained(self.root, self.version):
            return read_piece(self.root, self.piece, columns)


def chunks_of(root: Location, record: Record, offset: int = 0) -> list[Chunk]:
    snapshot = record.snapshot
    return [
        Chunk(root, record.version, snapshot.features, number, piece, offset)
        for number, piece in enumerate(snapshot.items.pieces)
    ]


@contextmanager
def expiry_explained(root: Location, version: int) -> Iterator[None]:
    """A version can expire while a reader holds it open. Say so, rather than "missing"."""
    try:
        yield
    except BadIndexError:
        open_record(root, version)
        raise
