"""What `duplicates` groups, beside pHash and PDQ: real look-alikes, and copies planted in each shop."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

import btc_dask
from benchmarks import peers
from benchmarks.harness import fresh, parser, report
from tests.edits import plant, score

#: The first so many of each shop's shuffled photos chose the thresholds, and the next ones are copied here.
_SEEN, _COPIES = 400, 560
#: PDQ's makers suggest 31 of 256 bits. Past 2 of its 64, most of pHash's groups here are wrong.
_HASHES = {"pHash": (peers.phash, 2), "PDQ": (peers.pdq, 31)}


def groups_by_each(folder: Path, options: argparse.Namespace) -> Iterator[tuple[str, pd.Series]]:
    for recipe in options.recipes:
        btc_dask.build_index(folder, fresh(options.work / "index"), recipe=recipe)
        yield recipe, btc_dask.open_index(options.work / "index").duplicates().set_index("id")["group"]
    paths = sorted(folder.iterdir())
    for name, (hashed, bits) in _HASHES.items():
        signs = np.stack([np.atleast_2d(hashed(path)) for path in paths]).astype(np.float32) * 2 - 1
        agreement = np.max([signs[:, 0] @ signs[:, turn].T for turn in range(signs.shape[1])], axis=0)
        labels = connected_components((signs.shape[2] - agreement) / 2 <= bits, directed=False)[1]
        yield name, pd.Series(labels, [path.name for path in paths])


def twins(options: argparse.Namespace) -> Iterator[dict]:
    pairs = pd.read_csv(options.data / "twins/pairs.csv")
    for method, groups in groups_by_each(options.data / "twins/images", options):
        found = (pairs["a"].map(groups) == pairs["b"].map(groups)).groupby(pairs["same"]).agg(["sum", "size"])
        cells = (f"{count} of {size} ({count / size:.1%})" for count, size in found.to_numpy())
        yield {"method": method, **dict(zip(["different pairs", "same pairs"], cells, strict=True))}


def planted_in(shop: str, options: argparse.Namespace) -> list[dict]:
    paths, scores = sorted((options.data / shop).glob("*/*.jpg")), {}
    originals = np.random.default_rng(0).permutation(len(paths))[_SEEN : _SEEN + _COPIES]
    for shift in range(options.rounds):
        planted = plant(paths, folder := fresh(options.work / "planted"), originals, shift)
        for method, groups in groups_by_each(folder, options):
            scores.setdefault(method, []).append(score(planted, groups))
    columns = {}
    for method, found in scores.items():
        grouped, right = map(pd.concat, zip(*found, strict=True))
        shares = grouped.groupby(level=0, sort=False).mean().to_dict() | {"members right": right.mean()}
        columns[method] = {edit: f"{share:.1%}" for edit, share in shares.items()}
    return pd.DataFrame(columns).reset_index(names="edit").to_dict("records")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--shops", nargs="*", default=["catalog", "apparel", "furniture", "grocery"])
    arguments.add_argument("--recipes", nargs="+", default=["product", "edbtc"])
    arguments.add_argument("--rounds", type=int, default=5, help="each gives a photo another edit")
    options = arguments.parse_args()
    report("twins: pairs that are grouped", list(twins(options)))
    for shop in options.shops:
        report(f"{shop}: copies that are grouped with their original", planted_in(shop, options))


if __name__ == "__main__":
    main()
