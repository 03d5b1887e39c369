"""Parquet shards that hold the images' bytes, as img2dataset and Hugging Face write them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from btc_dask.errors import ArchivedError, ImageError
from btc_dask.sources.entries import entries, unlisted
from btc_dask.sources.files import open_file
from btc_dask.sources.kinds import Kind
from btc_dask.sources.settings import SourceOptions
from btc_dask.sources.tables.batches import Required
from btc_dask.sources.tables.formats import holds_bytes, open_parquet, parquet_metadata
from btc_dask.storage.batching import BATCH_BYTES
from btc_dask.storage.columns import as_text, column_name
from btc_dask.storage.location import File, Location

BROKEN = (pa.ArrowException, OSError)
_USUAL_NAMES = ("image", "img", "jpg", "jpeg", "png", "webp")


def _open(location: Location, size: int) -> pq.ParquetFile:
    return open_parquet(open_file(location, size, 2**16))


def image_column(schema: pa.Schema, options: SourceOptions) -> str | None:
    """The column of image bytes, or None if this is a table of paths or of something else."""
    candidates = {column_name(field.name): field.name for field in schema if holds_bytes(field.type)}
    candidates.pop("id", None)
    if options.path_column:
        return candidates.get(column_name(options.path_column))
    usual = [candidates[name] for name in _USUAL_NAMES if name in candidates]
    if not usual and "path" in map(column_name, schema.names) and "bytes" not in candidates:
        return None
    return next(iter([*usual, *candidates.values()]), None)


def holds_images(location: Location, size: int, options: SourceOptions) -> bool:
    try:
        return image_column(_open(location, size).schema_arrow, options) is not None
    except (*BROKEN, ArchivedError):
        return False


def list_parquet(root: Location, file: File, options: SourceOptions) -> Iterator[pa.Table]:
    location = root / file.path
    shared = {"_file": file.path, "_kind": Kind.PARQUET, "_fingerprint": file.fingerprint}
    id_column, start = column_name(options.id_column or "id"), 0
    try:
        parquet = _open(location, file.size)
        if image_column(parquet.schema_arrow, options) is None:
            return
        typical = file.size // max(parquet.metadata.num_rows, 1)
        for table in parquet_metadata(parquet, location):
            rows, start = range(start, start + len(table)), start + len(table)
            metadata = dict(zip(table.column_names, table.columns, strict=True))
            ids, reasons = pa.array([f"{file.path}/{row}" for row in rows]), None
            if id_column in metadata and not options.ids_are_products:
                named = as_text(metadata.pop(id_column), id_column).combine_chunks()
                ids, reasons = pc.coalesce(named, ids), pc.if_else(named.is_null(), "the row has no id", None)
            elif options.id_column and id_column not in metadata:
                raise Required(id_column, "--id-column").missing(location, metadata)
            yield entries(
                {**shared, "id": ids, "_offset": rows, "_length": typical, "_reason": reasons}, metadata
            )
    except BROKEN as error:
        yield unlisted(file, Kind.PARQUET, f"the Parquet file is broken: {error}")
    except ArchivedError as error:
        yield unlisted(file, Kind.PARQUET, str(error), retry=True)


def read_rows(
    location: Location, size: int, rows: Sequence[int], options: SourceOptions
) -> Iterator[bytes | ImageError]:
    """The images of these ascending rows. Only their row groups are read, a few rows at a time."""
    parquet = _open(location, size)
    column = image_column(parquet.schema_arrow, options)
    counts = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
    ends = np.cumsum(counts)
    groups = np.searchsorted(ends, rows, side="right")
    for group in np.unique(groups).tolist():
        wanted = (np.asarray(rows)[groups == group] - (ends[group] - counts[group])).tolist()[::-1]
        start, stored = 0, parquet.metadata.row_group(group).total_byte_size
        at_once = min(max(BATCH_BYTES * counts[group] // max(stored, 1), 1), 32)
        try:
            for batch in parquet.iter_batches(at_once, [group], [column], use_threads=False):
                while wanted and wanted[-1] < start + len(batch):
                    cell = batch.column(0)[wanted.pop() - start].as_py()
                    yield (cell["bytes"] if isinstance(cell, dict) else cell) or ImageError(
                        "the row has no image"
                    )
                if not wanted:
                    break
                start += len(batch)
        except BROKEN as error:
            yield from (ImageError(f"the Parquet file is broken: {error}") for _ in wanted)
