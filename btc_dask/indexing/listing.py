"""The first stage: a source's entries, listed by the workers and left in storage, sorted by id."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from toolz import partition_all

from btc_dask.errors import SourceError
from btc_dask.indexing.workspace import ORDER, Workspace
from btc_dask.runtime import execution
from btc_dask.runtime.results import summed
from btc_dask.sources.discovery import Container, Discovery, list_container
from btc_dask.sources.entries import ENTRY
from btc_dask.sources.source import Source
from btc_dask.sources.tables.batches import Batch
from btc_dask.sources.tables.column_types import Evidence, gather_evidence
from btc_dask.sources.tables.paths import locate
from btc_dask.storage.batching import gathered
from btc_dask.storage.columns import as_text, check_columns, first_repeat, metadata_of, with_columns
from btc_dask.storage.location import Location
from btc_dask.storage.pieces import Piece, concatenate, read_piece
from btc_dask.storage.redaction import redact_cells, redact_ids
from btc_dask.storage.shuffle import Partition
from btc_dask.store.artifacts import Table

_MOST_LISTING_TASKS = 512
_SECONDS_PER_LISTED_BYTE = 2e-9


@dataclass(frozen=True)
class Listing:
    pieces: list[Piece] = field(default_factory=list)
    schema: pa.Schema = ENTRY
    evidence: dict[str, Evidence] = field(default_factory=dict)
    #: The containers' entries again, written into the new snapshot for the next run.
    members: list[Piece] = field(default_factory=list)
    ignored: int = 0
    #: A table that holds NUL bytes, if any does.
    damaged: str = ""
    #: Whether a public web host gave the source's table. None if no web host did.
    is_public: bool | None = None
    #: Whether some columns exist only while a row has them, as JSON's and a sidecar's do.
    has_optional_fields: bool = False
    #: Whether a path serves as the id of several rows.
    has_shared_photos: bool = False
    #: The entries that a feed has a row for, the columns that it gave, and the keys that fit it.
    fed: int = 0
    feed_columns: Sequence[str] = ()
    feed_keys: Sequence[str] = ()

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)


def together(parts: Sequence[Listing]) -> Listing:
    parts = parts or [Listing()]
    return summed(parts, schema=_common_schema([one.schema for one in parts]), is_public=parts[0].is_public)


def _common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise SourceError(f"the files of one table disagree on a column's type: {error}") from None
    check_columns(len(metadata_of(schema)), "the source")
    return schema


def list_source(
    source: Source, space: Workspace, known_members: Sequence[Piece], limit: int | None
) -> Listing:
    """`known_members` are the last version's listings of containers."""
    found = execution.run_each(_containers_in, "Reading the last listing", known_members, root=space.root)
    known = dict(zip(known_members, found, strict=True))
    paths = frozenset(chain.from_iterable(found))
    discovering = execution.task(_discover, source=source, known=paths, space=space, limit=limit)
    listing, discovery = execution.run([discovering], "Listing")[0]
    if discovery.is_table:  # Each task takes a stretch of the sorted paths, so a bucket lists in parallel.
        parts = space.partitions(listing.pieces, listing.schema.append(pa.field(ORDER, pa.string())), ORDER)
        located = together(execution.run_each(_locate, "Finding images", parts, source=source, space=space))
        listing = replace(listing, pieces=located.pieces, has_shared_photos=located.has_shared_photos)
    elif discovery.containers:
        listing = together([listing, *_list_containers(discovery, known, space)])
        # Whether a container was listed now or earlier must not change the order of the columns.
        metadata = map(listing.schema.field, sorted(metadata_of(listing.schema)))
        listing = replace(listing, schema=pa.schema([*ENTRY, *metadata]))
    if not listing.rows:
        others = f" (only {listing.ignored:,} other files)" if listing.ignored else ""
        raise SourceError(f"the source {source.location} has no images{others}; nothing was published")
    return listing


def _redacted(table: pa.Table) -> pa.Table:
    cells = {name: redact_cells(table[name]) for name in metadata_of(table.schema)}
    return with_columns(
        table, cells | ({"id": redact_ids(table["id"])} if "id" in table.column_names else {})
    )


