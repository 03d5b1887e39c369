"""When two rows are the same photo. Tuned weights say what is similar, and play no part in this.

`make bench ONLY=duplicates` shows what each threshold finds.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from btc_dask.features.distances import Metric, Rows, aligned_spans
from btc_dask.features.product.descriptor import isolation_of
from btc_dask.features.recipe import Recipe

THRESHOLDS = {"product": 0.28, "edbtc": 0.23, "odbtc": 0.22, "bacobtc": 0.21, "btc": 0.20}

#: Exposure moves the colours of one photo, and little else.
_PRODUCT_WEIGHTS = {"color": 0.4, "shape": 1.0, "texture": 0.5}
#: Cluttered photos have shorter `shape` parts, so they all lie closer together.
_REACH_IN_CLUTTER = 0.57


@dataclass(frozen=True)
class Sameness:
    recipe: Recipe
    threshold: float

    @classmethod
    def of(cls, recipe: Recipe, threshold: float | None = None) -> Self:
        return cls(recipe, THRESHOLDS[recipe.recipe] if threshold is None else threshold)

    @property
    def metric(self) -> Metric:
        """The papers' parts count as means over their bins, so that a threshold serves other sizes too."""
        recipe = self.recipe
        means = {name: 1 / (part.stop - part.start) for name, part in recipe.parts.items()}
        weights = _PRODUCT_WEIGHTS if recipe.is_product else means
        return Metric(recipe.default_distance, recipe.parts, weights, recipe.companded)

    def reaches(self, rows: Rows) -> NDArray[np.float32]:
        """For aligned rows. Two are the same photo if their distance is within the reach of both."""
        shares = np.ones(len(rows))
        if self.recipe.is_product:
            start, stop = aligned_spans(self.recipe.parts)[list(self.recipe.parts).index("shape")]
            shares = _REACH_IN_CLUTTER + (1 - _REACH_IN_CLUTTER) * isolation_of(rows[:, start:stop])
        return (self.threshold * shares).astype(np.float32)
