"""A recipe: the one frozen value that decides an image's features."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from btc_dask.codec.settings import BLOCK_SIZES, DIFFUSION_KERNELS, ENCODERS, Encoding
from btc_dask.errors import OptionError
from btc_dask.options import Option, option, options_of

#: Names the code that turns a recipe and codebooks into features. An index keeps its revision.
REVISION = 1
DISTANCES = ("canberra", "l1", "l2", "chi2")

_WORDS: dict[str, Any] = {"low": 4, "high": 256, "metavar": "N"}
_ONLY_FOR = {"kernel": "edbtc", "colony_passes": "bacobtc"}


@dataclass(frozen=True)
class Recipe:
    recipe: str = option("edbtc", "How an image becomes features.", choices=ENCODERS)
    block_size: int = option(4, "The side of a block, in pixels.", choices=BLOCK_SIZES)
    kernel: str = option(
        "floyd-steinberg", "EDBTC's error-diffusion kernel.", choices=tuple(DIFFUSION_KERNELS)
    )
    colony_passes: int = option(0, "BACOBTC's passes with re-estimated colours.", low=0, high=16, metavar="N")
    max_side: int = option(
        384, "Reduce larger images to this long side; 0 never reduces.", low=0, metavar="N"
    )
    colors_min: int = option(64, "Codewords for the low colours alone.", **_WORDS)
    colors_max: int = option(64, "Codewords for the high colours alone.", **_WORDS)
    patterns: int = option(256, "Codewords for the bitmaps.", **_WORDS)
    seed: int = option(0, "Seeds the training sample.", low=0, high=2**32 - 1, metavar="N")
    revision: int = REVISION

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.recipe, self.block_size, self.kernel, self.colony_passes)

    @property
    def parts(self) -> dict[str, slice]:
        """Each part's columns in a feature row."""
        colors = self.colors_min + self.colors_max
        return {
            "chf_min": slice(0, self.colors_min),
            "chf_max": slice(self.colors_min, colors),
            "bhf": slice(colors, colors + self.patterns),
        }

    @property
    def bins(self) -> int:
        return max(part.stop for part in self.parts.values())

    @property
    def default_distance(self) -> str:
        return "canberra"

    @property
    def default_weights(self) -> dict[str, float]:
        return dict.fromkeys(self.parts, 1.0)

    @property
    def settings(self) -> dict[str, Any]:
        """The options that apply to this recipe, with their values."""
        return {
            name: getattr(self, name)
            for name in options_of(self)
            if _ONLY_FOR.get(name, self.recipe) == self.recipe
        }

    def changed(self, named: Mapping[str, Any]) -> Self:
        """This recipe with the named options replaced. They are already checked one by one."""
        changes = dict(named)
        if (colors := changes.pop("colors", None)) is not None:
            changes = {"colors_min": colors, "colors_max": colors, **changes}
        encoder = changes.get("recipe", self.recipe)
        for name, owner in _ONLY_FOR.items():
            declared = RECIPE_OPTIONS[name]
            if encoder != owner and changes.setdefault(name, declared.default) != declared.default:
                raise OptionError(f"{declared.flag} applies to --recipe {owner}, not to {encoder}")
        recipe = dataclasses.replace(self, **changes)
        if 0 < recipe.max_side < recipe.block_size:
            raise OptionError(f"--max-side {recipe.max_side} is less than one block of {recipe.block_size}")
        return recipe

    def with_encoding(self, encoding: Encoding, max_side: int) -> Self:
        fields = dataclasses.asdict(encoding)
        return dataclasses.replace(self, recipe=fields.pop("encoder"), max_side=max_side, **fields)

    def differences(self, other: Self) -> list[str]:
        """Such as `--block-size 8 (not 4)`: this recipe's values where the other's differ."""
        theirs = other.settings
        return [
            f"{RECIPE_OPTIONS[name].flag} {value} (not {theirs[name]})"
            for name, value in self.settings.items()
            if theirs.get(name, value) != value
        ]


RECIPE_OPTIONS = {
    **options_of(Recipe),
    "colors": Option("colors", int, "Codewords for each colour codebook.", 64, **_WORDS),
}
#: Those that decide a compressed stream.
STREAM_OPTIONS = [
    RECIPE_OPTIONS[name] for name in ("recipe", "block_size", "kernel", "colony_passes", "max_side")
]
