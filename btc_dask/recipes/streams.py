"""The settings of a compressed stream, which are those of one of the papers' recipes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from btc_dask.options import Option
from btc_dask.recipes import registry
from btc_dask.recipes.papers.recipe import PAPER_RECIPES, PaperRecipe
from btc_dask.recipes.recipe import Recipe

_WHOLE = replace(PAPER_RECIPES["edbtc"], max_side=0)

STREAM_OPTIONS = [
    Option("recipe", str, "The encoder.", _WHOLE.recipe, tuple(PAPER_RECIPES)),
    replace(_WHOLE.options["block_size"], help="The side of a block, in pixels."),
    _WHOLE.options["kernel"],
    PAPER_RECIPES["bacobtc"].options["colony_passes"],
    replace(_WHOLE.options["max_side"], help="Reduce the image to this long side.", default=0),
]


def stream_recipe(like: Recipe | None, named: Mapping[str, Any]) -> PaperRecipe:
    """Only the papers' recipes ask anything of a stream. The others decode it."""
    return cast(PaperRecipe, registry.changed(like if isinstance(like, PaperRecipe) else _WHOLE, named))
