"""The three papers' experiments, each figure beside the published one."""

import itertools
from pathlib import Path

import numpy as np
from PIL import Image

import btc_dask
from benchmarks.harness import fresh, parser, report
from btc_dask.codec.settings import BLOCK_SIZES, ENCODERS
from btc_dask.kernels.distances import EPSILON
from btc_dask.kernels.parts import DISTANCES
from btc_dask.recipes.registry import newest
from tests.figures import grid_and_swarm, mean_psnr

#: Table I of the EDBTC paper: precision at 20 on Corel-1000, for blocks of 4, 8, 16 and 32.
PUBLISHED_KERNELS = {
    "floyd-steinberg": (0.797, 0.772, 0.717, 0.642),
    "jarvis": (0.760, 0.768, 0.721, 0.656),
    "burkes": (0.758, 0.761, 0.702, 0.635),
    "sierra": (0.799, 0.775, 0.725, 0.651),
    "stucki": (0.800, 0.774, 0.727, 0.660),
    "stevenson": (0.802, 0.769, 0.722, 0.656),
}
#: Table 1 of the ODBTC paper, by the size of all three codebooks, on its own 1,552 images.
PUBLISHED_BATIK = {16: 0.9597, 32: 0.9727, 64: 0.9751, 128: 0.9768}
#: L for each set: the paper's, or the size of a class.
TOP = {"corel1k": 20, "vistex640": 16, "batik300": 6}


class Lab:
    def __init__(self, data: Path, work: Path) -> None:
        self.data, self._work, self._built = data, fresh(work / "papers"), {}

    def path(self, name: str, **options: object) -> Path:
        key = (name, *sorted(options.items()))
        if key not in self._built:
            self._built[key] = self._work / str(len(self._built))
            btc_dask.build_index(self.data / name, self._built[key], **{"recipe": "edbtc"} | options)
        return self._built[key]

    def precision(self, name: str, ranking: dict | None = None, **options: object) -> str:
        index = btc_dask.open_index(self.path(name, **options))
        return f"{index.evaluate('folder', TOP[name], include_query=True, **ranking or {}).precision:.3f}"


def lbp_precision(folder: Path, top: int) -> str:
    """The papers' rival: 59 uniform patterns of 8 neighbours, ranked by the same Canberra distance."""
    from skimage.feature import local_binary_pattern

    paths = sorted(folder.glob("*/*"))
    codes = (
        local_binary_pattern(np.asarray(Image.open(path).convert("L")), 8, 1, "nri_uniform") for path in paths
    )
    rows = np.array([np.bincount(one.astype(int).ravel(), minlength=59) / one.size for one in codes])
    labels = np.array([path.parent.name for path in paths])
    return canberra_precision(rows, labels, top, EPSILON)


def canberra_precision(rows: np.ndarray, labels: np.ndarray, top: int, epsilon: float) -> str:
    found = [np.argsort((np.abs(rows - row) / (rows + row + epsilon)).sum(axis=1))[:top] for row in rows]
    return f"{(labels[np.array(found)] == labels[:, None]).mean():.3f}"


def encoders(lab: Lab) -> None:
    def by_size(published: tuple = (), **options: object) -> dict:
        ours = [lab.precision("corel1k", block_size=size, **options) for size in BLOCK_SIZES]
        cells = [
            one + (f" ({theirs:.3f})" if theirs else "")
            for one, theirs in itertools.zip_longest(ours, published)
        ]
        return {f"{size}x{size}": cell for size, cell in zip(BLOCK_SIZES, cells, strict=True)}

    rows = [
        {"encoder": f"edbtc {name}", **by_size(theirs, kernel=name)}
        for name, theirs in PUBLISHED_KERNELS.items()
    ]
    rows += [{"encoder": name, **by_size((0.773,) * (name == "odbtc"), recipe=name)} for name in ENCODERS[1:]]
    report("Corel-1000, precision at 20 (published)", rows)
    seeds = [lab.precision("corel1k", seed=seed) for seed in range(5)]
    report("The same over training seeds, 4x4 Floyd-Steinberg", [{"seeds 0 to 4": " ".join(seeds)}])


def rankings(lab: Lab) -> None:
    parts = [part.name for part in newest("edbtc").parts]
    subsets = [subset for size in (1, 2, 3) for subset in itertools.combinations(parts, size)]
    cases = {
        " + ".join(subset): {"weights": {part: int(part in subset) for part in parts}} for subset in subsets
    }
    cases |= {f"all, {distance}": {"distance": distance} for distance in DISTANCES[1:]}
    rows = [
        {"ranking": case, **{name: lab.precision(name, how) for name in TOP}} for case, how in cases.items()
    ]
    rows.append(
        {
            "ranking": "LBP (scikit-image)",
            **{name: lbp_precision(lab.data / name, top) for name, top in TOP.items()},
        }
    )
    report("Parts and distances: the default EDBTC recipe, Canberra unless named", rows)


