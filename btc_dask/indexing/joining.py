"""The join of a product feed: both sides are sorted by its key, and each task merges one stretch."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from btc_dask import execution
from btc_dask.errors import SourceError
from btc_dask.indexing.listing import Listing, spill_batch
from btc_dask.indexing.workspace import ORDER, Workspace
from btc_dask.monitor import Monitor
from btc_dask.sources import feed
from btc_dask.sources.entries import metadata_of
from btc_dask.sources.settings import SourceOptions
from btc_dask.storage import Location
from btc_dask.store.pieces import KeyRange, Piece, concatenate, read_piece, read_range

_SAMPLED_ROWS = 2**15


def join_feed(
    listing: Listing,
    location: Location,
    options: SourceOptions,
    last_keys: Sequence[str],
    space: Workspace,
    monitor: Monitor,
) -> Listing:
    shared = {"schema": listing.schema, "space": space}
    sample = listing.pieces[:: max(listing.rows // _SAMPLED_ROWS, 1)]
    reading = execution.task(
        _read_feed, location=location, options=options, last_keys=last_keys, sample=sample, **shared
    )
    rows, keys = execution.run([reading], "Reading the feed", monitor)[0]
    calls = ({"span": span, "pieces": span.select(listing.pieces)} for span in space.ranges(listing.pieces))
    keyed = list(
        chain.from_iterable(execution.run_each(_keyed, calls, "Sorting", monitor, key=keys[0], **shared))
    )
    joins = (
        {"span": span, "items": span.select(keyed), "rows": _of_keys(span).select(rows.pieces)}
        for span in space.ranges([*keyed, *rows.pieces])
    )
    joined = execution.run_each(
        _join, joins, "Joining the feed", monitor, feed_schema=rows.schema, origin=location, **shared
    )
    return replace(
        listing,
        pieces=[piece for pieces, _ in joined for piece in pieces],
        fed=sum(fed for _, fed in joined),
        feed_columns=metadata_of(rows.schema),
        feed_keys=keys,
        has_optional_fields=listing.has_optional_fields or rows.has_optional_fields,
        damaged=listing.damaged or rows.damaged,
        schema=pa.schema([*listing.schema, *(field for field in rows.schema if field.name != feed.KEY)]),
        evidence={**listing.evidence, **rows.evidence},
    )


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
    rows = Listing.of([spill_batch(batch, space, feed.KEY) for batch in found])
    if not rows.rows:
        raise SourceError(f"the feed {location} has no rows; nothing was published")
    columns = feed.keys_for(on, schema.names)[1]
    items = concatenate(
        [schema.empty_table().select(columns), *(read_piece(space.root, one, columns) for one in sample)]
    )
    keys = (read_piece(space.root, piece, [feed.KEY])[feed.KEY] for piece in rows.pieces)
    return rows, feed.choose_key(items, keys, on, options.feed_key, last_keys, location)


def _keyed(span: KeyRange, pieces: list[Piece], key: str, schema: pa.Schema, space: Workspace) -> list[Piece]:
    items = read_range(space.root, pieces, span, "id", schema)
    keys = feed.item_keys(items, key)
    return space.spill_by(items.append_column(feed.KEY, keys), keys)


def _of_keys(span: KeyRange) -> KeyRange:
    """A range may start among one key's items, and needs that key's row too."""
    return replace(span, low=span.low.partition("\0")[0])


def _join(
    span: KeyRange,
    items: list[Piece],
    rows: list[Piece],
    schema: pa.Schema,
    feed_schema: pa.Schema,
    origin: Location,
    space: Workspace,
) -> tuple[list[Piece], int]:
    schema = pa.schema([*schema, feed_schema.field(feed.KEY), (ORDER, pa.string())])
    left = read_range(space.root, items, span, ORDER, schema).drop_columns(ORDER)
    pieces, fed = [], 0
    for joined in feed.join(
        left, read_range(space.root, rows, _of_keys(span), feed.KEY, feed_schema), origin
    ):
        pieces += space.spill(joined, "id")
        fed += pc.sum(joined[feed.FED]).as_py()
    return pieces, fed
