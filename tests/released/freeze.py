"""`python -m tests.released.freeze` stores the indexes of a new format. Those that exist never change."""

import tempfile
from pathlib import Path

import btc_dask
from btc_dask.recipes.registry import recipe_options
from btc_dask.store.manifest import FORMAT
from examples.drawings import KINDS, cut_out, draw

FOLDER = Path(__file__).parent / f"format-{FORMAT}"


def main() -> None:
    photos = FOLDER / "photos"
    photos.mkdir(parents=True)
    for kind in KINDS:
        draw(kind, "red", 1).reduce(2).quantize(32).save(photos / f"{kind}.png", optimize=True)
    cut_out("hats", "blue", 2).reduce(4).save(photos / "cut-out.png", optimize=True)
    draw("shoes", "green", 3).save(photos / "baseline.jpg", quality=40)
    draw("bags", "brown", 4).resize((1040, 1040)).save(
        photos / "progressive.jpg", quality=15, progressive=True
    )
    rows = "".join(
        f"{at:03d},{path.name},p{at // 2},{at}.5\n" for at, path in enumerate(sorted(photos.iterdir()))
    )
    with tempfile.TemporaryDirectory() as folder:  # So that the records name no developer's folders.
        table = Path(folder, "items.csv")
        table.write_text(f"id,path,sku,price\n{rows}007,gone.jpg,p9,\n")
        for path in photos.iterdir():
            Path(folder, path.name).write_bytes(path.read_bytes())
        for recipe in recipe_options()["recipe"].choices:
            btc_dask.build_index(table, FOLDER / recipe, recipe=recipe, product_column="sku")
        (photos / "items.csv").write_text(table.read_text())


if __name__ == "__main__":
    main()
