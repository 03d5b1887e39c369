"""Precision and recall at L (equations 18 to 21 of the EDBTC paper), from the same scan as a search."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from dask.delayed import Delayed
from numpy.typing import NDArray

from btc_dask.kernels.distances import Metric
from btc_dask.kernels.sampling import Sample
from btc_dask.kernels.topl import NO_OWNER, Integers
from btc_dask.runtime.results import Result
from btc_dask.search.ranking import check_size, rank
from btc_dask.search.settings import LabelOptions

_CURVE_DEPTH = 100


@dataclass(frozen=True)
class Evaluation(Result):
    #: Means over the queries, at L = `top`, from 0 to 1. Recall is the papers' ARR.
    precision: float
    recall: float
    queries: int
    top: int
    label: str
    include_query: bool
    distance: str
    weights: dict[str, float]
    #: For each class among the queries: `label`, `items`, `queries`, `precision` and `recall`.
    classes: list[dict[str, Any]]
    #: On request, for each part and for "all": `precision` and `recall` at L = 1, 2, ...
    curves: dict[str, dict[str, list[float]]]


@dataclass(frozen=True)
class Protocol:
    """Labelled blocks, queries from them, and the rule for a query's own row."""

    blocks: Sequence[Delayed]
    sample: Sample
    class_sizes: Counter[str]
    has_products: bool
    include_query: bool

    @property
    def own(self) -> Integers:
        """The owner that each query leaves out."""
        return np.where(self.include_query, NO_OWNER, self.sample.owners)

    def depth(self, top: int) -> int:
        """How many results a query can have."""
        depth = min(top, self.class_sizes.total() - (not self.include_query))
        check_size(len(self.sample), depth, self.has_products)
        return depth

    def relevant_found(self, metric: Metric, top: int) -> Integers:
        """`(queries, L)`: how many relevant items are among each query's first 1, 2, ... results."""
        ranking = rank(self.blocks, self.sample.rows, self.own, metric, self.depth(top))
        relevant = ranking.is_found
        relevant[relevant] = (
            ranking.found_items["label"].to_numpy() == self.sample.classes[relevant.nonzero()[0]]
        )
        return relevant.cumsum(axis=1)

    def precision(self, metric: Metric, top: int) -> float:
        return float(self.relevant_found(metric, top)[:, -1].mean() / top)


def evaluate(
    protocol: Protocol, label: str, metric: Metric, options: LabelOptions, curves: bool
) -> Evaluation:
    sample = protocol.sample
    sizes = np.array([protocol.class_sizes[name] for name in sample.classes])
    # A query that is alone in its class has nothing to recall, and counts toward precision only.
    relevant = np.where(sizes > (not protocol.include_query), sizes - (not protocol.include_query), np.nan)
    found = protocol.relevant_found(metric, options.top)[:, -1]
    scores = pd.DataFrame(
        {
            "label": sample.classes,
            "items": sizes,
            "precision": found / options.top,
            "recall": found / relevant,
        }
    )
    classes = scores.groupby(["label", "items"]).agg(
        queries=("precision", "size"), precision=("precision", "mean"), recall=("recall", "mean")
    )
    metrics = {**{part: metric.only(part) for part in metric.weights}, "all": metric} if curves else {}
    return Evaluation(
        precision=float(scores["precision"].mean()),
        recall=float(np.nan_to_num(scores["recall"].mean())),
        queries=len(sample),
        top=options.top,
        label=label,
        include_query=protocol.include_query,
        distance=metric.distance,
        weights=dict(metric.weights),
        classes=classes.reset_index().replace(np.nan, None).to_dict("records"),  # type: ignore[arg-type]
        curves={
            name: _curve(protocol.relevant_found(one, max(options.top, _CURVE_DEPTH)), relevant)
            for name, one in metrics.items()
        },
    )


def _curve(found: NDArray[np.int64], relevant: NDArray[np.float64]) -> dict[str, list[float]]:
    precision = found.mean(axis=0) / np.arange(1, found.shape[1] + 1)
    recall = pd.DataFrame(found / relevant[:, None]).mean().fillna(0)
    return {"precision": precision.tolist(), "recall": recall.tolist()}
