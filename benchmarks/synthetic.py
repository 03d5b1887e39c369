"""An index with rows that no photos made, for sizes and cases that photos cannot give quickly."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

import btc_dask
from btc_dask.storage import Location
from btc_dask.store import versions
from btc_dask.store.arrays import Matrix, write_chunk
from btc_dask.store.record import Table, new_run
from btc_dask.store.snapshot import write_part


def publish_rows(
    path: Path | str,
    chunks: Iterable[tuple[np.ndarray, pa.Table]],
    rows: int,
    chunk_rows: int,
    **source_options: str,
) -> btc_dask.Index:
    """A new version of the index at `path`, from its chunks' bytes and items, sorted by id."""
    root, folder = Location.parse(path), f"snapshots/{new_run()}"
    record = versions.open_record(root)
    matrix = Matrix(f"{folder}/features.zarr", rows, record.snapshot.recipe.bins, chunk_rows)
    checksums, pieces = [], []
    for number, (codes, items) in enumerate(chunks):
        checksums.append(write_chunk(root, matrix, number, codes))
        pieces.append(write_part(root, f"{folder}/items.parquet", number, items))
    snapshot = replace(
        record.snapshot,
        features=replace(matrix, checksums=tuple(checksums)),
        items=Table(f"{folder}/items.parquet", tuple(pieces)),
        columns={field.name: str(field.type) for field in items.schema if field.name != "id"},
        source_options=source_options,
    )
    versions.publish_after(root, record, "index", snapshot=snapshot)
    return btc_dask.open_index(path)
