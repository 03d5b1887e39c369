"""Large tables, stored as pieces with checksums.

A piece is a whole file's bytes, with a description small enough for a task graph. A published table has one
piece to a file; scratch tables pack several in one, to spare requests. Pieces are Parquet, but in a file
named `.arrow` they are Arrow streams, which are larger and need no decoding.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from btc_dask.errors import BadIndexError
from btc_dask.storage.location import Location


@dataclass(frozen=True)
class Piece:
    path: str  # Below the index.
    offset: int
    length: int
    crc32: int
    rows: int
    first: str  # Its lowest and highest keys.
    last: str
    size: int = 0  # In memory.


def write_pieces(
    root: Location, path: str, tables: Iterable[pa.Table], key: str, *, durable: bool
) -> list[Piece]:
    """Write one file, with a piece for each table."""
    pieces, content = [], bytearray()
    for table in tables:
        data = (to_arrow if path.endswith(".arrow") else to_parquet)(table)
        bounds = pc.min_max(table[key]).as_py()
        first, last = bounds["min"] or "", bounds["max"] or ""
        pieces.append(
            Piece(path, len(content), len(data), _checksum(path, data), len(table), first, last, table.nbytes)
        )
        content += data
    if pieces:
        (root / path).write(bytes(content), durable=durable)
    return pieces


def copies(table: pa.Table, rows: int) -> Iterator[pa.Table]:
    """Slices fit to be sent to a worker: a plain one is pickled with its whole table."""
    return (table.take(np.arange(len(table))[at : at + rows]) for at in range(0, len(table), rows))


def _checksum(path: str, data: bytes) -> int:
    """An Arrow stream is read many times, and CRC32C is several times quicker."""
    return google_crc32c.value(data) if path.endswith(".arrow") else zlib.crc32(data)


def to_arrow(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return sink.getvalue().to_pybytes()


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, use_dictionary=False, write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def from_parquet(data: bytes, columns: Sequence[str] | None = None) -> pa.Table:
    file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
    return file.read(columns, use_threads=False)


def read_piece(root: Location, piece: Piece, columns: Sequence[str] | None = None) -> pa.Table:
    location = root / piece.path
    try:
        data = location.read(piece.offset, piece.offset + piece.length)
    except FileNotFoundError:
        raise BadIndexError(f"{location} is missing") from None
    if _checksum(piece.path, data) != piece.crc32:
        raise BadIndexError(f"{location} is damaged: its checksum does not match")
    return (
        pa.ipc.open_stream(data).read_all() if piece.path.endswith(".arrow") else from_parquet(data, columns)
    )


def numbered(pieces: Iterable[Piece]) -> dict[Piece, int]:
    """The row at which each piece of a table starts."""
    ordered = list(pieces)
    return dict(zip(ordered, accumulate((piece.rows for piece in ordered), initial=0), strict=False))


def concatenate(tables: Iterable[pa.Table]) -> pa.Table:
    """A column that some of the tables lack is null in their rows."""
    return pa.concat_tables(tables, promote_options="permissive")
