"""Edited copies planted in the catalogue: what `duplicates` groups, beside pHash at its best threshold."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import btc_dask
from benchmarks import peers
from benchmarks.harness import fresh, parser, report
from btc_dask.recipes.registry import newest, recipe_options
from tests.edits import EDITS, plant, score


def row(method: str, threshold: float, planted: pd.DataFrame, groups: pd.Series) -> dict:
    grouped, precision = score(planted, groups)
    weakest = grouped.idxmin()
    return {
        "method": method,
        "threshold": round(threshold, 4),
        "copies grouped": f"{grouped.mean():.1%}",
        "pairs right": f"{precision:.1%}",
        "weakest edit": f"{weakest}: {grouped[weakest]:.0%}",
    }


def best_phash(folder: Path, planted: pd.DataFrame) -> dict:
    """The threshold with the best harmonic mean of the two figures."""
    hashes = np.stack([peers.phash(folder / name) for name in planted.index])
    gaps = 64 * cdist(hashes, hashes, "hamming")
    groups = {
        bits: pd.Series(connected_components(gaps <= bits)[1], planted.index) for bits in range(0, 14, 2)
    }
    scores = {bits: score(planted, found) for bits, found in groups.items()}
    best = min(scores, key=lambda bits: 1 / scores[bits][0].mean() + 1 / scores[bits][1])
    return row("pHash", best, planted, groups[best])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--times", type=float, nargs="+", default=[1], help="multiples of the thresholds")
    options, rows = arguments.parse_args(), []
    for name in ("catalog", "grocery"):
        folder = fresh(options.work / "planted")
        planted = plant(sorted((options.data / name).glob("*/*.jpg")), folder, copies=800)
        for recipe in recipe_options()["recipe"].choices:
            threshold = newest(recipe).duplicate_threshold
            btc_dask.build_index(folder, fresh(options.work / "index"), recipe=recipe)
            for times in options.times:
                found = btc_dask.open_index(options.work / "index").duplicates(threshold=threshold * times)
                rows.append(
                    {"photos": name} | row(recipe, threshold * times, planted, found.set_index("id")["group"])
                )
        rows.append({"photos": name} | best_phash(folder, planted))
    report(f"800 copies of {len(EDITS)} kinds", rows)


if __name__ == "__main__":
    main()
