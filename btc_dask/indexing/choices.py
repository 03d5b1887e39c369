"""What a run works with, given what the index stores and what the caller named."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from btc_dask.errors import OptionError
from btc_dask.indexing.settings import RunOptions
from btc_dask.options import options_of, own
from btc_dask.recipes import registry
from btc_dask.recipes.recipe import Recipe
from btc_dask.sources.settings import SourceOptions
from btc_dask.sources.source import Source
from btc_dask.storage.columns import column_name
from btc_dask.storage.location import Location
from btc_dask.storage.redaction import redact
from btc_dask.store.artifacts import StoredCodebooks
from btc_dask.store.manifest import Snapshot
from btc_dask.store.versions import open_record, read_record


@dataclass(frozen=True)
class FeatureChoice:
    recipe: Recipe
    #: The index that holds the codebooks to use, and its record of them. None: train new ones.
    codebooks: tuple[Location, StoredCodebooks] | None
    #: Whether the last version's rows still hold.
    reuse: bool
    #: Whether the codebooks are another index's. None if the record does not say.
    borrowed: bool | None = False


def choose_features(
    root: Location, last: Snapshot | None, given: Mapping[str, Any], run: RunOptions
) -> FeatureChoice:
    named = {name: given[name] for name in registry.recipe_options() if name in given}
    if run.limit and last and not last.trial and not run.dry_run:
        raise OptionError(
            f"--limit would cut {root} down to {run.limit:,} items; make the trial in a new index"
        )
    # A trial's codebooks saw only its few images.
    keeping = last if last and not run.retrain and not (last.trial and not run.limit) else None
    if run.codebooks:
        lender = Location.parse(run.codebooks, root.storage_options)
        lent = _lent(lender, keeping)
        sized = replace(lent.recipe, max_side=(keeping or lent).recipe.max_side)
        choice = FeatureChoice(
            registry.changed(sized, named), (lender, lent.codebooks), reuse=False, borrowed=True
        )
        if differences := replace(choice.recipe, max_side=lent.recipe.max_side).differences(lent.recipe):
            raise OptionError(f"the codebooks of {lender} were not trained with {', '.join(differences)}")
        if keeping and lent.codebooks.checksums != keeping.codebooks.checksums:
            raise OptionError(f"{root} has other codebooks than {lender}; pass --retrain to replace them")
    else:
        recipe = registry.changed(last.recipe if last else registry.newest(), named, upgrade=not keeping)
        choice = FeatureChoice(recipe, None, reuse=False)
    if not keeping:
        return choice
    if differences := choice.recipe.differences(keeping.recipe):
        raise OptionError(
            f"{', '.join(differences)} contradicts the recipe of {root}; pass --retrain to rebuild with it"
        )
    borrowed = bool(run.codebooks) or keeping.codebooks.borrowed
    return FeatureChoice(keeping.recipe, (root, keeping.codebooks), reuse=True, borrowed=borrowed)


def _lent(lender: Location, keeping: Snapshot | None) -> Snapshot:
    """A lender may have trained new codebooks by itself. A nightly call that names it still means the old."""
    current = open_record(lender)
    if keeping and keeping.codebooks.checksums != current.snapshot.codebooks.checksums:
        for version in range(current.version - 1, 0, -1):
            earlier = read_record(lender, version).snapshot
            if earlier.codebooks.checksums == keeping.codebooks.checksums:
                return earlier
    return current.snapshot


def choose_source_options(last: Snapshot | None, given: Mapping[str, Any]) -> SourceOptions:
    """The stored options, under those named now. Empty text clears one."""
    stored, named = own(SourceOptions, last.source_options if last else {}), own(SourceOptions, given)
    if named.get("column_types"):
        named["column_types"] = {**stored.get("column_types", {}), **named["column_types"]}
    for name in ("image_root", "metadata"):
        if named.get(name) and "://" not in named[name]:  # The next run may start in another folder.
            named[name] = Location.parse(named[name]).path
    if named.get("metadata") == "":
        stored = {name: value for name, value in stored.items() if name not in ("on", "feed_key")}
    options = SourceOptions.of(stored | named)
    for name in ("on", "feed_key"):
        if given.get(name) and not options.metadata:
            raise OptionError(
                f"{options_of(options)[name].flag} says how a feed is joined, so it needs --metadata TABLE"
            )
    return options


@dataclass(frozen=True)
class Changes:
    """How this run reads its source otherwise than the last did. A fingerprint shows none of that."""

    #: Containers give other ids or cells.
    listing: bool = False
    #: A Parquet row gives another column's image.
    image_column: bool = False
    #: Relative paths lead to other files, which a date or a cell may not tell apart.
    root: bool = False
    #: Columns come and go by the user's wish.
    columns: bool = False
    #: Those whose type is named anew, which may empty cells.
    retyped: frozenset[str] = frozenset()

    @classmethod
    def of(cls, source: Source, last: Snapshot | None) -> Self:
        if last is None:
            return cls()
        options, stored = source.options, choose_source_options(last, {})

        def differ(*names: str) -> bool:
            return any(
                str(getattr(stored, name)).lower() != str(getattr(options, name)).lower() for name in names
            )

        has_moved = (
            last.root != str(source.root)
            if last.root
            else last.source != str(source.location) or differ("image_root")
        )
        root = has_moved and bool(options.fingerprint_column or not source.root.is_s3)  # An ETag does tell.
        listing = differ("id_column", "path_column", "ids_are_products")
        columns = differ("on", "feed_key", "platform", "parent_column", "head_column", "view_column")
        columns |= bool(stored.metadata) != bool(options.metadata)
        types = (options.column_types or {}).items() - (stored.column_types or {}).items()
        retyped = frozenset(column_name(name) for name, _ in types)
        return cls(listing or root, differ("path_column"), root, listing or columns, retyped)


def storable(options: SourceOptions) -> dict[str, Any]:
    """Those that are set, without any credentials."""
    values = {name: getattr(options, name) for name in options_of(options)}
    if paths := options.path_column:  # As JSON gives them back.
        values["path_column"] = list(paths) if paths[1:] else paths[0]
    return {
        name: redact(value) if isinstance(value, str) else value
        for name, value in values.items()
        if value != options_of(options)[name].default
    }
