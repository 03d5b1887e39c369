"""Looking after an index: its summary, its checksums and going back."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from btc_dask.errors import BadIndexError, OptionError
from btc_dask.runtime import execution
from btc_dask.runtime.results import Result
from btc_dask.storage.location import Location
from btc_dask.store import versions
from btc_dask.store.artifacts import Artifact, Check
from btc_dask.store.layout import new_run
from btc_dask.store.manifest import Record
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
    revision: int
    #: Each part's number of bins.
    parts: dict[str, int]
    distance: str
    weights: dict[str, float]
    columns: dict[str, str]
    #: Of the columns of prices that name one.
    currencies: dict[str, str]
    product_column: str | None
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
    with expiry_explained(root, record.version):
        failures = snapshot.failures.read(root, ["id", "reason"], None if all_failures else 1)
    return Summary(
        version=record.version,
        created=record.created.isoformat(),
        items=snapshot.items.rows,
        failed=snapshot.failures.rows,
        recipe=snapshot.recipe.recipe,
        revision=snapshot.recipe.revision,
        settings=snapshot.recipe.settings,
        parts={part.name: part.width for part in snapshot.recipe.parts},
        distance=record.distance,
        weights=record.weights,
        columns=snapshot.columns,
        currencies=snapshot.currencies,
        product_column=snapshot.product_column,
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


def _problem(check: Check) -> str | None:
    try:
        check()
    except BadIndexError as error:
        return str(error)
    return None


def damage(root: Location, artifacts: Iterable[Artifact]) -> list[str]:
    """Read every object against its checksum, and name those that are missing or damaged."""
    checks = (check for one in artifacts for check in one.checks(root))
    return list(filter(None, execution.run_each(_problem, "Verifying", checks)))


def verify(root: Location, record: Record) -> Verification:
    artifacts = record.snapshot.artifacts.values()
    if problems := damage(root, artifacts):
        versions.open_record(root, record.version)  # It may have expired since it was opened.
    return Verification(
        record.version, not problems, sum(len(one.checks(root)) for one in artifacts), problems
    )


def roll_back(root: Location, version: int) -> Record:
    """Make an earlier version current again, as a new record, and hold the index there."""
    current, target = versions.open_record(root), versions.open_record(root, version)
    if version == current.version:
        raise OptionError(f"version {version} is already the current one of {root}")
    if problems := damage(root, target.snapshot.artifacts.values()):
        raise BadIndexError(f"version {version} cannot be restored: {problems[0]}")
    restored = {"snapshot": target.snapshot, "distance": target.distance, "weights": target.weights}
    return versions.publish_after(root, current, "rollback", basis=new_run(), held=True, **restored)
