"""An index with rows that no photos made, for sizes and cases that photos cannot give quickly."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

import btc_dask
from btc_dask.storage.location import Location
from btc_dask.store import versions
from btc_dask.store.artifacts import Matrix, Table
from btc_dask.store.layout import RunFolders, new_run


def publish_rows(
    path: Path | str,
    chunks: Iterable[tuple[np.ndarray, pa.Table]],
    rows: int,
    chunk_rows: int,
    **source_options: str,
) -> btc_dask.Index:
    """A new version of the index at `path`, from its chunks' bytes and items, sorted by id."""
    root, folder = Location.parse(path), RunFolders(new_run(), None)
    record = versions.open_record(root)
    matrix = Matrix(folder.array("features"), rows, record.snapshot.recipe.bins, chunk_rows)
    checksums, pieces = [], []
    for number, (codes, items) in enumerate(chunks):
        checksums.append(matrix.write_chunk(root, number, codes))
        pieces.append(Table(folder.table("items")).write_part(root, number, items))
    snapshot = replace(
        record.snapshot,
        features=replace(matrix, checksums=tuple(checksums)),
        items=Table(folder.table("items"), tuple(pieces)),
        columns={field.name: str(field.type) for field in items.schema if field.name != "id"},
        source_options=source_options,
    )
    versions.publish_after(root, record, "index", snapshot=snapshot)
    return btc_dask.open_index(path)
