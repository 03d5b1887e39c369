"""Reading and writing the parts of a snapshot."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from btc_dask.errors import BadIndexError
from btc_dask.features.codebooks import Codebooks
from btc_dask.storage import Location
from btc_dask.store.arrays import Matrix, read_chunk, write_chunk, write_group
from btc_dask.store.pieces import Piece, read_piece, write_pieces
from btc_dask.store.record import Record, StoredCodebooks
from btc_dask.store.versions import open_record


@dataclass(frozen=True)
class Chunk:
    """All that a task needs to read one chunk of a version's features and items."""

    root: Location
    version: int
    features: Matrix
    number: int
    piece: Piece

    @property
    def span(self) -> range:
        return self.features.span(self.number)

    def read_features(self) -> NDArray[np.uint8]:
        with expiry_explained(self.root, self.version):
            return read_chunk(self.root, self.features, self.number)

    def read_items(self, columns: Sequence[str] | None = None) -> pa.Table:
        with expiry_explained(self.root, self.version):
            return read_piece(self.root, self.piece, columns)


def chunks_of(root: Location, record: Record) -> list[Chunk]:
    snapshot = record.snapshot
    return [
        Chunk(root, record.version, snapshot.features, number, piece)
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


def write_part(root: Location, folder: str, number: int, table: pa.Table, key: str = "id") -> Piece:
    """Write one file of a published table."""
    return write_pieces(root, f"{folder}/part-{number:06d}.parquet", [table], key, durable=True)[0]


def write_codebooks(root: Location, path: str, codebooks: Codebooks, canary: str) -> StoredCodebooks:
    parts = {}
    for name, book in codebooks.parts.items():
        matrix = Matrix(f"{path}/{name}", len(book), book.shape[1], len(book))
        parts[name] = replace(matrix, checksums=(write_chunk(root, matrix, 0, book),))
    write_group(root, path)
    return StoredCodebooks(path, parts, canary, codebooks.trained_on)


def read_codebooks(root: Location, stored: StoredCodebooks) -> Codebooks:
    return Codebooks(
        {name: read_chunk(root, matrix, 0) for name, matrix in stored.parts.items()}, stored.trained_on
    )
