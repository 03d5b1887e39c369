"""The whole `index` command on full-size shop photos, beside hashes and bare decoding on the same cores."""

import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from PIL import Image, JpegImagePlugin

from benchmarks import peers
from benchmarks.harness import CORES, command, fresh, parser, report, timed


def repeated(data: Path, work: Path, count: int, *, baseline: bool) -> Path:
    """Hard links. A first build decodes every file, equal or not."""
    folder, pool = work / f"originals-{count}-{baseline}", work / f"originals-{baseline}"
    pool.mkdir(parents=True, exist_ok=True)
    for original in (data / "catalog_originals").glob("*.jpg"):
        if (copy := pool / original.name).exists():
            continue
        copy.write_bytes(original.read_bytes())
        if baseline:
            with Image.open(original) as photo:
                photo.save(copy, qtables=photo.quantization, subsampling=JpegImagePlugin.get_sampling(photo))
    files = sorted(pool.iterdir())
    folder.mkdir(exist_ok=True)
    for number in range(len(os.listdir(folder)), count):
        os.link(files[number % len(files)], folder / f"{number:06d}.jpg")
    return folder


def decode_an_eighth(path: Path) -> None:
    with Image.open(path) as image:
        image.draft(None, (image.width // 8, image.height // 8))
        image.load()


def rate(work: Callable[[Path], object], paths: list[Path]) -> float:
    """Images a second. Starting the processes and listing the files are not counted."""
    with ProcessPoolExecutor(CORES) as pool:
        list(pool.map(work, paths[:20]))
        return len(paths) / timed(lambda: list(pool.map(work, paths, chunksize=35)))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--images", type=int, default=20_000)
    options, rows = arguments.parse_args(), []
    rivals = {"Pillow 1/8": decode_an_eighth, "OpenCV HSV": peers.hsv_histogram, "pHash": peers.phash}
    for baseline in (False, True):
        folder = repeated(options.data, options.work, options.images, baseline=baseline)
        index, sample = options.work / "index", sorted(folder.iterdir())[:1400]
        command("index", folder, fresh(index), "--limit", 8)  # Compiles.
        for flags in ([], ["--workers", CORES]):
            ours = options.images / command("index", folder, fresh(index), *flags).seconds
            theirs = {name: rate(work, sample) for name, work in rivals.items()}
            row = {
                "JPEGs": "baseline" if baseline else "progressive",
                "on": "processes" if flags else "threads",
            }
            ratios = {name: f"{ours / one:.2f}x of {one:,.0f}" for name, one in theirs.items()}
            rows.append({**row, "images/s": round(ours), **ratios})
    report(f"{options.images:,} full-size shop photos", rows)


if __name__ == "__main__":
    main()
