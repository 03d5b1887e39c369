"""Index a shop and search it. With no argument it draws a shop; or name a folder of your own photos."""

import argparse
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from drawings import draw, draw_shop

import btc_dask

WANTED = [("shoes", "red"), ("hats", "green"), ("watches", "brown")]


def run(*arguments: object) -> None:
    words = [str(argument) for argument in arguments]
    print(f"\n$ btc-dask {shlex.join(words)}", flush=True)
    if code := subprocess.run([sys.executable, "-m", "btc_dask", *words], check=False).returncode:
        sys.exit(code)


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("photos", nargs="?", type=lambda text: Path(text).expanduser())
    photos, out = arguments.parse_args().photos, Path("demo-output")
    index, page = out / "index", out / "gallery.html"
    shutil.rmtree(index, ignore_errors=True)
    run("index", photos or draw_shop(out / "shop"), index)
    if photos:
        ids = btc_dask.open_index(index).items["id"].compute().tolist()
        queries = [f"--id={one}" for one in ids[:: -(-len(ids) // len(WANTED))]]
    else:
        queries = [out / "queries"]
        queries[0].mkdir(exist_ok=True)
        for kind, colour in WANTED:  # None of these is in the shop.
            draw(kind, colour, seed=99).save(queries[0] / f"{kind}.jpg", quality=90)
    run("search", index, *queries, "--top", 5, "--html", page)
    print(f"\nOpen {page.resolve().as_uri()} to see these results.")


if __name__ == "__main__":
    main()
