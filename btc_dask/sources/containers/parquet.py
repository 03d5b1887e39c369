"""Parquet shards that hold the images' bytes, as img2dataset and Hugging Face write them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from btc_dask.errors import ArchivedError, ImageError
from btc_dask.sources.entries import entries, unlisted
from btc_dask.sources.files import open_file
from btc_dask.sources.kinds import Kind
from btc_dask.sources.settings import SourceOptions
from btc_dask.sources.tables.batches import named_by
from btc_dask.sources.tables.columnar import holds_bytes, open_parquet, parquet_metadata, with_partitions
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
        return candidates.get(column_name(options.path_column[0]))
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
        if (column := image_column(parquet.schema_arrow, options)) is None:
            return
        has_image = _has_image(parquet, column)
        typical = file.size // max(parquet.metadata.num_rows, 1)
        for table in parquet_metadata(parquet, location):
            rows, start = range(start, start + len(table)), start + len(table)
            table = with_partitions(table, file.path)
            metadata = dict(zip(table.column_names, table.columns, strict=True))
            ids, reasons = pa.array([f"{file.path}/{row}" for row in rows]), None
            if id_column in metadata and not options.ids_are_products:
                named = as_text(metadata.pop(id_column), id_column).combine_chunks()
                ids, reasons = pc.coalesce(named, ids), pc.if_else(named.is_null(), "the row has no id", None)
            elif options.id_column and id_column not in metadata:
                raise named_by("--id-column", id_column).missing(location, metadata)
            fields = {"id": ids, "_offset": rows, "_length": typical, "_reason": reasons}
            yield entries(shared | fields, metadata).filter(has_image[rows.start : rows.stop])
    except BROKEN as error:
        yield unlisted(file, Kind.PARQUET, f"the Parquet file is broken: {error}")
    except ArchivedError as error:
        yield unlisted(file, Kind.PARQUET, str(error), retry=True)


def _has_image(parquet: pq.ParquetFile, column: str) -> NDArray[np.bool_]:
    """img2dataset keeps a row for each failed download. The images are read only if nothing else tells."""
    flags = [np.zeros(0, bool)]
    for number in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(number)
        leaves = (group.column(at) for at in range(group.num_columns))
        known = next(
            (one.statistics for one in leaves if one.path_in_schema in (column, f"{column}.bytes")), None
        )
        empty, found = known.null_count if known else None, np.ones(group.num_rows, bool)
        if empty and "status" in parquet.schema_arrow.names:
            status = parquet.read_row_group(number, ["status"], use_threads=False)["status"]
            found = np.array([one == "success" for one in status.to_pylist()], bool)
        if empty != (~found).sum():
            batches = parquet.iter_batches(_at_once(group), [number], [column], use_threads=False)
            found = np.concatenate([found[:0], *(np.asarray(one.column(0).is_valid()) for one in batches)])
        flags.append(found)
    return np.concatenate(flags)


def _at_once(group: pq.RowGroupMetaData) -> int:
    return min(max(BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1), 1), 32)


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
        start, at_once = 0, _at_once(parquet.metadata.row_group(group))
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
