"""Writing a snapshot. Each task owns one Zarr chunk and the matching file of the item table."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from btc_dask import execution
from btc_dask.indexing.previous import FAILURE
from btc_dask.indexing.settling import Settled
from btc_dask.indexing.workspace import Workspace
from btc_dask.monitor import Monitor
from btc_dask.store.arrays import Matrix, read_chunk, read_rows, write_chunk
from btc_dask.store.pieces import Piece, concatenate, numbered, read_piece
from btc_dask.store.record import Table
from btc_dask.store.snapshot import write_part


def assemble(
    settled: Settled, old: Matrix | None, bins: int, space: Workspace, monitor: Monitor
) -> tuple[Matrix, Table]:
    """The features and the items. If only metadata changed, the features are the `old` ones."""
    total = sum(piece.rows for piece in settled.rows)
    chunks = -(-total // space.chunk_rows)  # All of one size, so that the tasks on them end together.
    matrix = Matrix(f"{space.snapshot}/features.zarr", total, bins, -(-total // chunks))
    if old and settled.same_features:
        matrix = old
    starts = numbered(settled.rows)
    firsts, folder = np.array(list(starts.values())), f"{space.snapshot}/items.parquet"

    def call(chunk: int) -> dict[str, object]:
        span = matrix.span(chunk)
        first, stop = firsts.searchsorted(span.start, "right") - 1, firsts.searchsorted(span.stop)
        return {"chunk": chunk, "pieces": settled.rows[first:stop], "skip": span.start - int(firsts[first])}

    constants = {"matrix": matrix, "old": old, "folder": folder, "space": space}
    written = execution.run_each(
        _write_chunk, map(call, range(matrix.chunks)), "Writing", monitor, **constants
    )
    checksums, pieces = zip(*written, strict=True)
    return replace(matrix, checksums=checksums), Table(folder, pieces)


def failures_table(settled: Settled, space: Workspace) -> Table:
    """Even with no failures there is one file, so that any Parquet reader can open the folder."""
    folder = f"{space.snapshot}/failures.parquet"
    return Table(
        folder, tuple(settled.failures or [write_part(space.root, folder, 0, FAILURE.empty_table())])
    )


def _write_chunk(
    chunk: int,
    pieces: list[Piece],
    skip: int,
    matrix: Matrix,
    old: Matrix | None,
    folder: str,
    space: Workspace,
) -> tuple[int, Piece]:
    root = space.root
    rows = concatenate(read_piece(root, piece) for piece in pieces).slice(skip, len(matrix.span(chunk)))
    items = write_part(root, folder, chunk, rows.drop_columns(["_row", "_features"]))
    if matrix == old:
        checksum = matrix.checksums[chunk]
    else:
        checksum = write_chunk(root, matrix, chunk, _features(rows, matrix.columns, old, space))
    # Nothing is published that has not been read back.
    read_chunk(root, replace(matrix, checksums=(checksum,) * matrix.chunks), chunk)
    read_piece(root, items, ["id"])
    return checksum, items


def _features(rows: pa.Table, bins: int, old: Matrix | None, space: Workspace) -> np.ndarray:
    features = np.empty((len(rows), bins), np.uint8)
    is_new = rows["_features"].is_valid().to_numpy()
    features[is_new] = np.frombuffer(b"".join(rows["_features"].drop_null().to_pylist()), np.uint8).reshape(
        -1, bins
    )
    if not is_new.all():
        assert old is not None, "a row has neither features nor a version to copy them from"
        features[~is_new] = read_rows(space.root, old, rows["_row"].drop_null().to_numpy())
    return features
