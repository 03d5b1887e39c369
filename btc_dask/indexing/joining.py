"""The join of a product feed: both sides are sorted by its key, and each task merges one stretch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from btc_dask.errors import SourceError
from btc_dask.indexing.products import merge_products, with_aliases_resolved
from btc_dask.indexing.spilling import Listing, spill_batch, together
from btc_dask.indexing.workspace import ORDER, Workspace
from btc_dask.runtime import execution
from btc_dask.runtime.results import summed
from btc_dask.sources import feed
from btc_dask.sources.exports.keys import MEANING, candidates
from btc_dask.sources.exports.rows import PHOTOS, PRODUCT
from btc_dask.sources.settings import SourceOptions
from btc_dask.storage.columns import column_name, metadata_name, metadata_of
from btc_dask.storage.location import Location
from btc_dask.storage.pieces import Piece, concatenate, read_piece
from btc_dask.storage.shuffle import Partition

_SAMPLED_ROWS = 2**15


def join_feed(
    listing: Listing, location: Location, options: SourceOptions, last_keys: Sequence[str], space: Workspace
) -> Listing:
    taken = metadata_of(listing.schema)
    reading = partial(_read_feed, location, options, taken, space)
    rows = execution.run([execution.task(reading)], "Reading the feed")[0]
    on, named, chosen = column_name(options.on or "id"), options.feed_key, []
    pieces = listing.pieces[:: max(listing.rows // _SAMPLED_ROWS, 1)]
    columns = feed.keys_for(on, listing.schema.names)[1]
    sample = partial(_read_columns, pieces, listing.schema.empty_table().select(columns), space)
    if rows.is_export:
        rows = with_aliases_resolved(rows, space)
        ons = [on] if options.on else candidates(rows.schema.names)
        choosing = partial(_choose_column, sample, rows, ons, named, last_keys, space)
        on, named = execution.run([execution.task(choosing)])[0]
        make, chosen = partial(feed.export_rows, on=on, taken=taken), [f"on {on}"]
        rows = replace(merge_products(rows, make, feed.KEY, options, space), without_photo=0, products=0)
    if not rows.rows:
        raise SourceError(f"the feed {location} has no rows; nothing was published")
    matching = partial(_choose_key, sample, rows.pieces, on, named, last_keys, location, space)
    keys = execution.run([execution.task(matching)])[0]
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
    added = (field for field in rows.schema if field.name not in (feed.KEY, MEANING, PRODUCT))
    return summed(
        [replace(listing, pieces=[]), replace(rows, pieces=[]), *joined],
        schema=pa.schema([*listing.schema, *added]),
        feed_columns=metadata_of(rows.schema),
        feed_keys=[*keys, *chosen],
        is_public=listing.is_public,
        grouped_by=listing.grouped_by or feed.fed_name(rows.grouped_by, taken),
        platform=listing.platform or rows.platform,
    )


def _read_feed(location: Location, options: SourceOptions, taken: Sequence[str], space: Workspace) -> Listing:
    return together(
        [spill_batch(one, feed.KEY, options, space) for one in feed.read_feed(location, options, taken)]
    )


def _read_columns(pieces: Sequence[Piece], empty: pa.Table, space: Workspace) -> pa.Table:
    return concatenate([empty, *(read_piece(space.root, one, empty.column_names) for one in pieces)])


def _choose_column(
    sample: Callable[[], pa.Table],
    rows: Listing,
    ons: Sequence[str],
    named: str | None,
    last_keys: Sequence[str],
    space: Workspace,
) -> tuple[str, str | None]:
    columns = [PRODUCT, PHOTOS, *(name for one in ons if (name := metadata_name(one)) in rows.schema.names)]
    tables = (read_piece(space.root, piece, columns) for piece in rows.pieces)
    return feed.choose_column(sample(), tables, ons, named, last_keys)


def _choose_key(
    sample: Callable[[], pa.Table],
    pieces: Sequence[Piece],
    on: str,
    named: str | None,
    last_keys: Sequence[str],
    location: Location,
    space: Workspace,
) -> list[str]:
    keys = (read_piece(space.root, piece, [feed.KEY])[feed.KEY] for piece in pieces)
    return feed.choose_key(sample(), keys, on, named, last_keys, location)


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
