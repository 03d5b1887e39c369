"""Parquet files as tables, and the folders that Spark and Hive write them in."""

import re
from collections.abc import Iterator
from typing import IO
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from btc_dask.sources.entries import UNTYPED
from btc_dask.sources.tables.batches import Batch, Required, header_names
from btc_dask.storage.batching import gathered
from btc_dask.storage.columns import column_name

_PARQUET_ROWS = 256  # Read at once. A file's own sizes do not tell how large a repeated cell makes them.
PARTITION = re.compile(r"(?<![^/])([^/=]+)=([^/]*)/")
#: A task of Spark's leaves its output in `_temporary` until the job commits, and for ever if that fails.
BOOKKEEPING = re.compile(r"(?<![^/])_(temporary/|(SUCCESS|(common_)?metadata|(started|committed)_\d+)$)")


def with_partitions(table: pa.Table, path: str) -> pa.Table:
    """A folder such as `brand=Marram/` holds a column that its files lack."""
    for written, value in PARTITION.findall(path):
        if (name := column_name(unquote(written))) not in table.column_names:
            cell = None if value in ("", "__HIVE_DEFAULT_PARTITION__") else unquote(value)
            table = table.append_column(name, pa.repeat(pa.scalar(cell, UNTYPED), len(table)))
    return table


def parquet_batches(file: IO[bytes], origin: object, required: Required) -> Iterator[Batch]:
    parquet = open_parquet(file)
    if not required.fits(list(map(column_name, parquet.schema_arrow.names))):
        raise required.missing(origin, parquet.schema_arrow.names)
    yield from map(Batch, parquet_metadata(parquet, origin))


def open_parquet(file: IO[bytes]) -> pq.ParquetFile:
    """To be read a page at a time, and not a row group. In nanoseconds, Spark's year 9999 would wrap."""
    return pq.ParquetFile(file, buffer_size=2**22, pre_buffer=False, coerce_int96_timestamp_unit="us")


def holds_bytes(kind: pa.DataType) -> bool:
    """Plain bytes, or Hugging Face's struct of `bytes` and `path`."""
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def parquet_metadata(parquet: pq.ParquetFile, origin: object) -> Iterator[pa.Table]:
    """Every column but those of bytes, with the types that the file declares."""
    wanted = [
        field.name
        for field in parquet.schema_arrow
        if (column_name(field.name) == "id" or not holds_bytes(field.type))
        and not field.name.startswith("__index_level_")
    ]
    names = header_names(wanted, origin)
    tables = (
        pa.table(list(map(_plain, batch.columns)), names) if wanted else pa.table(batch)
        for batch in parquet.iter_batches(_PARQUET_ROWS, columns=wanted, use_threads=False)
    )
    for some in gathered(tables):
        if wanted:
            yield pa.concat_tables(some).combine_chunks()
        else:
            yield pa.table({"": pa.nulls(sum(map(len, some)))}).drop_columns("")


def _plain(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type == pa.uuid():
        return pa.array([one and str(one) for one in column.to_pylist()], pa.string())
    if column.type in (pa.large_string(), pa.string_view()):
        return column.cast(pa.string())
    if pa.types.is_floating(column.type):  # NaN equals nothing, and would look changed on every run.
        return pc.if_else(pc.is_nan(column), None, column)
    return column
