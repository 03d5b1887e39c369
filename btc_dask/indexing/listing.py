"""The first stage: a source's entries, listed by the workers and left in storage, sorted by id."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
from toolz import partition_all

from btc_dask import execution
from btc_dask.errors import SourceError
from btc_dask.indexing.workspace import ORDER, Workspace
from btc_dask.monitor import Monitor
from btc_dask.redaction import redact_cells, redact_ids
from btc_dask.sources.batching import gathered
from btc_dask.sources.cells import Batch, as_text
from btc_dask.sources.columns import Evidence, add_evidence, gather_evidence
from btc_dask.sources.entries import ENTRY, check_columns, first_repeat, metadata_of, with_column
from btc_dask.sources.rows import locate
from btc_dask.sources.source import Source
from btc_dask.sources.survey import Container, Survey, list_container
from btc_dask.storage import Location
from btc_dask.store.pieces import KeyRange, Piece, concatenate, read_piece, read_range
from btc_dask.store.snapshot import write_part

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

    @classmethod
    def of(cls, parts: Sequence[Self]) -> Self:
        return cls(
            [piece for part in parts for piece in part.pieces],
            _common_schema([part.schema for part in parts] or [ENTRY]),
            add_evidence(*(part.evidence for part in parts)),
            [piece for part in parts for piece in part.members],
            sum(part.ignored for part in parts),
            max((part.damaged for part in parts), default=""),
            parts[0].is_public if parts else None,
            any(part.has_optional_fields for part in parts),
        )


def _common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise SourceError(f"the files of one table disagree on a column's type: {error}") from None
    check_columns(len(metadata_of(schema)), "the source")
    return schema


def list_source(
    source: Source, space: Workspace, known_members: Sequence[Piece], limit: int | None, monitor: Monitor
) -> Listing:
    """`known_members` are the last version's listings of containers."""
    calls = ({"piece": piece} for piece in known_members)
    found = execution.run_each(_containers_in, calls, "Reading the last listing", monitor, root=space.root)
    known = dict(zip(known_members, found, strict=True))
    paths = frozenset(chain.from_iterable(found))
    survey_task = execution.task(_survey, source=source, known=paths, space=space, limit=limit)
    listing, survey = execution.run([survey_task], "Listing", monitor)[0]
    if survey.is_table:
        listing = _locate_all(listing, source, space, monitor)
    elif survey.containers:
        listing = Listing.of([listing, *_list_containers(survey, known, space, monitor)])
        # Whether a container was listed now or earlier must not change the order of the columns.
        metadata = map(listing.schema.field, sorted(metadata_of(listing.schema)))
        listing = replace(listing, schema=pa.schema([*ENTRY, *metadata]))
    if not listing.rows:
        others = f" (only {listing.ignored:,} other files)" if listing.ignored else ""
        raise SourceError(f"the source {source.location} has no images{others}; nothing was published")
    return listing


def _redacted(table: pa.Table) -> pa.Table:
    for name in metadata_of(table.schema):
        table = with_column(table, name, redact_cells(table[name]))
    return with_column(table, "id", redact_ids(table["id"])) if "id" in table.column_names else table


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


def _survey(
    source: Source, known: frozenset[str], space: Workspace, limit: int | None
) -> tuple[Listing, Survey]:
    survey = Survey(source, known)
    found: Iterator[Batch] = survey.batches()
    if limit:  # A trial opens only as many containers as it needs, here.
        members = (Batch(table) for one in survey.containers for table in list_container(source, one))
        found = _first_rows(chain(found, members), limit)
    listing = Listing.of(
        [spill_batch(batch, space, "id", within="_file" if survey.is_table else None) for batch in found]
    )
    return replace(listing, ignored=survey.ignored), replace(survey, containers=[]) if limit else survey


def _first_rows(found: Iterable[Batch], limit: int) -> Iterator[Batch]:
    for batch in found:
        yield replace(batch, table=batch.table.slice(0, limit))
        if (limit := limit - len(batch.table)) <= 0:
            return


