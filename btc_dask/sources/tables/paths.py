"""A table of paths as entries, or an export as the rows that its products' entries will be made from."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import OptionError, SourceError
from btc_dask.sources.entries import entries
from btc_dask.sources.exports.platforms import Layout, recognised
from btc_dask.sources.exports.rows import PRODUCT, marked, product_rows
from btc_dask.sources.kinds import Kind
from btc_dask.sources.settings import SourceOptions
from btc_dask.sources.source import Source
from btc_dask.sources.tables.batches import OPEN_IN_TABLE, Batch, Required, named_by, with_open_end
from btc_dask.sources.tables.columnar import PARTITION
from btc_dask.sources.tables.formats import read_table
from btc_dask.sources.tables.locating import check_paths
from btc_dask.sources.tables.photos import ROW, digest, mentions, places, tidied
from btc_dask.storage.columns import as_text, column_name, metadata_name, with_columns
from btc_dask.storage.location import File, Location
from btc_dask.storage.redaction import redact_image_url


def list_rows(source: Source, file: File) -> Iterator[Batch]:
    """For one file of a table. Relative paths are given from the source's root."""
    options = source.options
    origin = source.location if source.location.is_web else source.folder / file.path
    columns = list(map(column_name, options.path_column)) or ["path"]
    required = Required(columns, "name one with --path-column", options.takes_exports, are_photos=True)
    folder, start = "" if options.image_root else posixpath.dirname(file.path), 0
    for batch in read_table(origin, file, required, options.encoding):
        table, layout = batch.table, _layout(batch, columns, options, origin)
        found = mentions(table, layout.photos if layout else columns)
        written = found["_file"].to_pylist()
        folder = folder if start else _checked_folder(folder, written, origin, source)
        rows, paths = found[ROW].to_numpy(), tidied(written, folder, source)
        stamps = [None] * len(paths)
        if options.fingerprint_column:
            cells = _text(table, "--fingerprint-column", options.fingerprint_column, origin)
            stamps = cells.take(rows).to_pylist()
        found, start = with_columns(found, places(paths, stamps, source)), start + len(paths)
        names = {name: metadata_name(name) for name in table.column_names}
        if layout:
            table = product_rows(
                table.drop_columns([one for one in layout.photos if one in names]), layout, found
            )
            yield marked(batch, table, layout, OPEN_IN_TABLE, origin)
            continue
        listed = _entries(table.drop_columns([one for one in columns if one in names]), found, origin, source)
        if len(rows) and rows[-1] == len(table) - 1:
            listed = with_open_end(listed, OPEN_IN_TABLE, batch, names, origin)
        elif batch.open_cells:
            batch = replace(batch, cut_off=str(origin))
        yield replace(batch, table=listed, without_photo=len(table) - len(np.unique(rows)))


def _checked_folder(folder: str, written: list[str], origin: Location, source: Source) -> str:
    """Where the paths start: beside the file, or else above the folders that partition its table."""
    try:
        check_paths(origin, source, tidied(written[:: len(written) // 1000 + 1], folder, source))
    except SourceError:
        if (above := PARTITION.sub("", f"{folder}/").rstrip("/")) == folder:
            raise
        return _checked_folder(above, written, origin, source)
    return folder


def _layout(batch: Batch, columns: list[str], options: SourceOptions, origin: Location) -> Layout | None:
    """None for a plain table, whose every row stands by itself."""
    header = batch.table.column_names
    named = {"parent": options.parent_column, "head": options.head_column, "view": options.view_column}
    parts: dict[str, Any] = {part: column_name(name) for part, name in named.items() if name}
    if not batch.has_optional_fields:
        for part, name in [*parts.items(), *(("path", one) for one in columns if options.path_column)]:
            _cells(batch.table, f"--{part}-column", name, origin)
    if options.takes_exports and "path" not in header and (platform := recognised(header)):
        if options.id_column:
            raise OptionError(
                f"{origin} is a {platform.name} export, whose photos are named by their paths; "
                "pass --id-column '', or read it as a plain table by naming a --path-column"
            )
        return replace(platform, **parts)
    if not parts:
        return None
    key = column_name(options.product_column or options.id_column or "id")
    _cells(batch.table, "--product-column", key, origin)
    return Layout("", tuple(columns), (key,), **parts)


def _cells(table: pa.Table, flag: str, name: str, origin: Location) -> pa.ChunkedArray:
    if (name := column_name(name)) not in table.column_names:
        raise named_by(flag, name).missing(origin, table.column_names)
    return table[name]


def _text(table: pa.Table, flag: str, name: str, origin: Location) -> pa.ChunkedArray:
    return as_text(_cells(table, flag, name, origin), name)


def _entries(table: pa.Table, found: pa.Table, origin: Location, source: Source) -> pa.Table:
    """A row's further photos are `id#2` and so on, and have the row as their `PRODUCT`."""
    options, rows, files = source.options, found[ROW].to_numpy(), found["_file"].combine_chunks()
    id_column, numbers = (
        column_name(options.id_column or "id"),
        np.arange(len(rows)) - rows.searchsorted(rows),
    )
    has_several, ids, reasons = bool(numbers.any()), files, found["_reason"]
    table = table.take(rows) if has_several or len(rows) < len(table) else table
    if not options.ids_are_products and (options.id_column or id_column in table.column_names):
        written = _text(table, "--id-column", id_column, origin).combine_chunks()
        if source.root.is_web:
            written = pa.array([one and redact_image_url(one) for one in written.to_pylist()], pa.string())
        further = pc.binary_join_element_wise(written, pa.array(numbers + 1).cast(pa.string()), "#")
        unnamed = pc.binary_join_element_wise(files, "(no id)", " ")
        ids, firsts = pc.coalesce(pc.if_else(numbers > 0, further, written), unnamed), written
        reasons = pc.if_else(written.is_null(), "its row has no id", reasons)
        table = table.drop_columns(id_column)
    elif has_several:  # Rows may share any one photo, so it takes them all to tell a row.
        each = (
            list(some)
            for some in np.split(files.to_numpy(zero_copy_only=False), np.flatnonzero(numbers == 0)[1:])
        )
        firsts = pa.array(
            [own[0] + f"+{digest(' '.join(own))[:8]}" * bool(own[1:]) for own in each for _ in own]
        )
    fields = dict(zip(found.column_names, found.columns, strict=True))
    listed = entries(
        fields | {"id": ids, "_kind": Kind.FILE, "_reason": reasons},
        dict(zip(table.column_names, table.columns, strict=True)),
    )
    return listed.append_column(PRODUCT, firsts) if has_several else listed
