"""The join of a product feed: both sides are sorted by its key, and each task merges one stretch."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import pyarrow as pa

from btc_dask import execution
from btc_dask.errors import SourceError
from btc_dask.indexing.listing import Listing, spill_batch
from btc_dask.indexing.workspace import Workspace
from btc_dask.monitor import Monitor
from btc_dask.sources import feed
from btc_dask.sources.entries import metadata_of
from btc_dask.storage import Location
from btc_dask.store.pieces import KeyRange, Piece, concatenate, read_piece, read_range

_SAMPLED_PIECES = 4


def join_feed(listing: Listing, location: Location, on: str, space: Workspace, monitor: Monitor) -> Listing:
    shared = {"schema": listing.schema, "space": space}
    sample = listing.pieces[:: -(-len(listing.pieces) // _SAMPLED_PIECES)]
    reading = execution.task(_read_feed, location=location, on=on, sample=sample, **shared)
    rows, key = execution.run([reading], "Reading the feed", monitor)[0]
    calls = ({"span": span, "pieces": span.select(listing.pieces)} for span in space.ranges(listing.pieces))
    keyed = list(
        chain.from_iterable(execution.run_each(_keyed, calls, "Sorting", monitor, key=key, **shared))
    )
    joins = (
        {"span": span, "items": span.select(keyed), "rows": span.select(rows.pieces)}
        for span in space.ranges([*keyed, *rows.pieces])
    )
    joined = execution.run_each(
        _join, joins, "Joining the feed", monitor, feed_schema=rows.schema, origin=location, **shared
    )
    return replace(
        listing,
        pieces=[piece for pieces, _ in joined for piece in pieces],
        fed=sum(fed for _, fed in joined),
        schema=pa.schema([*listing.schema, *map(rows.schema.field, metadata_of(rows.schema))]),
        evidence={**listing.evidence, **rows.evidence},
    )


def _read_feed(
    location: Location, on: str, sample: Sequence[Piece], schema: pa.Schema, space: Workspace
) -> tuple[Listing, str]:
    found = feed.read_feed(location, on, metadata_of(schema))
    rows = Listing.of([spill_batch(batch, space, feed.KEY) for batch in found])
    if not rows.rows:
        raise SourceError(f"the feed {location} has no rows; nothing was published")
    items = concatenate([schema.empty_table(), *(read_piece(space.root, piece) for piece in sample)])
    keys = (read_piece(space.root, piece, [feed.KEY])[feed.KEY] for piece in rows.pieces)
    return rows, feed.choose_key(items, keys, on, location)


def _keyed(span: KeyRange, pieces: list[Piece], key: str, schema: pa.Schema, space: Workspace) -> list[Piece]:
    items = read_range(space.root, pieces, span, "id", schema)
    return space.spill(items.append_column(feed.KEY, feed.item_keys(items, key)), feed.KEY)


def _join(
    span: KeyRange,
    items: list[Piece],
    rows: list[Piece],
    schema: pa.Schema,
    feed_schema: pa.Schema,
    origin: Location,
    space: Workspace,
) -> tuple[list[Piece], int]:
    left = read_range(space.root, items, span, feed.KEY, schema.append(feed_schema.field(feed.KEY)))
    joined, fed = feed.join(left, read_range(space.root, rows, span, feed.KEY, feed_schema), origin)
    return space.spill(joined, "id"), fed
