"""The first stage: a source's entries, listed by the workers and left in storage, sorted by id."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from toolz import partition_all

from btc_dask.errors import SourceError
from btc_dask.indexing.products import merge_products, with_aliases_resolved
from btc_dask.indexing.spilling import Listing, common_schema, redacted, spill_batch, together
from btc_dask.indexing.workspace import ORDER, Workspace
from btc_dask.runtime import execution
from btc_dask.sources.discovery import Container, Discovery, list_container
from btc_dask.sources.entries import ENTRY
from btc_dask.sources.exports.products import Products
from btc_dask.sources.exports.rows import PRODUCT, PRODUCT_COLUMN
from btc_dask.sources.settings import SourceOptions
from btc_dask.sources.source import Source
from btc_dask.sources.tables.batches import Batch
from btc_dask.sources.tables.locating import locate
from btc_dask.storage.batching import gathered
from btc_dask.storage.columns import first_repeat, metadata_of
from btc_dask.storage.location import Location
from btc_dask.storage.pieces import Piece, concatenate, read_piece
from btc_dask.storage.shuffle import Partition
from btc_dask.store.artifacts import Table

_MOST_LISTING_TASKS = 512
_SECONDS_PER_LISTED_BYTE = 2e-9


def list_source(
    source: Source, space: Workspace, known_members: Sequence[Piece], limit: int | None
) -> Listing:
    """`known_members` are the last version's listings of containers."""
    found = execution.run_each(_containers_in, "Reading the last listing", known_members, root=space.root)
    known = dict(zip(known_members, found, strict=True))
    paths = frozenset(chain.from_iterable(found))
    discovering = execution.task(_discover, source=source, known=paths, space=space, limit=limit)
    listing, discovery = execution.run([discovering], "Listing")[0]
    if listing.is_export:
        rows = with_aliases_resolved(listing, space)
        listing = merge_products(rows, Products.entries, "_file", source.options, space)
    if discovery.is_table:
        listing = _located(listing, source, space)
    elif discovery.containers:
        listing = together([listing, *_list_containers(discovery, known, space)])
        # Whether a container was listed now or earlier must not change the order of the columns.
        metadata = map(listing.schema.field, sorted(metadata_of(listing.schema)))
        listing = replace(listing, schema=pa.schema([*ENTRY, *metadata]))
    if not listing.rows:
        others = f" (only {listing.ignored:,} other files)" if listing.ignored else ""
        others = " (its rows name no photo)" if listing.without_photo else others
        raise SourceError(f"the source {source.location} has no images{others}; nothing was published")
    return listing


def _discover(
    source: Source, known: frozenset[str], space: Workspace, limit: int | None
) -> tuple[Listing, Discovery]:
    discovery = Discovery(source, known)
    found: Iterator[Batch] = discovery.batches()
    if limit:  # A trial opens only as many containers as it needs, here.
        members = (Batch(table) for one in discovery.containers for table in list_container(source, one))
        found = _first_rows(chain(found, members), limit)
    listing = together(
        [
            spill_batch(batch, "_file" if discovery.is_table else "id", source.options, space)
            for batch in found
        ]
    )
    left = replace(discovery, containers=[]) if limit else discovery
    return replace(listing, ignored=discovery.ignored), left


def _first_rows(found: Iterable[Batch], limit: int) -> Iterator[Batch]:
    for batch in found:
        yield replace(batch, table=batch.table.slice(0, limit))
        if (limit := limit - len(batch.table)) <= 0:
            return


def _located(listing: Listing, source: Source, space: Workspace) -> Listing:
    """Each task takes a stretch of the sorted paths, so a bucket lists in parallel."""
    parts = space.partitions(listing.pieces, listing.schema.append(pa.field(ORDER, pa.string())), ORDER)
    column = ""
    if PRODUCT in listing.schema.names and not source.options.product_column:  # Rows have several photos.
        column = "row_product" if PRODUCT_COLUMN in listing.schema.names else PRODUCT_COLUMN
        listing = replace(
            listing, schema=listing.schema.append(pa.field(column, pa.string())), grouped_by=column
        )
    found = together(
        execution.run_each(_locate, "Finding images", parts, column=column, source=source, space=space)
    )
    return replace(listing, pieces=found.pieces, has_shared_photos=found.has_shared_photos)


def _locate(partition: Partition, column: str, source: Source, space: Workspace) -> Listing:
    entries = partition.read().drop_columns(ORDER)
    if column:
        entries = entries.append_column(column, pc.coalesce(entries[PRODUCT], entries["id"]))
    is_shared = first_repeat(entries["id"].filter(pc.equal(entries["id"], entries["_file"]))) is not None
    return Listing(space.spill(locate(entries, source), "id"), has_shared_photos=is_shared)


def _containers_in(piece: Piece, root: Location) -> dict[str, str]:
    """The fingerprint of each container that a piece lists members of."""
    pairs = (
        read_piece(root, piece, ["_file", "_fingerprint"]).group_by(["_file", "_fingerprint"]).aggregate([])
    )
    return dict(zip(pairs["_file"].to_pylist(), pairs["_fingerprint"].to_pylist(), strict=True))


def _list_containers(
    discovery: Discovery, known: dict[Piece, dict[str, str]], space: Workspace
) -> list[Listing]:
    """Unchanged containers are not opened: their entries are copied from the last listing."""
    present = {one.file.path: one.file.fingerprint for one in discovery.containers}
    unchanged = {
        piece: [
            path for path, fingerprint in listed.items() if fingerprint and present.get(path) == fingerprint
        ]
        for piece, listed in known.items()
    }
    copied = set(chain.from_iterable(unchanged.values()))
    fresh = [one for one in discovery.containers if one.file.path not in copied]
    execution.expect(sum(one.file.size for one in fresh) * _SECONDS_PER_LISTED_BYTE)
    tasks = min(8 * execution.thread_count(), _MOST_LISTING_TASKS)
    work = [
        *(partial(_copied, space.root, piece, paths) for piece, paths in unchanged.items() if paths),
        *(
            partial(_opened, discovery.source, group)
            for group in partition_all(len(fresh) // tasks + 1, fresh)
        ),
    ]
    step = partial(_list_members, options=discovery.source.options, space=space)
    return execution.run_each(step, "Listing archives", work, range(len(work)))


def _copied(root: Location, piece: Piece, paths: list[str]) -> Iterator[pa.Table]:
    table = read_piece(root, piece)
    table = table.drop_columns(["_secret"]).filter(pc.is_in(table["_file"], pa.array(paths)))
    yield concatenate([ENTRY.empty_table(), table])  # It may have been written with other columns.


def _opened(source: Source, containers: Sequence[Container]) -> Iterator[pa.Table]:
    return chain.from_iterable(list_container(source, one) for one in containers)


def _list_members(
    tables: Callable[[], Iterator[pa.Table]], number: int, options: SourceOptions, space: Workspace
) -> Listing:
    parts = []
    for place, some in enumerate(gathered(tables())):
        table = redacted(concatenate([common_schema([one.schema for one in some]).empty_table(), *some]))
        table = table.drop_columns(
            [name for name in metadata_of(table.schema) if table[name].null_count == len(table)]
        )
        stored = Table(space.table("members")).write_part(space.root, number * 10**6 + place, table)
        spilled = spill_batch(Batch(table, has_optional_fields=True), "id", options, space, is_redacted=True)
        parts.append(replace(spilled, members=[stored]))
    return together(parts)
