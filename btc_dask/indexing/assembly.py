"""Writing a snapshot. Each task owns one Zarr chunk and the matching file of the item table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from btc_dask import execution
from btc_dask.indexing.previous import FAILURE
from btc_dask.indexing.settling import Settled
from btc_dask.indexing.workspace import Workspace
from btc_dask.monitor import Monitor
from btc_dask.store.arrays import Matrix, read_chunk, read_rows, write_chunk
from btc_dask.store.pieces import KeyRange, Piece, concatenate, numbered, read_piece, read_range
from btc_dask.store.record import Table
from btc_dask.store.snapshot import write_part


def assemble(
    settled: Settled, old: Matrix | None, bins: int, space: Workspace, monitor: Monitor
) -> tuple[Matrix, Table]:
    """The features and the items. If only metadata changed, the features are the `old` ones."""
    total = sum(piece.rows for piece in settled.rows)
    chunk_rows = _chunk_rows(settled.rows, space)
    chunks = -(-total // chunk_rows)  # All of one size, so that the tasks on them end together.
    matrix = Matrix(f"{space.snapshot}/features.zarr", total, bins, -(-total // chunks))
    if old and settled.same_features and (old.chunk_rows <= 2 * chunk_rows or chunk_rows == space.chunk_rows):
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


def _chunk_rows(pieces: Sequence[Piece], space: Workspace) -> int:
    """Zarr's chunks all have one number of rows, so the stretch with the largest items decides it."""
    starts, sizes = (np.cumsum([0, *(getattr(one, name) for one in pieces)]) for name in ("rows", "size"))
    reach = np.interp(sizes + space.chunk_bytes, sizes, starts) - starts
    return int(np.clip(reach[sizes + space.chunk_bytes < sizes[-1]].min(initial=space.chunk_rows), 1, None))


def failures_table(settled: Settled, space: Workspace, monitor: Monitor) -> Table:
    """Even with no failures there is one file, so that any Parquet reader can open the folder."""
    folder, spans = f"{space.snapshot}/failures.parquet", space.ranges(settled.failures)
    calls = (
        {"number": at, "span": span, "pieces": span.select(settled.failures)} for at, span in enumerate(spans)
    )
    return Table(
        folder, tuple(execution.run_each(_write_failures, calls, "", monitor, folder=folder, space=space))
    )


def _write_failures(number: int, span: KeyRange, pieces: list[Piece], folder: str, space: Workspace) -> Piece:
    return write_part(space.root, folder, number, read_range(space.root, pieces, span, "id", FAILURE))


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
