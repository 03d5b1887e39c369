"""What revision 2 of `product` costs beside revision 1, in precision and in the rate of extraction."""

from functools import partial

import btc_dask
from benchmarks.harness import fresh, parser, report, timed
from btc_dask.indexing.build import build
from btc_dask.indexing.choices import FeatureChoice
from btc_dask.recipes.product.recipe import PRODUCT_RECIPES
from btc_dask.storage.location import Location

#: A photo set, its label and L.
TRIALS = [
    ("catalog", "look", 10),
    ("apparel", "look", 10),
    ("furniture", "type", 10),
    ("grocery", "folder", 5),
    ("corel1k", "folder", 20),
    ("vistex640", "folder", 15),
]


def main() -> None:
    options, rows = parser(__doc__).parse_args(), []
    for name, label, top in TRIALS:
        folder, row, extractors = options.data / name, {"set": f"{name} by {label}, L={top}"}, []
        source = folder if label == "folder" else folder / "items.csv"
        for recipe in PRODUCT_RECIPES:
            path = fresh(options.work / "revision")
            build(Location.parse(source), Location.parse(path), {}, FeatureChoice(recipe, None, reuse=False))
            index = btc_dask.open_index(path)
            row[f"revision {recipe.revision}"] = round(
                index.evaluate(label, top, queries=10_000).precision, 4
            )
            extractors.append(index._extractor)
        files = [one.read_bytes() for one in sorted(folder.glob("*/*.*"))[:600]]
        # In turn for each photo, since the machine's speed drifts. Listing and writing would dilute the cost.
        times = [[timed(partial(extract, file)) for extract in extractors * 5] for file in files]
        old, new = (sum(min(one[at::2]) for one in times) for at in (0, 1))
        rows.append(row | {"rate of revision 2": f"{old / new:.1%}"})
    report("Precision, and the rate from a file's bytes to its row", rows)


if __name__ == "__main__":
    main()
