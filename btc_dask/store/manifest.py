"""A version record: the small JSON file that lists the artifacts of a version, and what made them."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Self

import msgspec

from btc_dask.errors import BadIndexError, OptionError
from btc_dask.kernels.distances import Metric
from btc_dask.recipes import registry
from btc_dask.recipes.recipe import Recipe
from btc_dask.storage.columns import find_column
from btc_dask.store.artifacts import Artifact, Matrix, StoredCodebooks, Table
from btc_dask.store.settings import Retention

#: Format 2 is format 1 with a recipe of another name, whose options a reader of format 1 would drop.
FORMAT = 2
_FORMAT_1_RECIPES = {"product", "edbtc", "odbtc", "bacobtc", "btc"}

_KINDS: dict[str, type[Artifact]] = {"array": Matrix, "table": Table, "codebooks": StoredCodebooks}
#: Every version has these, and a record with no list of its artifacts has no others.
_USUAL = {"codebooks": "codebooks", "features": "array"} | dict.fromkeys(
    ["items", "failures", "members"], "table"
)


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
    #: The column that was made for the products, where no `--product-column` names them.
    grouped_by: str = ""
    #: Whether each column of local dates has the day first, and each column of prices' currency.
    date_orders: dict[str, str] = field(default_factory=dict)
    currencies: dict[str, str] = field(default_factory=dict)
    #: Any further artifacts, by name.
    extras: dict[str, Artifact] = field(default_factory=dict)

    @property
    def product_column(self) -> str | None:
        written = self.source_options.get("product_column")
        return self.grouped_by or (find_column(written, list(self.columns)) if written else None)

    def without_tables(self) -> Self:
        """Small enough for a task graph."""
        return replace(self, items=Table(""), failures=Table(""), members=Table(""))

    @property
    def artifacts(self) -> dict[str, Artifact]:
        return {name: getattr(self, name) for name in _USUAL} | self.extras


@dataclass(frozen=True, kw_only=True)
class Record:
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
        return Metric(self.distance, self.snapshot.recipe.parts, self.weights)


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def encode(record: Record) -> bytes:
    recipe = record.snapshot.recipe
    fields = {"format": 1 if recipe.recipe in _FORMAT_1_RECIPES else FORMAT} | msgspec.to_builtins(record)
    kinds = {kind: name for name, kind in _KINDS.items()}
    fields["snapshot"] |= fields["snapshot"].pop("extras") | {
        "recipe": recipe.settings | {"revision": recipe.revision},
        "artifacts": {name: kinds[type(one)] for name, one in record.snapshot.artifacts.items()},
    }
    return msgspec.json.format(msgspec.json.encode(fields), indent=1) + b"\n"


def decode(data: bytes, origin: object, as_history: bool = False) -> Record:
    """History needs no recipe's code, and gets only its name and revision if it is not registered."""
    try:
        fields = msgspec.json.decode(data)
        if fields["format"] > FORMAT:
            raise BadIndexError(
                f"{origin} has index format {fields['format']}, and this btc-dask reads up to "
                f"{FORMAT}; upgrade btc-dask"
            )
        stored, extras = fields["snapshot"], {}
        for name, kind in stored.get("artifacts", _USUAL).items():
            if kind not in _KINDS:
                raise BadIndexError(
                    f'{origin} lists "{name}", of the unknown kind "{kind}"; upgrade btc-dask'
                )
            if name not in _USUAL:
                extras[name] = msgspec.convert(stored[name], _KINDS[kind])
        record = msgspec.convert(fields, Record)
        recipe = record.snapshot.recipe
        if not as_history or registry.is_registered(recipe):
            recipe = registry.restored(stored["recipe"], origin)
    except (msgspec.MsgspecError, OptionError, KeyError, TypeError, AttributeError) as error:
        raise BadIndexError(f"{origin} is not a valid version record: {error}") from None
    return replace(record, snapshot=replace(record.snapshot, recipe=recipe, extras=extras))
