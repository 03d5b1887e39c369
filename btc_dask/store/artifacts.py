"""The kinds of object that a version is made of. Each is a folder, with a checksum for every file in it.

Zarr encodes the arrays that are written. Reading does not go through it: it takes a missing chunk for zeros,
and an uncompressed chunk can be searched as it arrives, without a copy.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import google_crc32c
import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import zarr

from btc_dask.errors import BadIndexError
from btc_dask.recipes.codebooks import Codebooks
from btc_dask.storage.location import Location
from btc_dask.storage.pieces import Piece, concatenate, read_piece, write_pieces
from btc_dask.store import layout

#: Raises `BadIndexError` if a stored file is missing or damaged.
Check = Callable[[], object]


class Artifact(ABC):
    path: str  # Below the index.

    @abstractmethod
    def checks(self, root: Location) -> list[Check]:
        """One for each of its files."""


@dataclass(frozen=True)
class Table(Artifact):
    """Parquet files, which in the order of their names are sorted by id."""

    path: str
    pieces: tuple[Piece, ...] = ()

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    def write_part(self, root: Location, number: int, rows: pa.Table) -> Piece:
        return write_pieces(root, layout.table_file(self.path, number), [rows], "id", durable=True)[0]

    def read(self, root: Location, columns: Sequence[str], files: int | None = None) -> pa.Table:
        return concatenate(read_piece(root, piece, columns) for piece in self.pieces[:files])

    def checks(self, root: Location) -> list[Check]:
        return [partial(read_piece, root, piece, ["id"]) for piece in self.pieces]


@dataclass(frozen=True)
class Matrix(Artifact):
    """Bytes in Zarr, chunked by rows."""

    path: str
    rows: int
    columns: int
    chunk_rows: int
    checksums: tuple[int, ...] = ()  # One for each chunk, once all are written.

    @property
    def chunks(self) -> int:
        return -(-self.rows // self.chunk_rows)

    def span(self, chunk: int) -> range:
        return range(chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, self.rows))

    def write_chunk(self, root: Location, chunk: int, rows: NDArray[np.uint8]) -> int:
        """Write one whole chunk, and the array's metadata with the first. Returns its checksum."""
        objects: dict[str, Any] = {}
        array = zarr.create_array(
            objects,
            shape=(self.rows, self.columns),
            chunks=(self.chunk_rows, self.columns),
            dtype=np.uint8,
            compressors=[{"name": "crc32c"}],
            config={"write_empty_chunks": True},
        )
        array[self.span(chunk).start : self.span(chunk).stop] = rows
        data = objects[f"c/{chunk}/0"].to_bytes()
        (root / self.path / f"c/{chunk}/0").write(data)
        if chunk == 0:
            (root / self.path / "zarr.json").write(objects["zarr.json"].to_bytes())
        return int.from_bytes(data[-4:], "little")

    def read_chunk(self, root: Location, chunk: int) -> NDArray[np.uint8]:
        location = root / self.path / f"c/{chunk}/0"
        try:
            data = location.read()
        except FileNotFoundError:
            raise BadIndexError(f"chunk {location} is missing") from None
        content, expected = np.frombuffer(data, np.uint8)[:-4], self.checksums[chunk]
        if data[-4:] != expected.to_bytes(4, "little") or google_crc32c.value(content) != expected:
            raise BadIndexError(f"chunk {location} is damaged: its checksum does not match")
        return content.reshape(-1, self.columns)[: len(self.span(chunk))]

    def read_rows(self, root: Location, rows: NDArray[np.int64]) -> NDArray[np.uint8]:
        """Any rows, in the order given, holding one chunk at a time."""
        found = np.empty((len(rows), self.columns), np.uint8)
        chunks, places = np.divmod(rows, self.chunk_rows)
        for chunk in np.unique(chunks):
            wanted = chunks == chunk
            found[wanted] = self.read_chunk(root, int(chunk))[places[wanted]]
        return found

    def checks(self, root: Location) -> list[Check]:
        chunks = (partial(self.read_chunk, root, chunk) for chunk in range(self.chunks))
        return [*chunks, partial(self._check_metadata, root / self.path / "zarr.json")]

    def _check_metadata(self, location: Location) -> None:
        """Only other programs read it, so only this notices if it is gone or wrong."""
        try:
            is_right = msgspec.json.decode(location.read())["shape"] == [self.rows, self.columns]
        except FileNotFoundError, msgspec.MsgspecError, KeyError, TypeError:
            is_right = False
        if not is_right:
            raise BadIndexError(f"{location} is missing or damaged")


@dataclass(frozen=True)
class StoredCodebooks(Artifact):
    """A Zarr group."""

    path: str
    parts: dict[str, Matrix]
    canary: str
    trained_on: int
    #: Whether `--codebooks` took them from another index. None in a record that does not say.
    borrowed: bool | None = None
    #: The images that have come or gone since they were trained, or last found to fit. None likewise.
    unseen: int | None = None

    @property
    def checksums(self) -> list[tuple[int, ...]]:
        return [matrix.checksums for matrix in self.parts.values()]

    @classmethod
    def written(cls, root: Location, path: str, codebooks: Codebooks, canary: str) -> Self:
        parts = {}
        for name, book in codebooks.parts.items():
            matrix = Matrix(f"{path}/{name}", len(book), book.shape[1], len(book))
            parts[name] = replace(matrix, checksums=(matrix.write_chunk(root, 0, book),))
        (root / path / "zarr.json").write(b'{"zarr_format": 3, "node_type": "group"}')
        return cls(path, parts, canary, codebooks.trained_on)

    def read(self, root: Location) -> Codebooks:
        return Codebooks({name: one.read_chunk(root, 0) for name, one in self.parts.items()}, self.trained_on)

    def checks(self, root: Location) -> list[Check]:
        return [check for matrix in self.parts.values() for check in matrix.checks(root)]
