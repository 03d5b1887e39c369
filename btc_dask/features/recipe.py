"""A recipe: the one frozen value that decides an image's features."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

from btc_dask.codec.settings import BLOCK_SIZES, DIFFUSION_KERNELS, ENCODERS, Encoding
from btc_dask.errors import OptionError
from btc_dask.options import option, options_of

#: Names the code that turns a recipe and codebooks into features. An index keeps its revision.
REVISION = 1
DISTANCES = ("canberra", "l1", "l2", "chi2")

PRODUCT = "product"
#: The product recipe's `shape` has a bin for each direction in each cell of the left half, and its
#: `texture` one for each roughness at each contrast.
SHAPE_ROWS, SHAPE_COLUMNS, CONTRAST_LEVELS, ROUGHNESS_LEVELS = 8, 3, 8, 4

_WORDS: dict[str, Any] = {"low": 4, "high": 256, "metavar": "N"}
_ONLY_FOR = {
    "block_size": ENCODERS,
    "kernel": ("edbtc",),
    "colony_passes": ("bacobtc",),
    "colors": (PRODUCT,),
    "colors_min": ENCODERS,
    "colors_max": ENCODERS,
}
_PAPER_DEFAULTS: dict[str, Any] = {"max_side": 384, "patterns": 256}


@dataclass(frozen=True)
class Recipe:
    """The defaults are the product recipe's. Get another with `Recipe().changed({"recipe": name})`."""

    recipe: str = option(PRODUCT, "How an image becomes features.", choices=(PRODUCT, *ENCODERS))
    block_size: int = option(4, "The side of a block in the papers' recipes.", choices=BLOCK_SIZES)
    kernel: str = option(
        "floyd-steinberg", "EDBTC's error-diffusion kernel.", choices=tuple(DIFFUSION_KERNELS)
    )
    colony_passes: int = option(0, "BACOBTC's passes with re-estimated colours.", low=0, high=16, metavar="N")
    max_side: int = option(
        128, "Reduce images to this long side (384 in the papers' recipes); 0 never does.", low=0, metavar="N"
    )
    colors: int = option(128, "Colour codewords (64 for each colour in the papers' recipes).", **_WORDS)
    colors_min: int = option(64, "The papers' codewords for the low colours alone.", **_WORDS)
    colors_max: int = option(64, "The papers' codewords for the high colours alone.", **_WORDS)
    patterns: int = option(8, "Edge directions (256 bitmap codewords in the papers' recipes).", **_WORDS)
    seed: int = option(0, "Seeds the training sample.", low=0, high=2**32 - 1, metavar="N")
    revision: int = REVISION

    @property
    def is_product(self) -> bool:
        return self.recipe == PRODUCT

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.recipe, self.block_size, self.kernel, self.colony_passes)

    @property
    def parts(self) -> dict[str, slice]:
        """Each part's columns in a feature row."""
        widths = {"chf_min": self.colors_min, "chf_max": self.colors_max, "bhf": self.patterns}
        if self.is_product:
            widths = {
                "color": self.colors,
                "shape": SHAPE_ROWS * SHAPE_COLUMNS * self.patterns,
                "texture": CONTRAST_LEVELS * ROUGHNESS_LEVELS,
            }
        stops = accumulate(widths.values())
        return {part: slice(stop - widths[part], stop) for part, stop in zip(widths, stops, strict=True)}

    @property
    def bins(self) -> int:
        return max(part.stop for part in self.parts.values())

    @property
    def companded(self) -> bool:
        """Whether a byte holds a feature's square root. The product recipe's features are roots already."""
        return not self.is_product

    @property
    def training_images(self) -> int:
        """Each is decoded twice. One colour codebook needs fewer than the papers' three."""
        return 300 if self.is_product else 1000

    @property
    def default_distance(self) -> str:
        return "l2" if self.is_product else "canberra"

    @property
    def default_weights(self) -> dict[str, float]:
        return dict.fromkeys(self.parts, 1.0)

    @property
    def settings(self) -> dict[str, Any]:
        """The options that apply to this recipe, with their values."""
        return {
            name: getattr(self, name)
            for name in options_of(self)
            if self.recipe in _ONLY_FOR.get(name, [self.recipe])
        }

    def changed(self, named: Mapping[str, Any]) -> Self:
        """This recipe with the named options replaced. They are already checked one by one."""
        changes, base = dict(named), self
        name = changes.get("recipe", self.recipe)
        if self.is_product != (name == PRODUCT):  # The two families' sizes mean different things.
            base = type(self)(
                seed=self.seed, revision=self.revision, **_PAPER_DEFAULTS if self.is_product else {}
            )
        if name != PRODUCT and (colors := changes.pop("colors", None)):
            changes = {"colors_min": colors, "colors_max": colors, **changes}
        for key, owners in _ONLY_FOR.items():
            declared = RECIPE_OPTIONS[key]
            if name not in owners and changes.setdefault(key, declared.default) != declared.default:
                raise OptionError(
                    f"{declared.flag} applies to --recipe {', '.join(owners)}, not to {name}; "
                    "name that recipe too, and --retrain if the index exists"
                )
        recipe = dataclasses.replace(base, **changes)
        if 0 < recipe.max_side < recipe.block_size:
            raise OptionError(f"--max-side {recipe.max_side} is less than one block of {recipe.block_size}")
        return recipe

    def with_encoding(self, encoding: Encoding, max_side: int) -> Self:
        fields = dataclasses.asdict(encoding)
        return dataclasses.replace(self, recipe=fields.pop("encoder"), max_side=max_side, **fields)

    def differences(self, other: Self) -> list[str]:
        """Such as `--block-size 8 (not 4)`: this recipe's values where the other's differ."""
        theirs = other.settings if self.is_product == other.is_product else {"recipe": other.recipe}
        return [
            f"{RECIPE_OPTIONS[name].flag} {value} (not {theirs[name]})"
            for name, value in self.settings.items()
            if theirs.get(name, value) != value
        ]


RECIPE_OPTIONS = options_of(Recipe)
#: Those that decide a compressed stream.
STREAM_OPTIONS = [
    dataclasses.replace(RECIPE_OPTIONS["recipe"], help="The encoder.", default="edbtc", choices=ENCODERS),
    dataclasses.replace(RECIPE_OPTIONS["block_size"], help="The side of a block, in pixels."),
    RECIPE_OPTIONS["kernel"],
    RECIPE_OPTIONS["colony_passes"],
    dataclasses.replace(RECIPE_OPTIONS["max_side"], help="Reduce the image to this long side.", default=0),
]
