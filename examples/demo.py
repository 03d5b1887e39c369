"""Index a shop and search it. With no argument it draws a shop; or name a folder of your own photos."""

import argparse
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from drawings import draw, draw_shop
from PIL import Image, ImageDraw, ImageOps

import btc_dask

TOP, CELL = 5, 170


def run(*arguments: object) -> None:
    words = [str(argument) for argument in arguments]
    print(f"\n$ btc-dask {shlex.join(words)}", flush=True)
    if code := subprocess.run([sys.executable, "-m", "btc_dask", *words], check=False).returncode:
        sys.exit(code)


def contact_sheet(index: btc_dask.Index, queries: list[Path], photos: Path) -> Image.Image:
    """A row for each query: the query, then what was found."""
    sheet = Image.new("RGB", ((TOP + 1) * CELL + 20, len(queries) * CELL), "white")
    pen = ImageDraw.Draw(sheet)
    for row, query in enumerate(queries):
        hits = index.search(query, top=TOP)
        found = [(photos / hit.id, f"distance {hit.distance:.1f}") for hit in hits.itertuples()]
        for column, (path, caption) in enumerate([(query, "query"), *found]):
            left, top = column * CELL + 20 * (column > 0), row * CELL
            if path.is_file() and path.suffix.lower() in Image.registered_extensions():
                with Image.open(path) as photo:
                    upright = ImageOps.exif_transpose(photo).convert("RGBA")
                thumbnail = ImageOps.pad(upright, (CELL - 10, CELL - 30))
                sheet.paste(thumbnail, (left + 5, top + 5), thumbnail)
            pen.text((left + CELL // 2, top + CELL - 14), caption, "black", anchor="mm", font_size=13)
    pen.line((CELL + 10, 10, CELL + 10, sheet.height - 10), "grey")
    return sheet


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("photos", nargs="?", type=lambda text: Path(text).expanduser())
    photos, out = arguments.parse_args().photos, Path("demo-output")
    index = out / "index"
    shutil.rmtree(index, ignore_errors=True)
    print("The first run compiles the kernels, which takes some seconds.")
    if photos:
        run("index", photos, index)
        ids = btc_dask.open_index(index).items["id"].compute().tolist()
        chosen = ids[:: -(-len(ids) // 4)]
        run("search", index, "--id", chosen[0], "--top", TOP)
        queries = [photos / one for one in chosen if (photos / one).is_file()]
    else:
        photos = out / "shop"
        run("index", draw_shop(photos), index)
        wanted = [("shoes", "red"), ("hats", "green"), ("watches", "brown"), ("bags", "blue")]
        queries = [out / f"query-{kind}.jpg" for kind, _ in wanted]
        for query, (kind, colour) in zip(queries, wanted, strict=True):
            draw(kind, colour, seed=99).save(query, quality=90)  # None of these is in the shop.
        run("search", index, queries[0], "--top", TOP)
        run("evaluate", index, "--label", "kind", "--top", TOP)
    if queries:
        contact_sheet(btc_dask.open_index(index), queries, photos).save(out / "results.png")
        print(f"\nThe results of {len(queries)} searches are pictured in {out / 'results.png'}")


if __name__ == "__main__":
    main()
