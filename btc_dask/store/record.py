"""A version record: the small JSON file that says which objects make up a version."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec

from btc_dask.errors import BadIndexError
from btc_dask.features.distances import Metric
from btc_dask.features.recipe import REVISION, Recipe
from btc_dask.sources.entries import find_column
from btc_dask.store.arrays import Matrix
from btc_dask.store.pieces import Piece
from btc_dask.store.settings import Retention

FORMAT = 1
RUN_PATTERN = r"\d{8}T\d{6}Z-[0-9a-f]{8}"


@dataclass(frozen=True)
class Table:
    """A folder of Parquet files, which in the order of their names are sorted by id."""

    path: str
    pieces: tuple[Piece, ...]

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)


@dataclass(frozen=True)
class StoredCodebooks:
    path: str
    parts: dict[str, Matrix]
    canary: str
    trained_on: int
    #: Whether `--codebooks` took them from another index. None in a record that does not say.
    borrowed: bool | None = None
    #: The images that have come or gone since they were trained, or last found to fit. None likewise.
    unseen: int | None = None

    @property
    def checksums(self) -> list[tuple[int, ...]]:
        return [matrix.checksums for matrix in self.parts.values()]


@dataclass(frozen=True)
class Snapshot:
    """The rows of a version and what made them. Chunk k of `features` is piece k of `items`."""

    recipe: Recipe
    codebooks: StoredCodebooks
    features: Matrix
    items: Table
    failures: Table
    #: The listings of archives, kept so that an unchanged one need not be opened.
    members: Table
    #: The metadata columns of `items`, with their types.
    columns: dict[str, str]
    #: The columns whose numbers were written with a decimal comma, or with a point.
    decimal_marks: dict[str, str]
    #: How many entries the feed had a row for.
    fed: int
    source: str
    source_options: dict[str, Any]
    #: Built with `--limit`. The first run without it starts afresh.
    trial: bool
    #: Where relative paths started. This and the next two are None in a record that does not say.
    root: str | None = None
    #: Whether a public web host gave the source's table.
    public_table: bool | None = None
    #: Which of the table and the feed had no line end after their last row.
    open_ends: list[str] | None = None
    #: What of an item the feed's key was found to fit.
    feed_keys: tuple[str, ...] = ()

    @property
    def product_column(self) -> str | None:
        written = self.source_options.get("product_column")
        return find_column(written, list(self.columns)) if written else None

    @property
    def paths(self) -> set[str]:
        stored = (self.codebooks, self.features, self.items, self.failures, self.members)
        return {one.path for one in stored}


@dataclass(frozen=True, kw_only=True)
class Record:
    format: int = FORMAT
    version: int
    run: str
    created: datetime
    action: str  # index, tune, rollback or prune
    #: The last run that chose the rows. A record that only changes weights keeps it.
    basis: str
    #: Rolled back: `index` publishes nothing until it is released.
    held: bool = False
    #: Versions below this one have expired.
    oldest: int = 1
    #: None in a record that does not say.
    retention: Retention | None = None
    counts: dict[str, int]
    distance: str
    weights: dict[str, float]
    snapshot: Snapshot

    @property
    def metric(self) -> Metric:
        recipe = self.snapshot.recipe
        return Metric(self.distance, recipe.parts, self.weights, recipe.companded)


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def new_run() -> str:
    return f"{now():%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"


def encode(record: Record) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n"


def decode(data: bytes, origin: object) -> Record:
    try:
        fields = msgspec.json.decode(data)
        if fields["format"] > FORMAT:
            raise BadIndexError(
                f"{origin} has index format {fields['format']}, and this btc-dask reads up to "
                f"{FORMAT}; upgrade btc-dask"
            )
        record = msgspec.convert(fields, Record)
    except (msgspec.MsgspecError, KeyError, TypeError) as error:
        raise BadIndexError(f"{origin} is not a valid version record: {error}") from None
    if (revision := record.snapshot.recipe.revision) > REVISION:
        raise BadIndexError(f"{origin} has feature revision {revision}; upgrade btc-dask")
    return record
