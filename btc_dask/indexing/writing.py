"""Writing a snapshot. Each task owns one Zarr chunk and the matching file of the item table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from btc_dask.indexing.actions import Action, is_any
from btc_dask.indexing.merging import Merged
from btc_dask.indexing.previous import FAILURE
from btc_dask.indexing.workspace import Workspace
from btc_dask.runtime import execution
from btc_dask.storage.location import Location
from btc_dask.storage.pieces import Piece, concatenate, numbered, read_piece
from btc_dask.storage.shuffle import Partition
from btc_dask.store.artifacts import Matrix, Table


def write_rows(merged: Merged, old: Matrix | None, bins: int, space: Workspace) -> tuple[Matrix, Table]:
    """The features and the items. If only metadata changed, the features are the `old` ones."""
    total = sum(piece.rows for piece in merged.rows)
    size = _chunk_rows(merged.rows, space)
    chunks = -(-total // size)  # All of one size, so that the tasks on them end together.
    matrix = Matrix(space.array("features"), total, bins, -(-total // chunks))
    if old and not merged.has_other_features and (old.chunk_rows <= 2 * size or size == space.chunk_rows):
        matrix = old
    firsts, table = np.array(list(numbered(merged.rows).values())), Table(space.table("items"))

    def rows_of(chunk: int) -> tuple[list[Piece], int]:
        span = matrix.span(chunk)
        first, stop = firsts.searchsorted(span.start, "right") - 1, firsts.searchsorted(span.stop)
        return merged.rows[first:stop], span.start - int(firsts[first])

    write, numbers = partial(_write_chunk, matrix, table, old, space.root), range(matrix.chunks)
    written = execution.run_each(write, "Writing", numbers, map(rows_of, numbers))
    checksums, pieces = zip(*written, strict=True)
    return replace(matrix, checksums=checksums), replace(table, pieces=pieces)


def _chunk_rows(pieces: Sequence[Piece], space: Workspace) -> int:
    """Zarr's chunks all have one number of rows, so the stretch with the largest items decides it."""
    starts, sizes = (np.cumsum([0, *(getattr(one, name) for one in pieces)]) for name in ("rows", "size"))
    reach = np.interp(sizes + space.chunk_bytes, sizes, starts) - starts
    return int(np.clip(reach[sizes + space.chunk_bytes < sizes[-1]].min(initial=space.chunk_rows), 1, None))


def write_failures(merged: Merged, space: Workspace) -> Table:
    """Even with no failures there is one file, so that any Parquet reader can open the folder."""
    table, parts = Table(space.table("failures")), space.partitions(merged.failures, FAILURE)
    pieces = execution.run_each(_write_failures, "", range(len(parts)), parts, table=table)
    return replace(table, pieces=tuple(pieces))


def _write_failures(number: int, failures: Partition, table: Table) -> Piece:
    return table.write_part(failures.root, number, failures.read())


def _write_chunk(
    matrix: Matrix, table: Table, old: Matrix | None, root: Location, chunk: int, at: tuple[list[Piece], int]
) -> tuple[int, Piece]:
    """`at` has the pieces that hold the chunk's rows, and where in those it starts."""
    rows = concatenate(read_piece(root, piece) for piece in at[0]).slice(at[1], len(matrix.span(chunk)))
    items = table.write_part(root, chunk, rows.drop_columns(["_action", "_row", "_features"]))
    if matrix == old:
        checksum = matrix.checksums[chunk]
    else:
        checksum = matrix.write_chunk(root, chunk, _features(rows, matrix.columns, old, root))
    # Nothing is published that has not been read back.
    replace(matrix, checksums=(checksum,) * matrix.chunks).read_chunk(root, chunk)
    read_piece(root, items, ["id"])
    return checksum, items


def _features(rows: pa.Table, bins: int, old: Matrix | None, root: Location) -> np.ndarray:
    features, is_new = np.empty((len(rows), bins), np.uint8), is_any(rows["_action"], Action.WRITE).to_numpy()
    written = b"".join(rows["_features"].filter(is_new).to_pylist())
    features[is_new] = np.frombuffer(written, np.uint8).reshape(-1, bins)
    if not is_new.all():
        assert old is not None, "a row has neither features nor a version to copy them from"
        features[~is_new] = old.read_rows(root, rows["_row"].filter(~is_new).to_numpy())
    return features
