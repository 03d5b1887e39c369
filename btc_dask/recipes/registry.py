"""Every recipe that an index may name, by its name and revision."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

from btc_dask.errors import BadIndexError, OptionError
from btc_dask.options import Option, checked, options_of
from btc_dask.recipes.papers.recipe import PAPER_RECIPES
from btc_dask.recipes.product.recipe import PRODUCT_RECIPES
from btc_dask.recipes.recipe import Recipe

DEFAULT = "product"

_RECIPES: dict[str, dict[int, Recipe]] = {}


def register(*recipes: Recipe) -> None:
    """Each has its options at their defaults. New indexes take a name's highest revision."""
    for recipe in recipes:
        if _RECIPES.setdefault(recipe.recipe, {}).setdefault(recipe.revision, recipe) != recipe:
            raise OptionError(f'another recipe is registered as "{recipe.recipe}" revision {recipe.revision}')


def newest(name: str = DEFAULT) -> Recipe:
    return _RECIPES[name][max(_RECIPES[name])]


def is_registered(recipe: Recipe) -> bool:
    return recipe.revision in _RECIPES.get(recipe.recipe, {})


def restored(stored: Mapping[str, Any], origin: object) -> Recipe:
    """The recipe that a record names."""
    name, revision = stored["recipe"], stored["revision"]
    if revision not in (known := _RECIPES.get(name, {})):
        raise BadIndexError(
            f'{origin} was made with revision {revision} of the recipe "{name}", and this btc-dask has only '
            f"{'its revision ' * bool(known)}{', '.join(map(str, known or _RECIPES))}; "
            "upgrade btc-dask, or register that recipe"
        )
    declared = options_of(known[revision])
    return replace(known[revision], **checked({key: stored.get(key) for key in declared}, declared.values()))


def changed(base: Recipe, named: Mapping[str, Any], *, upgrade: bool = False) -> Recipe:
    """With the named options replaced. Another recipe, or an `upgrade`, is at its newest revision."""
    name = named.get("recipe", base.recipe)
    recipe = base if name == base.recipe and not upgrade else newest(name)
    for key in sorted(named.keys() - recipe.options.keys() - {"recipe"}):
        owners = _declarations()[key]
        if named[key] != (declared := next(iter(owners))).default:
            raise OptionError(
                f"{declared.flag} applies to --recipe {', '.join(chain(*owners.values()))}, not to {name}; "
                "name that recipe too, and --retrain if the index exists"
            )
    own = checked({key: named.get(key) for key in recipe.options}, recipe.options.values())
    return replace(recipe, **base.options_shared_with(recipe)).with_options(own)


def recipe_options() -> dict[str, Option]:
    """Those of all the recipes. Where several share a name, the chosen recipe checks the value."""
    merged = [Option("recipe", str, "How an image becomes features.", DEFAULT, tuple(_RECIPES))]
    for name, owners in _declarations().items():
        first, *others = owners
        helps = [one.help for one in owners]
        defaults = "; ".join(f"{one.default} for {', '.join(owners[one])}" for one in owners)
        text = f"{' '.join(dict.fromkeys(helps))} [default: {defaults}]"
        merged.append(Option(name, first.kind, text, metavar=first.metavar) if others else first)
    return {one.name: one for one in merged}


def _declarations() -> dict[str, dict[Option, list[str]]]:
    """For the name of an option, each way that it is declared, and by which recipes."""
    found: dict[str, dict[Option, list[str]]] = {}
    for name in _RECIPES:
        for key, declared in newest(name).options.items():
            found.setdefault(key, {}).setdefault(declared, []).append(name)
    return found


register(*PRODUCT_RECIPES, *PAPER_RECIPES.values())
