"""The join of a product feed: both sides are sorted by its key, and each task merges one stretch."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import SourceError
from btc_dask.indexing.listing import Listing, spill_batch, together
from btc_dask.indexing.workspace import ORDER, Workspace
from btc_dask.runtime import execution
from btc_dask.runtime.results import summed
from btc_dask.sources import feed
from btc_dask.sources.settings import SourceOptions
from btc_dask.storage.columns import metadata_of
from btc_dask.storage.location import Location
from btc_dask.storage.pieces import Piece, concatenate, read_piece
from btc_dask.storage.shuffle import Partition

_SAMPLED_ROWS = 2**15


def join_feed(
    listing: Listing, location: Location, options: SourceOptions, last_keys: Sequence[str], space: Workspace
) -> Listing:
    sample = listing.pieces[:: max(listing.rows // _SAMPLED_ROWS, 1)]
    reading = partial(_read_feed, location, options, last_keys, sample, listing.schema, space)
    rows, keys = execution.run([execution.task(reading)], "Reading the feed")[0]
    listed = space.partitions(listing.pieces, listing.schema)
    keyed = summed(execution.run_each(_keyed, "Sorting", listed, key=keys[0], space=space))
    schema = pa.schema([*listing.schema, rows.schema.field(feed.KEY), (ORDER, pa.string())])
    items, whole = (
        space.partitions(keyed, schema, ORDER, rows.pieces),
        Partition(space.root, rows.pieces, rows.schema, feed.KEY),
    )
    # A range may start among one key's items, and needs that key's row too.
    theirs = (whole.within(replace(one.span, low=one.span.low.partition("\0")[0])) for one in items)
    joined = execution.run_each(_join, "Joining the feed", items, theirs, origin=location, space=space)
    schema = pa.schema([*listing.schema, *(field for field in rows.schema if field.name != feed.KEY)])
    found = {"feed_columns": metadata_of(rows.schema), "feed_keys": keys, "is_public": listing.is_public}
    return summed([replace(listing, pieces=[]), replace(rows, pieces=[]), *joined], schema=schema, **found)


def _read_feed(
    location: Location,
    options: SourceOptions,
    last_keys: Sequence[str],
    sample: Sequence[Piece],
    schema: pa.Schema,
    space: Workspace,
) -> tuple[Listing, list[str]]:
    on = options.on or "id"
    found = feed.read_feed(location, on, metadata_of(schema))
    rows = together([spill_batch(batch, space, feed.KEY) for batch in found])
    if not rows.rows:
        raise SourceError(f"the feed {location} has no rows; nothing was published")
    columns = feed.keys_for(on, schema.names)[1]
    items = concatenate(
        [schema.empty_table().select(columns), *(read_piece(space.root, one, columns) for one in sample)]
    )
    keys = (read_piece(space.root, piece, [feed.KEY])[feed.KEY] for piece in rows.pieces)
    return rows, feed.choose_key(items, keys, on, options.feed_key, last_keys, location)


def _keyed(partition: Partition, key: str, space: Workspace) -> list[Piece]:
    items = partition.read()
    keys = feed.item_keys(items, key)
    return space.spill_by(items.append_column(feed.KEY, keys), keys)


def _join(items: Partition, rows: Partition, origin: Location, space: Workspace) -> Listing:
    pieces, fed = [], 0
    for joined in feed.join(items.read().drop_columns(ORDER), rows.read(), origin):
        pieces += space.spill(joined, "id")
        fed += pc.sum(joined[feed.FED]).as_py()
    return Listing(pieces, fed=fed)