def _locate_all(listing: Listing, source: Source, space: Workspace, monitor: Monitor) -> Listing:
    """Each task takes a stretch of the sorted paths, so a bucket is listed once, in parallel."""
    calls = ({"span": span, "pieces": span.select(listing.pieces)} for span in space.ranges(listing.pieces))
    constants = {"schema": listing.schema, "source": source, "space": space}
    found = execution.run_each(_locate, calls, "Finding images", monitor, **constants)
    pieces = [piece for some, _ in found for piece in some]
    return replace(listing, pieces=pieces, has_shared_photos=any(is_shared for _, is_shared in found))


def _locate(
    span: KeyRange, pieces: list[Piece], schema: pa.Schema, source: Source, space: Workspace
) -> tuple[list[Piece], bool]:
    entries = read_range(
        space.root, pieces, span, ORDER, schema.append(pa.field(ORDER, pa.string()))
    ).drop_columns(ORDER)
    is_shared = first_repeat(entries["id"].filter(pc.equal(entries["id"], entries["_file"]))) is not None
    return space.spill(locate(entries, source), "id"), is_shared


def name_shared_photos(listing: Listing, product: str, space: Workspace, monitor: Monitor) -> Listing:
    """Where ids are paths, a photo that several products use is `path#product` for each.

    That moves it among the ids, perhaps to another task's range, so it is a step of its own.
    """
    calls = ({"span": span, "pieces": span.select(listing.pieces)} for span in space.ranges(listing.pieces))
    constants = {"schema": listing.schema, "product": product, "space": space}
    found = execution.run_each(_name_shared, calls, "Naming shared photos", monitor, **constants)
    return replace(listing, pieces=list(chain.from_iterable(found)))


def _name_shared(
    span: KeyRange, pieces: list[Piece], schema: pa.Schema, product: str, space: Workspace
) -> list[Piece]:
    entries = read_range(space.root, pieces, span, "id", schema)
    ids = entries["id"]
    is_shared = pc.and_(
        pc.is_in(ids, ids[1:].filter(pc.equal(ids[1:], ids[:-1]))), pc.equal(ids, entries["_file"])
    )
    longer = pc.binary_join_element_wise(ids, as_text(entries[product], product).fill_null(""), "#")
    named = with_column(entries, "id", pc.if_else(is_shared, longer, ids))
    shared = named.select(["id", "_file", product]).filter(is_shared).sort_by("id")
    if (at := first_repeat(shared["id"])) is not None:
        raise SourceError(f'"{shared["_file"][at]}" is listed twice for the product "{shared[product][at]}"')
    return space.spill(named, "id")


def _containers_in(root: Location, piece: Piece) -> dict[str, str]:
    """The fingerprint of each container that a piece lists members of."""
    pairs = (
        read_piece(root, piece, ["_file", "_fingerprint"]).group_by(["_file", "_fingerprint"]).aggregate([])
    )
    return dict(zip(pairs["_file"].to_pylist(), pairs["_fingerprint"].to_pylist(), strict=True))


def _list_containers(
    survey: Survey, known: dict[Piece, dict[str, str]], space: Workspace, monitor: Monitor
) -> list[Listing]:
    """Unchanged containers are not opened: their entries are copied from the last listing."""
    present = {one.file.path: one.file.fingerprint for one in survey.containers}
    unchanged = {
        piece: [
            path for path, fingerprint in listed.items() if fingerprint and present.get(path) == fingerprint
        ]
        for piece, listed in known.items()
    }
    copied = set(chain.from_iterable(unchanged.values()))
    fresh = [one for one in survey.containers if one.file.path not in copied]
    monitor.expect(sum(one.file.size for one in fresh) * _SECONDS_PER_LISTED_BYTE)
    tasks = min(8 * execution.thread_count(), _MOST_LISTING_TASKS)
    work = [
        *(partial(_copied, space.root, piece, paths) for piece, paths in unchanged.items() if paths),
        *(partial(_opened, survey.source, group) for group in partition_all(len(fresh) // tasks + 1, fresh)),
    ]
    calls = ({"tables": tables, "number": number} for number, tables in enumerate(work))
    return execution.run_each(_list_members, calls, "Listing archives", monitor, space=space)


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
        stored = write_part(space.root, f"{space.snapshot}/members.parquet", number * 10**6 + place, table)
        parts.append(
            replace(spill_batch(Batch(table, has_optional_fields=True), space, "id"), members=[stored])
        )
    return Listing.of(parts)
