"""What a run works with, given what the index stores and what the caller named."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from btc_dask.errors import OptionError
from btc_dask.features.recipe import RECIPE_OPTIONS, REVISION, Recipe
from btc_dask.indexing.settings import RunOptions
from btc_dask.options import options_of
from btc_dask.redaction import redact
from btc_dask.sources.settings import SourceOptions
from btc_dask.storage import Location
from btc_dask.store.record import Snapshot, StoredCodebooks
from btc_dask.store.versions import open_record


@dataclass(frozen=True)
class FeatureChoice:
    recipe: Recipe
    #: The index that holds the codebooks to use, and its record of them. None: train new ones.
    codebooks: tuple[Location, StoredCodebooks] | None
    #: Whether the last version's rows still hold.
    reuse: bool


def choose_features(
    root: Location, last: Snapshot | None, given: Mapping[str, Any], run: RunOptions
) -> FeatureChoice:
    named = {name: value for name, value in given.items() if name in RECIPE_OPTIONS}
    if run.limit and last and not last.trial and not run.dry_run:
        raise OptionError(
            f"--limit would cut {root} down to {run.limit:,} items; make the trial in a new index"
        )
    # A trial's codebooks saw only its few images.
    keeping = last if last and not run.retrain and not (last.trial and not run.limit) else None
    if run.codebooks:
        lender = Location.parse(run.codebooks, root.storage_options)
        lent = open_record(lender).snapshot
        sized = dataclasses.replace(lent.recipe, max_side=(keeping or lent).recipe.max_side)
        choice = FeatureChoice(sized.changed(named), (lender, lent.codebooks), reuse=False)
        if differences := dataclasses.replace(choice.recipe, max_side=lent.recipe.max_side).differences(
            lent.recipe
        ):
            raise OptionError(f"the codebooks of {lender} were not trained with {', '.join(differences)}")
        if keeping and _checksums(lent.codebooks) != _checksums(keeping.codebooks):
            raise OptionError(f"{root} has other codebooks than {lender}; pass --retrain to replace them")
    else:
        recipe = (last.recipe if last else Recipe()).changed(named)
        choice = FeatureChoice(
            recipe if keeping else dataclasses.replace(recipe, revision=REVISION), None, reuse=False
        )
    if not keeping:
        return choice
    if differences := choice.recipe.differences(keeping.recipe):
        raise OptionError(
            f"{', '.join(differences)} contradicts the recipe of {root}; pass --retrain to rebuild with it"
        )
    return FeatureChoice(keeping.recipe, (root, keeping.codebooks), reuse=True)


def _checksums(codebooks: StoredCodebooks) -> list[tuple[int, ...]]:
    return [matrix.checksums for matrix in codebooks.parts.values()]


def choose_source_options(last: Snapshot | None, given: Mapping[str, Any]) -> SourceOptions:
    """The stored options, under those named now. Empty text clears one."""
    declared = options_of(SourceOptions)
    stored = {
        name: value for name, value in (last.source_options if last else {}).items() if name in declared
    }
    named = {name: value for name, value in given.items() if name in declared}
    if named.get("column_types"):
        named["column_types"] = {**stored.get("column_types", {}), **named["column_types"]}
    for name in ("image_root", "metadata"):
        if named.get(name) and "://" not in named[name]:  # The next run may start in another folder.
            named[name] = Location.parse(named[name]).path
    if named.get("metadata") == "":
        stored.pop("on", None)
    options = SourceOptions(**{name: value for name, value in (stored | named).items() if value})
    if given.get("on") and not options.metadata:
        raise OptionError("--on names a column of the feed, so it needs --metadata TABLE")
    return options


def storable(options: SourceOptions) -> dict[str, Any]:
    """Those that are set, without any credentials."""
    values = {name: getattr(options, name) for name in options_of(options)}
    return {
        name: redact(value) if isinstance(value, str) else value
        for name, value in values.items()
        if value != options_of(options)[name].default
    }
