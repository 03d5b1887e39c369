"""Looking after an index: its summary, its checksums and going back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from btc_dask import execution
from btc_dask.errors import BadIndexError, OptionError
from btc_dask.monitor import Monitor
from btc_dask.results import Result
from btc_dask.storage import Location
from btc_dask.store import versions
from btc_dask.store.arrays import check_metadata, read_chunk
from btc_dask.store.pieces import concatenate, read_piece
from btc_dask.store.record import Record, Snapshot, new_run
from btc_dask.store.snapshot import expiry_explained

_HISTORY, _FIRST_FAILURES = 30, 10


@dataclass(frozen=True)
class Summary(Result):
    version: int
    created: str
    items: int
    failed: int
    #: The recipe's name, and all its options.
    recipe: str
    settings: dict[str, Any]
    #: Each part's number of bins.
    parts: dict[str, int]
    distance: str
    weights: dict[str, float]
    columns: dict[str, str]
    source: str
    source_options: dict[str, Any]
    #: Where plain Zarr and Parquet readers find this version.
    features: str
    codebooks: str
    table: str
    failures_table: str
    #: The `id` and `reason` of the first few failures, or of all.
    failures: list[dict[str, str]]
    #: Whether a rollback holds the index.
    held: bool
    #: The latest versions of the index, newest first.
    history: list[dict[str, Any]]


@dataclass(frozen=True)
class Verification(Result):
    version: int
    ok: bool
    objects: int
    problems: list[str]


def summarise(root: Location, record: Record, all_failures: bool) -> Summary:
    history = [
        versions.read_record(root, number) for number in versions.version_numbers(root)[: -_HISTORY - 1 : -1]
    ]
    snapshot = record.snapshot
    pieces = snapshot.failures.pieces[: None if all_failures else 1]
    with expiry_explained(root, record.version):
        failures = concatenate(read_piece(root, piece, ["id", "reason"]) for piece in pieces)
    return Summary(
        version=record.version,
        created=record.created.isoformat(),
        items=snapshot.items.rows,
        failed=snapshot.failures.rows,
        recipe=snapshot.recipe.recipe,
        settings=snapshot.recipe.settings,
        parts={name: part.stop - part.start for name, part in snapshot.recipe.parts.items()},
        distance=record.distance,
        weights=record.weights,
        columns=snapshot.columns,
        source=snapshot.source,
        source_options=snapshot.source_options,
        features=str(root / snapshot.features.path),
        codebooks=str(root / snapshot.codebooks.path),
        table=str(root / snapshot.items.path),
        failures_table=str(root / snapshot.failures.path),
        failures=failures[: None if all_failures else _FIRST_FAILURES].to_pylist(),
        held=history[0].held,
        history=[
            {
                "version": one.version,
                "created": one.created.isoformat(),
                "action": one.action,
                "items": one.snapshot.items.rows,
                **one.counts,
                "expired": one.version < history[0].oldest,
            }
            for one in history
        ],
    )


def _reads(root: Location, snapshot: Snapshot, tables_only: bool) -> list[Callable[[], object]]:
    tables = (snapshot.items, snapshot.failures, snapshot.members)
    matrices = () if tables_only else (snapshot.features, *snapshot.codebooks.parts.values())
    return [
        *(partial(read_piece, root, piece, ["id"]) for table in tables for piece in table.pieces),
        *(partial(read_chunk, root, matrix, chunk) for matrix in matrices for chunk in range(matrix.chunks)),
        *(partial(check_metadata, root, matrix) for matrix in matrices),
    ]


def _problem(read: Callable[[], object]) -> str | None:
    try:
        read()
    except BadIndexError as error:
        return str(error)
    return None


def damage(root: Location, snapshot: Snapshot, monitor: Monitor, *, tables_only: bool = False) -> list[str]:
    """Read every object against its checksum, and name those that are missing or damaged."""
    calls = ({"read": read} for read in _reads(root, snapshot, tables_only))
    return list(filter(None, execution.run_each(_problem, calls, "Verifying", monitor)))


def verify(root: Location, record: Record, monitor: Monitor) -> Verification:
    if problems := damage(root, record.snapshot, monitor):
        versions.open_record(root, record.version)  # It may have expired since it was opened.
    return Verification(record.version, not problems, len(_reads(root, record.snapshot, False)), problems)


def roll_back(root: Location, version: int, monitor: Monitor) -> Record:
    """Make an earlier version current again, as a new record, and hold the index there."""
    current, target = versions.open_record(root), versions.open_record(root, version)
    if version == current.version:
        raise OptionError(f"version {version} is already the current one of {root}")
    if problems := damage(root, target.snapshot, monitor):
        raise BadIndexError(f"version {version} cannot be restored: {problems[0]}")
    restored = {"snapshot": target.snapshot, "distance": target.distance, "weights": target.weights}
    return versions.publish_after(root, current, "rollback", basis=new_run(), held=True, **restored)
