"""Large sorted tables, stored as pieces that tasks read by key range.

A piece is a whole Parquet file's bytes, with a description small enough for a task graph. A published
table has one piece to a file; scratch tables pack several in one, to spare requests.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from btc_dask.errors import BadIndexError
from btc_dask.sources.batching import row_bytes, spans
from btc_dask.storage import Location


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


@dataclass(frozen=True)
class KeyRange:
    low: str = ""
    high: str | None = None  # Not included.

    def select(self, pieces: Iterable[Piece]) -> list[Piece]:
        return [
            piece
            for piece in pieces
            if piece.rows and piece.last >= self.low and (self.high is None or piece.first < self.high)
        ]

    def cut(self, table: pa.Table, key: str) -> pa.Table:
        inside = pc.greater_equal(table[key], self.low)
        if self.high is not None:
            inside = pc.and_(inside, pc.less(table[key], self.high))
        return table.filter(inside)


@dataclass(frozen=True)
class Load:
    """What one task takes on: about so many rows, or so many bytes if that comes first."""

    rows: int
    size: int

    def share(self, piece: Piece) -> float:
        return max(piece.rows / self.rows, piece.size / self.size)


def key_ranges(pieces: Iterable[Piece], load: Load) -> list[KeyRange]:
    """Cut all possible keys into ranges that hold about a load each."""
    lows, held = [""], 0.0
    for piece in sorted(pieces, key=lambda piece: piece.first):
        if held > 0.999 and piece.first > lows[-1]:
            lows.append(piece.first)
            held = 0
        held += load.share(piece)
    return [KeyRange(low, high) for low, high in zip(lows, [*lows[1:], None], strict=True)]


def write_pieces(
    root: Location, path: str, tables: Iterable[pa.Table], key: str, *, durable: bool
) -> list[Piece]:
    """Write one file, with a piece for each table."""
    pieces, content = [], bytearray()
    for table in tables:
        data = to_parquet(table)
        bounds = pc.min_max(table[key]).as_py()
        first, last = bounds["min"] or "", bounds["max"] or ""
        pieces.append(
            Piece(path, len(content), len(data), zlib.crc32(data), len(table), first, last, table.nbytes)
        )
        content += data
    if pieces:
        (root / path).write(bytes(content), durable=durable)
    return pieces


def write_sorted(root: Location, path: str, table: pa.Table, key: str, load: Load) -> list[Piece]:
    """Write a scratch table, in pieces of about `load`.

    The first is shorter by chance. Batches of shuffled keys would otherwise all be cut near the same few
    keys, and the range between two of those would hold a fixed share of the whole table.
    """
    table = table.sort_by(key)
    shares = np.maximum(row_bytes(table) / load.size, 1 / load.rows)
    start = zlib.crc32(str(table[key][0]).encode()) / 2**32 if shares.sum() > 1 else 0
    return write_pieces(root, path, (table[span] for span in spans(shares, start)), key, durable=False)


def slices(table: pa.Table, rows: int) -> Iterator[pa.Table]:
    return (table.slice(start, rows) for start in range(0, len(table), rows))


def copies(table: pa.Table, rows: int) -> Iterator[pa.Table]:
    """Slices fit to be sent to a worker: a plain one is pickled with its whole table."""
    return (part.take(np.arange(len(part))) for part in slices(table, rows))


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
    if zlib.crc32(data) != piece.crc32:
        raise BadIndexError(f"{location} is damaged: its checksum does not match")
    return from_parquet(data, columns)


def read_range(
    root: Location, pieces: Iterable[Piece], span: KeyRange, key: str, empty: pa.Schema
) -> pa.Table:
    """The rows in `span`, sorted by key, with at least the columns of `empty`."""
    tables = (span.cut(read_piece(root, piece), key) for piece in span.select(pieces))
    return concatenate([empty.empty_table(), *tables]).sort_by(key)


def numbered(pieces: Iterable[Piece]) -> dict[Piece, int]:
    """The row at which each piece of a table starts."""
    ordered = list(pieces)
    return dict(zip(ordered, accumulate((piece.rows for piece in ordered), initial=0), strict=False))


def concatenate(tables: Iterable[pa.Table]) -> pa.Table:
    """A column that some of the tables lack is null in their rows."""
    return pa.concat_tables(tables, promote_options="permissive")
