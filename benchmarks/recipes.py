"""Which recipe suits which pictures: precision, and finding edited copies, beside pHash and DINOv2-small."""

import importlib.util
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.spatial.distance import cdist

import btc_dask
from benchmarks import peers
from benchmarks.harness import fresh, parser, report
from btc_dask.codec.settings import ENCODERS
from tests.edits import EDITS, same_photos

#: A photo set, a label and L.
TRIALS = [
    *(("catalog", label, 10) for label in ("look", "type", "colour")),
    ("grocery", "folder", 5),
    ("corel1k", "folder", 20),
    ("vistex640", "folder", 15),
]


def items_of(data: Path, name: str) -> pd.DataFrame:
    """Sorted by path."""
    if name == "catalog":
        items = pd.read_csv(data / name / "items.csv", dtype=str).sort_values("path", ignore_index=True)
        return items.assign(path=[data / name / path for path in items["path"]])
    paths = sorted(path for path in (data / name).glob("*/*") if path.suffix in {".jpg", ".png"})
    ids = [str(path.relative_to(data / name)) for path in paths]
    return pd.DataFrame({"id": ids, "path": paths, "folder": [path.parent.name for path in paths]})


def build(data: Path, work: Path, name: str, recipe: str) -> btc_dask.Index:
    path = fresh(work / f"recipes-{name}-{recipe}")
    btc_dask.build_index(data / name / "items.csv" if name == "catalog" else data / name, path, recipe=recipe)
    return btc_dask.open_index(path).persist()


def precision(distances: np.ndarray, labels: pd.Series, top: int) -> float:
    np.fill_diagonal(distances, np.inf)
    classes = labels.factorize()[0]
    return (classes[distances.argsort(axis=1, kind="stable")[:, :top]] == classes[:, None]).mean()


def peer_distances(items: pd.DataFrame, name: str, work: Path) -> dict[str, np.ndarray]:
    hashes = np.stack([peers.phash(path) for path in items["path"]])
    found, kept = {"pHash": cdist(hashes, hashes, "hamming")}, work / f"dinov2-{name}.npy"
    if not kept.exists() and importlib.util.find_spec("transformers"):
        np.save(kept, peers.dinov2(list(items["path"])))
    return found | ({"DINOv2-small": cdist(*[np.load(kept)] * 2)} if kept.exists() else {})


def copies_found(index: btc_dask.Index, items: pd.DataFrame, originals: Path | None) -> dict[str, str]:
    """The share that finds its original first; and that, or another listing of the same photo."""
    photos, ids = [Image.open(path).convert("RGB") for path in items["path"]], items["id"]
    photo_of = dict(zip(ids, same_photos(tuple(items["path"])), strict=True))

    def shares(copies: list, own: list[str]) -> str:
        pairs = list(zip(index.search(copies, top=1)["id"], own, strict=True))
        strict, fair = np.mean([(a == b, photo_of[a] == photo_of[b]) for a, b in pairs], axis=0)
        return f"{strict:.1%} / {fair:.1%}"

    found = {name: shares(list(map(edit, photos)), list(ids)) for name, edit in EDITS.items()}
    files = sorted(originals.glob("*.jpg")) if originals else []
    return found | ({"full size": shares(files, [file.stem for file in files])} if files else {})


def main() -> None:
    options = parser(__doc__).parse_args()
    data, work, table, copies = options.data, options.work, {}, {}
    work.mkdir(parents=True, exist_ok=True)
    for name in dict.fromkeys(trial[0] for trial in TRIALS):
        items = items_of(data, name)
        indexes = {recipe: build(data, work, name, recipe) for recipe in ("product", *ENCODERS)}
        others = peer_distances(items, name, work)
        for _, label, top in (trial for trial in TRIALS if trial[0] == name):
            scores = {recipe: index.evaluate(label, top).precision for recipe, index in indexes.items()}
            scores |= {peer: precision(distances, items[label], top) for peer, distances in others.items()}
            scores["product, tuned"] = indexes["product"].tune(label, top).after
            for method, score in scores.items():
                table.setdefault(method, {"method": method})[f"{name} {label} @{top}"] = round(
                    float(score), 3
                )
        for recipe in {"catalog": ["product", "edbtc"], "grocery": ["product"]}.get(name, []):
            originals = data / "catalog_originals" if name == "catalog" else None
            copies[f"{recipe} on {name}"] = copies_found(indexes[recipe], items, originals)
    report("Precision, query left out; tuned figures are on held-out queries", list(table.values()))
    rows = pd.DataFrame(copies).fillna("").rename_axis("copy").reset_index().to_dict("records")
    report("An edited copy finds first: its original / that or the same photo listed twice", rows)


if __name__ == "__main__":
    main()