def spill_batch(batch: Batch, space: Workspace, key: str, within: str | None = None) -> Listing:
    """Every row of a source or a feed first reaches storage here."""
    table = _redacted(batch.table)
    evidence = gather_evidence(table, batch.decimal_commas)
    return Listing(
        space.spill_by(table, table[within]) if within else space.spill(table, key),
        table.schema,
        evidence,
        damaged=batch.damaged,
        is_public=batch.is_public,
        has_optional_fields=batch.has_optional_fields,
    )


def _discover(
    source: Source, known: frozenset[str], space: Workspace, limit: int | None
) -> tuple[Listing, Discovery]:
    discovery = Discovery(source, known)
    found: Iterator[Batch] = discovery.batches()
    if limit:  # A trial opens only as many containers as it needs, here.
        members = (Batch(table) for one in discovery.containers for table in list_container(source, one))
        found = _first_rows(chain(found, members), limit)
    listing = together(
        [spill_batch(batch, space, "id", within="_file" if discovery.is_table else None) for batch in found]
    )
    left = replace(discovery, containers=[]) if limit else discovery
    return replace(listing, ignored=discovery.ignored), left


def _first_rows(found: Iterable[Batch], limit: int) -> Iterator[Batch]:
    for batch in found:
        yield replace(batch, table=batch.table.slice(0, limit))
        if (limit := limit - len(batch.table)) <= 0:
            return


def _locate(partition: Partition, source: Source, space: Workspace) -> Listing:
    entries = partition.read().drop_columns(ORDER)
    is_shared = first_repeat(entries["id"].filter(pc.equal(entries["id"], entries["_file"]))) is not None
    return Listing(space.spill(locate(entries, source), "id"), has_shared_photos=is_shared)


def name_shared_photos(listing: Listing, product: str, space: Workspace) -> Listing:
    """Where ids are paths, a photo that several products use is `path#product` for each.

    That moves it among the ids, perhaps to another task's range, so it is a step of its own.
    """
    parts = space.partitions(listing.pieces, listing.schema)
    found = execution.run_each(_name_shared, "Naming shared photos", parts, product=product, space=space)
    return replace(listing, pieces=summed(found))


def _name_shared(partition: Partition, product: str, space: Workspace) -> list[Piece]:
    entries = partition.read()
    ids = entries["id"]
    is_shared = pc.and_(
        pc.is_in(ids, ids[1:].filter(pc.equal(ids[1:], ids[:-1]))), pc.equal(ids, entries["_file"])
    )
    longer = pc.binary_join_element_wise(ids, as_text(entries[product], product).fill_null(""), "#")
    named = with_columns(entries, {"id": pc.if_else(is_shared, longer, ids)})
    shared = named.select(["id", "_file", product]).filter(is_shared).sort_by("id")
    if (at := first_repeat(shared["id"])) is not None:
        raise SourceError(f'"{shared["_file"][at]}" is listed twice for the product "{shared[product][at]}"')
    return space.spill(named, "id")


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
    return execution.run_each(_list_members, "Listing archives", work, range(len(work)), space=space)


def _copied(root: Location, piece: Piece, paths: list[str]) -> Iterator[pa.Table]:
    table = read_piece(root, piece)
    table = table.drop_columns(["_secret"]).filter(pc.is_in(table["_file"], pa.array(paths)))
    yield concatenate([ENTRY.empty_table(), table])  # It may have been written with other columns.


def _opened(source: Source, containers: Sequence[Container]) -> Iterator[pa.Table]:
    return chain.from_iterable(list_container(source, one) for one in containers)


def _list_members(tables: Callable[[], Iterator[pa.Table]], number: int, space: Workspace) -> Listing:
    parts = []
    for place, some in enumerate(gathered(tables())):
        table = _redacted(concatenate([_common_schema([one.schema for one in some]).empty_table(), *some]))
        table = table.drop_columns(
            [name for name in metadata_of(table.schema) if table[name].null_count == len(table)]
        )
        stored = Table(space.table("members")).write_part(space.root, number * 10**6 + place, table)
        parts.append(
            replace(spill_batch(Batch(table, has_optional_fields=True), space, "id"), members=[stored])
        )
    return together(parts)
