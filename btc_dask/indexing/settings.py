"""The options of one indexing run. Unlike a recipe, a source's options or retention, they are not stored."""

from dataclasses import dataclass

from btc_dask.options import Option, option, options_of
from btc_dask.recipes.registry import recipe_options
from btc_dask.sources.settings import SourceOptions
from btc_dask.store.settings import Retention


@dataclass(frozen=True)
class RunOptions:
    retrain: bool = option(False, "Make new codebooks and features; options not named anew are kept.")
    codebooks: str | None = option(
        None, "Use another index's recipe and codebooks instead of training.", metavar="OTHER_INDEX"
    )
    limit: int | None = option(None, "Make a trial of the first N images.", kind=int, low=1, metavar="N")
    dry_run: bool = option(False, "Say what would change, and decode and publish nothing.")
    accept_losses: bool = option(False, "Publish even if an unusual share has vanished or fails.")
    release: bool = option(False, "Update an index that a rollback holds.")


def build_options() -> list[Option]:
    declared = recipe_options() | options_of(SourceOptions) | options_of(RunOptions) | options_of(Retention)
    return list(declared.values())
