"""The whole `index` command on full-size shop photos, beside hashes and bare decoding on the same cores."""

import os
from pathlib import Path

from PIL import Image, JpegImagePlugin

from benchmarks import peers
from benchmarks.harness import CORES, command, fresh, parser, report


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


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--images", type=int, default=20_000)
    arguments.add_argument("--kinds", nargs="+", default=["progressive", "baseline"])
    options = arguments.parse_args()
    for kind in options.kinds:
        folder = repeated(options.data, options.work, options.images, baseline=kind == "baseline")
        index, paths, rows = options.work / "index", sorted(folder.iterdir()), []
        rivals = {"Pillow 1/8": decode_an_eighth}
        if kind == "progressive":  # On all the files they would take ten minutes.
            rivals, paths = rivals | {"OpenCV HSV": peers.hsv_histogram, "pHash": peers.phash}, paths[:1400]
        command("index", folder, fresh(index), "--limit", 8)  # Compiles.
        for place, flags in (("threads", []), ("processes", ["--workers", CORES])):
            ours = options.images / command("index", folder, fresh(index), *flags).seconds
            theirs = {name: len(paths) / peers.on_every_core(work, paths) for name, work in rivals.items()}
            ratios = {name: f"{ours / one:.2f}x of {one:,.0f}" for name, one in theirs.items()}
            rows.append({"on": place, "images/s": round(ours), **ratios})
        report(f"{options.images:,} full-size shop photos, {kind}", rows)


if __name__ == "__main__":
    main()
