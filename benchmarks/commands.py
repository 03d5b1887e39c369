"""Every command and call, with each recipe, small and large, through each interface."""

import io
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
import zarr
from PIL import Image

import btc_dask
from benchmarks import interfaces, unseen
from benchmarks.harness import CORES, fresh, parser, timed
from benchmarks.interfaces import Case
from benchmarks.peers import decoding_seconds
from btc_dask.recipes.registry import newest, recipe_options

_TOP, _QUERIES = 20, 2000  # The commands' defaults.


def writing_cases(photos: Path, path: Path, recipe: str) -> Iterator[Case]:
    files = sorted(photos.rglob("*.jpg"))

    def list_files() -> None:
        for folder in os.scandir(photos):
            for entry in os.scandir(folder):
                entry.stat()

    def build() -> None:
        btc_dask.build_index(photos, path, recipe=recipe)

    call, side = ["index", photos, path, "--recipe", recipe], newest(recipe).max_side
    decoding = "Pillow's decode", lambda: decoding_seconds(files, side)
    yield Case("index", call, build, *decoding, lambda: fresh(path))
    yield Case("index, no change", call, build, "listing the files", lambda: timed(list_files))


def ranking_cases(path: Path, work: Path, photo: Path) -> Iterator[Case]:
    """FAISS has the matrix in memory, and its L2 is cheaper than the papers' Canberra distance."""
    index = btc_dask.open_index(path)
    matrix, item = index.features.compute(), index.items["id"].compute().iloc[-1]
    flat = faiss.IndexFlatL2(matrix.shape[1])
    flat.add(matrix)
    faiss.omp_set_num_threads(CORES)

    def beside(queries: int) -> tuple[str, object]:
        return f"FAISS L2, {queries:,} at once", lambda: timed(lambda: flat.search(matrix[:queries], _TOP))

    sampled, page = min(_QUERIES, len(index)), work / "page.html"
    out, label = work / "out.parquet", ["--label", "folder"]
    yield Case("search", ["search", path, photo], lambda: index.search(photo), *beside(1))
    yield Case("search --id", ["search", path, "--id", item], lambda: index.search(ids=[item]), *beside(1))
    call = ["search", path, photo, "--where", "folder!=x"]
    yield Case("search --where", call, lambda: index.search(photo, where="folder!=x"), *beside(1))
    call, thumbnails = ["search", path, photo, "--html", page], "Pillow's thumbnails"
    yield Case(
        "search --html", call, lambda: index.search(photo, html=page), thumbnails, lambda: _thumbs(photo)
    )
    yield Case("evaluate", ["evaluate", path, *label], lambda: index.evaluate("folder"), *beside(sampled))
    yield Case("tune", ["tune", path, *label], lambda: index.tune("folder"), *beside(sampled))
    every = beside(len(index))
    yield Case("neighbors", ["neighbors", path, out], lambda: index.write_neighbors(out), *every)
    call = ["neighbors", path, out, "--approximate"]
    yield Case("neighbors --approximate", call, lambda: index.write_neighbors(out, approximate=True), *every)
    yield Case("duplicates", [], index.duplicates, *every)
    index.duplicates(out)
    yield Case("duplicates, again", ["duplicates", path, out], lambda: index.duplicates(out), *every)


def _thumbs(photo: Path) -> float:
    def make() -> None:
        with Image.open(photo) as image:
            image.thumbnail((240, 240))
            image.save(io.BytesIO(), "JPEG")

    return sum(timed(make) for _ in range(_TOP + 1))


def storage_cases(path: Path) -> Iterator[Case]:
    index = btc_dask.open_index(path)
    summary, files = index.info(), [file for file in path.rglob("*") if file.is_file()]
    checksums = "reading and CRC-32", lambda: timed(lambda: [zlib.crc32(file.read_bytes()) for file in files])
    array = "zarr", lambda: timed(lambda: zarr.open(summary.features, mode="r")[:].astype(np.float32))
    blank = Image.new("L", (8, 8))  # On a Client, `persist` is done only once a search is.
    table = "pandas", lambda: timed(lambda: pd.read_parquet(summary.table))
    yield Case("info", ["info", path], lambda: btc_dask.open_index(path).info(), *table)
    yield Case("verify", ["verify", path], index.verify, *checksums)
    yield Case("features", [], lambda: index.features.compute(), *array)
    yield Case("items", [], lambda: index.items.compute(), *table)
    yield Case("persist", [], lambda: index.persist().search(blank), *array)
    btc_dask.build_index(summary.source, path, host_connections=8)  # A second version, to go back from.
    yield Case("rollback", ["rollback", path, 1], lambda: btc_dask.rollback(path, 1), *checksums)


def codec_cases(photo: Path, work: Path, recipe: str) -> Iterator[Case]:
    stream, picture = work / "stream.npz", work / "picture.png"

    def convert(source: Path, kind: str) -> float:
        return timed(lambda: Image.open(source).save(io.BytesIO(), kind))

    yield Case(
        "compress",
        ["compress", photo, stream, "--recipe", recipe],
        lambda: btc_dask.compress(photo, stream, recipe=recipe),
        "Pillow, to JPEG",
        lambda: convert(photo, "JPEG"),
    )
    yield Case(
        "decompress",
        ["decompress", stream, picture],
        lambda: btc_dask.decompress(stream, picture),
        "Pillow, to PNG",
        lambda: convert(photo, "PNG"),
    )


def every_case(data: Path, work: Path, recipe: str, images: int) -> Iterator[Case]:
    """Later cases read what earlier ones wrote."""
    path, query, large = work / "index", work / "query.jpg", work / "large.jpg"
    unseen.collage(data, images)[0].save(query)
    unseen.collage(data, images, (2000, 3000))[0].save(large)
    yield from writing_cases(unseen.photos(data, work, images), path, recipe)
    yield from ranking_cases(path, work, query)
    yield from storage_cases(path)
    if recipe != "product":
        yield from codec_cases(large if images > 1000 else query, work, recipe)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sizes", type=int, nargs="+", default=[500, 10_000])
    arguments.add_argument("--recipes", nargs="+", default=recipe_options()["recipe"].choices)
    options, results = arguments.parse_args(), []
    with interfaces.cluster() as client:
        for recipe in options.recipes:
            interfaces.warm_up(every_case(options.data, options.work, recipe, 200), client)
            for images in options.sizes:
                cases = every_case(options.data, options.work, recipe, images)
                results += interfaces.compare(f"{recipe}, {images:,} images", cases, client)
    interfaces.report_gaps(results)


if __name__ == "__main__":
    main()
