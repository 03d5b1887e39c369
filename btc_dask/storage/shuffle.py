"""The one shuffle: tasks spill their rows in pieces, and other tasks each read a range of the keys."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.storage.batching import row_bytes, spans
from btc_dask.storage.location import Location
from btc_dask.storage.pieces import Piece, concatenate, read_piece, write_pieces


@dataclass(frozen=True)
class KeyRange:
    low: str = ""
    high: str | None = None  # Not included.

    def __contains__(self, key: str) -> bool:
        return key >= self.low and (self.high is None or key < self.high)

    def select(self, pieces: Iterable[Piece]) -> list[Piece]:
        return [
            one for one in pieces if one.rows and one.last >= self.low and max(one.first, self.low) in self
        ]

    def cut(self, table: pa.Table, key: str) -> pa.Table:
        inside = pc.greater_equal(table[key], self.low)
        if self.high is not None:
            inside = pc.and_(inside, pc.less(table[key], self.high))
        return table.filter(inside)


@dataclass(frozen=True)
class Partition:
    """The rows of some pieces whose keys are in `span`. By default that is all of them."""

    root: Location
    pieces: Sequence[Piece]
    #: The rows have at least these columns.
    schema: pa.Schema
    key: str = "id"
    span: KeyRange = KeyRange()

    def within(self, span: KeyRange) -> Self:
        return replace(self, span=span, pieces=span.select(self.pieces))

    def read(self, *order: str) -> pa.Table:
        """Sorted by the key, or by those columns."""
        tables = [self.schema.empty_table()]
        for piece in self.pieces:
            table = read_piece(self.root, piece)
            is_inside = piece.first in self.span and piece.last in self.span
            tables.append(table if is_inside else self.span.cut(table, self.key))
        return concatenate(tables).sort_by([(name, "ascending") for name in order or [self.key]])


def key_ranges(pieces: Iterable[Piece], rows: int, size: int) -> list[KeyRange]:
    """Cut all possible keys into ranges that hold about so many rows each, or so many bytes."""
    lows, held = [""], 0.0
    for piece in sorted(pieces, key=lambda piece: piece.first):
        if held > 0.999 and piece.first > lows[-1]:
            lows.append(piece.first)
            held = 0
        held += max(piece.rows / rows, piece.size / size)
    return [KeyRange(low, high) for low, high in zip(lows, [*lows[1:], None], strict=True)]


def write_sorted(root: Location, path: str, table: pa.Table, key: str, rows: int, size: int) -> list[Piece]:
    """Write a scratch table, in pieces of about so many rows, or so many bytes.

    The first is shorter by chance. Batches of shuffled keys would otherwise all be cut near the same few
    keys, and the range between two of those would hold a fixed share of the whole table.
    """
    table = table.sort_by(key)
    shares = np.maximum(row_bytes(table) / size, 1 / rows)
    start = zlib.crc32(str(table[key][0]).encode()) / 2**32 if shares.sum() > 1 else 0
    return write_pieces(root, path, (table[span] for span in spans(shares, start)), key, durable=False)