def codebooks(lab: Lab) -> None:
    rows = []
    for words in (4, 8, 16, 32, 64, 128, 256):
        sizes = {"colors": words, "patterns": words}
        lent = {"codebooks": lab.path("corel1k", **sizes)}
        rows.append(
            {
                "words": words,
                "corel1k": lab.precision("corel1k", **sizes),
                "vistex640": lab.precision("vistex640", **sizes),
                "vistex640, Corel's codebooks": lab.precision("vistex640", **lent)
                + {64: " (0.9177)", 128: " (0.9255)"}.get(words, ""),
                "batik300, ODBTC": lab.precision("batik300", recipe="odbtc", **sizes)
                + (f" ({PUBLISHED_BATIK[words]})" if words in PUBLISHED_BATIK else ""),
                "batik300, Corel's codebooks": lab.precision("batik300", **lent),
            }
        )
    report("Codebook sizes, the same for all three parts (published)", rows)


def misses(lab: Lab) -> None:
    """What moves the two figures that fall short of the paper's."""
    lent = {"codebooks": lab.path("corel1k", colors=128, patterns=128)}
    cases = {
        "corel1k 4x4": ("corel1k", {}),
        "corel1k 32x32": ("corel1k", {"block_size": 32}),
        "corel1k 32x32, 16 patterns": ("corel1k", {"block_size": 32, "patterns": 16}),
        "vistex640, Corel's 128 words": ("vistex640", lent),
    }
    rows = []
    for case, (name, options) in cases.items():
        index = btc_dask.open_index(lab.path(name, **options))
        features, labels = index.features.compute(), index.items.compute()["folder"].to_numpy()
        by_epsilon = {
            f"ε={one}": canberra_precision(features, labels, TOP[name], one)
            for one in (1e-9, 0.001, 0.01, 0.05)
        }
        rows.append({"case": case, **by_epsilon})
    report("Precision by Canberra's ε, which the papers leave open", rows)
    vistex = btc_dask.open_index(lab.path("vistex640", **lent))
    recalls = {f"L={top}": vistex.evaluate("folder", top, include_query=True) for top in (16, 20, 25)}
    report("VisTex-640's ARR by L", [{top: f"{result.recall:.3f}" for top, result in recalls.items()}])
    worst = sorted(recalls["L=16"].classes, key=lambda one: one["recall"])[:8]
    report("Its worst classes", [{"label": one["label"], "recall": one["recall"]} for one in worst])


def swarm(lab: Lab) -> None:
    rows = []
    batik = {"recipe": "odbtc", "colors": 16, "patterns": 16}
    for name, recipe in {
        "corel1k": {},
        "vistex640": {"colors": 128, "patterns": 128},
        "batik300": batik,
    }.items():
        index = btc_dask.open_index(lab.path(name, **recipe))
        grid, result = grid_and_swarm(index, "folder", TOP[name], include_query=True)
        spread = index.tune("folder", TOP[name], include_query=True, runs=30).spread
        rows.append(
            {
                "set": name,
                "training, equal": f"{result.training_before:.4f}",
                "PSO": f"{result.training_after:.4f}",
                "grid": f"{grid:.4f}",
                "30 runs": f"{spread['worst']:.4f} to {spread['best']:.4f}",
                "held out, equal": f"{result.before:.4f}",
                "held out, PSO": f"{result.after:.4f}",
            }
        )
    report("PSO", rows)


def quality(lab: Lab) -> None:
    photos = sorted(lab.data.glob("corel1k/*/*.jpg"))
    cases = {name: {"recipe": name} for name in ENCODERS} | {
        "bacobtc, 1 pass": {"recipe": "bacobtc", "colony_passes": 1}
    }
    rows = [
        {
            "encoder": name,
            **{f"{size}x{size}": f"{mean_psnr(photos, block_size=size, **how):.2f}" for size in BLOCK_SIZES},
        }
        for name, how in cases.items()
    ]
    report("Mean PSNR on Corel-1000, in dB", rows)


def main() -> None:
    options = parser(__doc__).parse_args()
    lab = Lab(options.data, options.work)
    for experiment in (encoders, rankings, codebooks, misses, swarm, quality):
        experiment(lab)


if __name__ == "__main__":
    main()
