"""`python -m tests.released.freeze format-NAME RECIPE...` stores indexes, which then never change."""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image

import btc_dask
from examples.drawings import cut_out, draw
from tests.edits import EDITS, packshot


def main(name: str, *recipes: str) -> None:
    stored = Path(__file__).parent / name
    photos = stored / "photos"
    photos.mkdir(parents=True)
    for seed, edit in enumerate(["white bars", "black all round", "a corner badge", "a shop's name"]):
        edited = Image.open(io.BytesIO(EDITS[edit](packshot(seed, "#ebe9e6"))))
        edited.reduce(2).quantize(32).save(photos / f"edited-{seed}.png", optimize=True)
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
        for recipe in recipes:
            btc_dask.build_index(table, stored / recipe, recipe=recipe, product_column="sku")
        (photos / "items.csv").write_text(table.read_text())


if __name__ == "__main__":
    main(*sys.argv[1:])
