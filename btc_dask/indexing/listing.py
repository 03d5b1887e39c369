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
from btc_dask.indexing.workspace import Workspace
from btc_dask.monitor import Monitor
from btc_dask.sources.cells import Batch
from btc_dask.sources.columns import Evidence, add_evidence, gather_evidence
from btc_dask.sources.entries import BATCH_ROWS, ENTRY, check_columns, metadata_of
from btc_dask.sources.rows import locate
from btc_dask.sources.source import Container, Source, Survey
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
    #: The entries that a feed has a row for.
    fed: int = 0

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
        listing = replace(listing, pieces=_locate_all(listing, source, space, monitor))
    elif survey.containers:
        listing = Listing.of([listing, *_list_containers(survey, known, space, monitor)])
        # Whether a container was listed now or earlier must not change the order of the columns.
        metadata = map(listing.schema.field, sorted(metadata_of(listing.schema)))
        listing = replace(listing, schema=pa.schema([*ENTRY, *metadata]))
    if not listing.rows:
        others = f" (only {listing.ignored:,} other files)" if listing.ignored else ""
        raise SourceError(f"the source {source.location} has no images{others}; nothing was published")
    return listing


def spill_batch(batch: Batch, space: Workspace, key: str) -> Listing:
    table = batch.table
    return Listing(space.spill(table, key), table.schema, gather_evidence(table, batch.decimal_commas))


def _survey(
    source: Source, known: frozenset[str], space: Workspace, limit: int | None
) -> tuple[Listing, Survey]:
    survey = Survey(source, known)
    found: Iterator[Batch] = survey.batches()
    if limit:  # A trial opens only as many containers as it needs, here.
        members = (Batch(table) for one in survey.containers for table in survey.source.list_container(one))
        found = _first_rows(chain(found, members), limit)
    listing = Listing.of([spill_batch(batch, space, "_file" if survey.is_table else "id") for batch in found])
    return replace(listing, ignored=survey.ignored), replace(survey, containers=[]) if limit else survey


def _first_rows(found: Iterable[Batch], limit: int) -> Iterator[Batch]:
    for batch in found:
        yield replace(batch, table=batch.table.slice(0, limit))
        if (limit := limit - len(batch.table)) <= 0:
            return


def _locate_all(listing: Listing, source: Source, space: Workspace, monitor: Monitor) -> list[Piece]:
    """Each task takes a stretch of the sorted paths, so a bucket is listed once, in parallel."""
    calls = ({"span": span, "pieces": span.select(listing.pieces)} for span in space.ranges(listing.pieces))
    constants = {"schema": listing.schema, "root": source.root, "space": space}
    return list(
        chain.from_iterable(execution.run_each(_locate, calls, "Finding images", monitor, **constants))
    )


def _locate(
    span: KeyRange, pieces: list[Piece], schema: pa.Schema, root: Location, space: Workspace
) -> list[Piece]:
    return space.spill(locate(read_range(space.root, pieces, span, "_file", schema), root), "id")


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
        piece: [path for path, fingerprint in listed.items() if present.get(path) == fingerprint]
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
    yield table.filter(pc.is_in(table["_file"], pa.array(paths)))


def _opened(source: Source, containers: Sequence[Container]) -> Iterator[pa.Table]:
    return chain.from_iterable(map(source.list_container, containers))


def _list_members(tables: Callable[[], Iterator[pa.Table]], number: int, space: Workspace) -> Listing:
    parts = []
    for place, table in enumerate(_gathered(tables())):
        table = table.drop_columns(
            [name for name in metadata_of(table.schema) if table[name].null_count == len(table)]
        )
        stored = write_part(space.root, f"{space.snapshot}/members.parquet", number * 10**6 + place, table)
        parts.append(replace(spill_batch(Batch(table), space, "id"), members=[stored]))
    return Listing.of(parts)


def _gathered(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Many small tables as a few large ones."""
    held: list[pa.Table] = []
    rows = 0
    for table in chain(tables, [None]):
        if table is not None:
            held.append(table)
            rows += len(table)
        if rows and (table is None or rows >= BATCH_ROWS):
            yield concatenate([_common_schema([one.schema for one in held]).empty_table(), *held])
            held, rows = [], 0
