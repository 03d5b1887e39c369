"""The steps that need all of a product's rows in one task, or all that name one photo."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.indexing.spilling import Listing, spill_batch, together
from btc_dask.indexing.workspace import Workspace
from btc_dask.runtime import execution
from btc_dask.runtime.results import summed
from btc_dask.sources.exports import rows as export
from btc_dask.sources.exports.products import Products, by_preference, run_starts
from btc_dask.sources.settings import SourceOptions
from btc_dask.sources.tables.batches import Batch
from btc_dask.storage.columns import as_text, with_columns
from btc_dask.storage.pieces import Piece
from btc_dask.storage.shuffle import Partition

_ALIASES = pa.schema({export.PRODUCT: pa.string(), export.KEY: pa.string()})


def with_aliases_resolved(rows: Listing, space: Workspace) -> Listing:
    """A variant that does not name its product by its key is sorted again, under that key."""
    if not rows.aliases:
        return rows
    parts = space.partitions(rows.pieces, rows.schema, export.PRODUCT, rows.aliases)
    every = Partition(space.root, rows.aliases, _ALIASES, export.PRODUCT)
    aliases = (every.within(one.span) for one in parts)
    found = execution.run_each(_adopted, "Finding variants", parts, aliases, space=space)
    return replace(rows, pieces=summed(found), aliases=[])


def _adopted(rows: Partition, aliases: Partition, space: Workspace) -> list[Piece]:
    return space.spill(export.adopted(rows.read(), aliases.read()), export.PRODUCT)


def merge_products(
    rows: Listing, make: Callable[[Products], pa.Table], key: str, options: SourceOptions, space: Workspace
) -> Listing:
    """The rows that are made of each product, sorted by their `key`, in place of the export's own."""
    parts = space.partitions(rows.pieces, rows.schema, export.PRODUCT)
    constants = {"make": make, "key": key, "commas": rows.decimal_commas, "options": options, "space": space}
    made = together(execution.run_each(_merged, "Merging products", parts, **constants))
    kept = replace(rows, pieces=[], grouped_by=export.PRODUCT_COLUMN)
    return summed([kept, made], schema=made.schema, is_public=rows.is_public)


def _merged(
    part: Partition,
    make: Callable[[Products], pa.Table],
    key: str,
    commas: bool,
    options: SourceOptions,
    space: Workspace,
) -> Listing:
    rows = part.read()
    table = make(Products.of(rows))
    own = table[export.PRODUCT if export.PRODUCT in table.column_names else export.PRODUCT_COLUMN]
    listed, made = (pc.count_distinct(one).as_py() for one in (rows[export.PRODUCT], own))
    spilled = spill_batch(Batch(table, commas), key, options, space, is_redacted=True)
    return replace(spilled, products=made, without_photo=listed - made)


def name_shared_photos(listing: Listing, product: str, space: Workspace) -> Listing:
    """Where ids are paths, a photo that several products use is `path#product` for each.

    That moves it among the ids, perhaps to another task's range, so it is a step of its own.
    """
    parts = space.partitions(listing.pieces, listing.schema)
    found = execution.run_each(_name_shared, "Naming shared photos", parts, product=product, space=space)
    return replace(listing, pieces=summed(found))


def _name_shared(partition: Partition, product: str, space: Workspace) -> list[Piece]:
    entries = partition.read()
    owners = as_text(entries[product], product).fill_null("")
    order = by_preference(entries, {"id": entries["id"], "_owner": owners}, {})
    # A product's sizes that share a photo are one item.
    is_path = np.asarray(pc.equal(entries["id"], entries["_file"]).take(order))
    order = order[run_starts(entries["id"].take(order), owners.take(order)) | ~is_path]
    entries, owners = entries.take(order), owners.take(order)
    ids = entries["id"]
    is_shared = pc.and_(pc.is_in(ids, ids.filter(~run_starts(ids))), pc.equal(ids, entries["_file"]))
    longer = pc.binary_join_element_wise(ids, owners, "#")
    return space.spill(with_columns(entries, {"id": pc.if_else(is_shared, longer, ids)}), "id")
