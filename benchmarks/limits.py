"""How soon an image past the limits is refused, that a 200-megapixel JPEG is not, and peak memory."""

import os
import tarfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

import btc_dask
from benchmarks.harness import fresh, parser, peak_memory, report, timed
from btc_dask.limits import MAX_FILE_BYTES
from tests.servers import answer, web_server


def main() -> None:
    options = parser(__doc__).parse_args()
    work, photo = fresh(options.work / "limits"), options.data / "corel1k/bus/300.jpg"
    work.mkdir(parents=True)
    with Image.open(photo) as small:
        small.resize((16_320, 12_240)).save(work / "200-megapixels.jpg")
    Image.new("1", (15_000, 15_000)).save(work / "225-megapixels.png")
    (work / "too-long.jpg").write_bytes(photo.read_bytes())
    os.truncate(work / "too-long.jpg", MAX_FILE_BYTES + 1)
    for name, mode in {"member.tar": "w", "member.tar.gz": "w:gz"}.items():
        with tarfile.open(work / name, mode) as archive:
            archive.add(work / "too-long.jpg", "too-long.jpg")
    with zipfile.ZipFile(work / "member.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(work / "too-long.jpg", "too-long.jpg")

    rows, source, index = [], work / "source", work / "index"
    source.mkdir()
    (source / "photo.jpg").symlink_to(photo.resolve())
    btc_dask.build_index(source, index, recipe="edbtc")
    for path in sorted(work.glob("*.*")):
        (source / path.name).symlink_to(path)
        seconds = timed(lambda: btc_dask.build_index(source, index))
        reasons = btc_dask.open_index(index).failures["reason"].tolist()
        rows.append(
            {"file": path.name, "seconds": round(seconds, 2), "outcome": reasons[0] if reasons else "indexed"}
        )
        (source / path.name).unlink()
    report("A whole update that adds one file", rows)
    report("Ten 100-megapixel RGBA PNGs and 30 photos, with --memory 1GB", _under_a_limit(work, photo))
    report("Long cells and large downloads, with --memory 1GB", _bulky(work, options.data))


def _under_a_limit(work: Path, photo: Path) -> list[dict]:
    source, index, rows = work / "large", work / "large-index", []
    source.mkdir()
    for path in sorted(photo.parent.glob("*.jpg"))[:30]:
        (source / path.name).symlink_to(path.resolve())
    with Image.open(photo) as small:
        small.putalpha(Image.radial_gradient("L").resize(small.size).point(lambda level: 255 * (level < 150)))
    small.resize((10_000, 10_000), Image.Resampling.NEAREST).save(source / "0.png", compress_level=1)
    for number in range(1, 10):
        (source / f"{number}.png").write_bytes((source / "0.png").read_bytes() + bytes(number))
    for place, flags in {"threads": [], "one worker": ["--workers", "1"]}.items():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(fresh(work / "kernels"))}
        for kernels in ("cold", "warm"):
            peak, _ = peak_memory(["index", source, fresh(index), "--memory", "1GB", *flags], environment)
            failed = len(btc_dask.open_index(index).failures)
            rows.append({"on": place, "kernels": kernels, "peak MB": peak // 10**6, "failed": failed})
    return rows


def _bulky(work: Path, data: Path) -> list[dict]:
    photos, random, rows = sorted((data / "apparel/images").resolve().iterdir()), np.random.default_rng(0), []
    for count in (3000, 22_000):
        with (work / f"{count}-descriptions.csv").open("w") as file:
            file.write("id,path,description\n")
            for number in random.permutation(count):
                file.write(f"n{number},{photos[number % len(photos)]},{random.bytes(50_000).hex()}\n")
    with web_server(work) as server:
        large = answer(200, photos[0].read_bytes().ljust(12 * 2**20))
        server.fault = lambda path: large
        (work / "200-urls.csv").write_text(
            "path\n" + "".join(f"{server.url}/{at}.jpg\n" for at in range(200))
        )
        for table in sorted(work.glob("*.csv")):
            for workers in ("0", "1"):
                call = ["index", table, fresh(work / "bulky"), "--memory", "1GB", "--workers", workers]
                peak, _ = peak_memory(call)
                rows.append({"table": table.name, "workers": workers, "peak MB": peak // 10**6})
    return rows


if __name__ == "__main__":
    main()
