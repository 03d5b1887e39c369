"""Matrices of bytes in Zarr, chunked by rows, with a CRC32C on every chunk.

Zarr encodes what is written. Reading does not go through it: it takes a missing chunk for zeros, and
an uncompressed chunk can be searched as it arrives, without a copy.
"""

from dataclasses import dataclass
from typing import Any

import google_crc32c
import msgspec
import numpy as np
from numpy.typing import NDArray

from btc_dask.errors import BadIndexError
from btc_dask.storage import Location


@dataclass(frozen=True)
class Matrix:
    path: str  # Below the index.
    rows: int
    columns: int
    chunk_rows: int
    checksums: tuple[int, ...] = ()  # One for each chunk, once all are written.

    @property
    def chunks(self) -> int:
        return -(-self.rows // self.chunk_rows)

    def span(self, chunk: int) -> range:
        return range(chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, self.rows))


def write_chunk(root: Location, matrix: Matrix, chunk: int, rows: NDArray[np.uint8]) -> int:
    """Write one whole chunk, and the array's metadata with the first. Returns its checksum."""
    import zarr  # Slow to import, and searches do without it.

    objects: dict[str, Any] = {}
    array = zarr.create_array(
        objects,
        shape=(matrix.rows, matrix.columns),
        chunks=(matrix.chunk_rows, matrix.columns),
        dtype=np.uint8,
        compressors=[{"name": "crc32c"}],
        config={"write_empty_chunks": True},
    )
    span = matrix.span(chunk)
    array[span.start : span.stop] = rows
    data = objects[f"c/{chunk}/0"].to_bytes()
    (root / matrix.path / f"c/{chunk}/0").write(data)
    if chunk == 0:
        (root / matrix.path / "zarr.json").write(objects["zarr.json"].to_bytes())
    return int.from_bytes(data[-4:], "little")


def write_group(root: Location, path: str) -> None:
    (root / path / "zarr.json").write(b'{"zarr_format": 3, "node_type": "group"}')


def read_chunk(root: Location, matrix: Matrix, chunk: int) -> NDArray[np.uint8]:
    """The one reader of every stored array."""
    location = root / matrix.path / f"c/{chunk}/0"
    try:
        data = location.read()
    except FileNotFoundError:
        raise BadIndexError(f"chunk {location} is missing") from None
    content, expected = np.frombuffer(data, np.uint8)[:-4], matrix.checksums[chunk]
    if data[-4:] != expected.to_bytes(4, "little") or google_crc32c.value(content) != expected:
        raise BadIndexError(f"chunk {location} is damaged: its checksum does not match")
    return content.reshape(-1, matrix.columns)[: len(matrix.span(chunk))]


def read_rows(root: Location, matrix: Matrix, rows: NDArray[np.int64]) -> NDArray[np.uint8]:
    """Any rows, in the order given, holding one chunk at a time."""
    found = np.empty((len(rows), matrix.columns), np.uint8)
    chunks, places = np.divmod(rows, matrix.chunk_rows)
    for chunk in np.unique(chunks):
        wanted = chunks == chunk
        found[wanted] = read_chunk(root, matrix, int(chunk))[places[wanted]]
    return found


def check_metadata(root: Location, matrix: Matrix) -> None:
    """Only other programs read `zarr.json`, so only this notices if it is gone or wrong."""
    location = root / matrix.path / "zarr.json"
    try:
        is_right = msgspec.json.decode(location.read())["shape"] == [matrix.rows, matrix.columns]
    except (FileNotFoundError, msgspec.MsgspecError, KeyError, TypeError):
        is_right = False
    if not is_right:
        raise BadIndexError(f"{location} is missing or damaged")
