"""The options of searching, evaluating and tuning."""

from dataclasses import dataclass
from typing import Any

from btc_dask.kernels.parts import DISTANCES
from btc_dask.options import Option, option

VERSION = Option("version", int, "Read this version, not the current one.", low=1, metavar="N")


@dataclass(frozen=True)
class RankOptions:
    top: int = option(20, "How many results to rank for each query.", low=1, metavar="L")
    distance: str | None = option(None, "The distance, if not the index's own.", choices=DISTANCES)
    weights: dict[str, Any] | None = option(
        None,
        "Weights of parts, such as shape=2,color=0. 0 drops a part; one not named keeps its weight.",
        kind=dict,
        metavar="PART=W,...",
    )


@dataclass(frozen=True)
class NeighborOptions(RankOptions):
    top: int = option(20, "How many neighbours to list for each item.", low=1, high=1000, metavar="L")
    same: tuple[str, ...] = option(
        (), "Keep neighbours to items with the same value here.", kind=str, metavar="COLUMN", repeatable=True
    )
    approximate: bool = option(False, "Compare each item only with likely candidates, and report the recall.")


@dataclass(frozen=True)
class DuplicateOptions:
    threshold: float | None = option(
        None,
        "Compare the pixels only of photos whose features are within this distance.",
        kind=float,
        low=0,
        high=100,
        metavar="D",
    )


@dataclass(frozen=True)
class LabelOptions(RankOptions):
    include_query: bool = option(False, "Count a query among its own results, as the papers do.")
    queries: int = option(2000, "Sample this many queries from a larger index.", low=1, metavar="N")
    seed: int = option(0, "Seeds every random choice.", low=0, high=2**32 - 1, metavar="N")


@dataclass(frozen=True)
class TuneOptions(LabelOptions):
    particles: int = option(30, "The size of the swarm.", low=2, high=10_000, metavar="N")
    iterations: int = option(100, "How many times the swarm moves.", low=1, high=100_000, metavar="N")
    runs: int = option(1, "Run this many swarms, and report their spread.", low=1, high=1000, metavar="N")
    apply: bool = option(False, "Publish the weights as a new version, unless they do worse.")
