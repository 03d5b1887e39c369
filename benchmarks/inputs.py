"""Large inputs, made from the 1,000 Corel photos."""

import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image, ImageChops, JpegImagePlugin

import btc_dask
from benchmarks.harness import CORES, fresh
from btc_dask.features.companding import compand
from btc_dask.storage import Location
from btc_dask.store import versions
from btc_dask.store.arrays import Matrix, write_chunk
from btc_dask.store.record import Table
from btc_dask.store.snapshot import write_part


def photos(data: Path, work: Path, count: int) -> Path:
    """A folder of distinct JPEGs: the photos shifted and tinted, at their own size and quality."""
    folder, pool = work / f"photos-{count}", work / "thousands"
    copies = [pool / f"{copy:04d}" for copy in range(count // 1000)]
    if missing := [copy for copy in copies if not (copy / ".done").exists()]:
        originals = sorted((data / "corel1k").glob("*/*.jpg"))
        with ProcessPoolExecutor(CORES) as workers:
            list(workers.map(partial(_vary, copies=missing), originals, range(len(originals))))
        for copy in missing:
            (copy / ".done").touch()
    for copy in copies:  # Hard links, so that sets of several sizes share their files.
        if not (folder / copy.name).exists():
            shutil.copytree(copy, folder / copy.name, copy_function=os.link, ignore=lambda *_: [".done"])
    return folder


def _vary(original: Path, number: int, copies: list[Path]) -> None:
    with Image.open(original) as photo:
        quality = {"qtables": photo.quantization, "subsampling": JpegImagePlugin.get_sampling(photo)}
        for folder in copies:
            copy = int(folder.name)
            # Whole macroblocks, so that the copy is about as hard to decode as the original.
            shifted = ImageChops.offset(photo, 16 * (copy % 16), 16 * (copy // 16 % 16))
            tints = np.arange(256) + np.random.default_rng([number, copy]).integers(-20, 21, (3, 1))
            folder.mkdir(parents=True, exist_ok=True)
            tinted = shifted.point(tints.clip(0, 255).ravel().tolist())
            tinted.save(folder / f"{original.parent.name}-{original.name}", **quality)


def large_index(data: Path, work: Path, rows: int, *, noise: bool = False) -> Path:
    """An index of blends of two photos' histograms, labelled by the stronger one's class.

    With `noise` the rows are random instead. All are then about equally far from a query, so the scan
    can leave none early: the worst case.
    """
    path = work / f"index-{rows}{'-noise' * noise}"
    if (path / "versions/00000002.json").exists():
        return path
    btc_dask.build_index(data / "corel1k", fresh(path), recipe="edbtc")
    small, root, random = btc_dask.open_index(path), Location.parse(path), np.random.default_rng(0)
    real, classes = small.features.compute(), small.items.compute()["folder"].to_numpy()
    record = versions.open_record(root)
    folder = f"snapshots/{record.run}"
    matrix, checksums, pieces = Matrix(f"{folder}/features.zarr", rows, real.shape[1], 32_768), [], []
    for chunk in range(matrix.chunks):
        count = len(matrix.span(chunk))
        strong, weak = random.integers(len(real), size=(2, count))
        share = random.uniform(0.5, 1, (count, 1))
        blended = random.poisson(6144 * (share * real[strong] + (1 - share) * real[weak])) / 6144
        codes = random.integers(0, 48, blended.shape, np.uint8) if noise else compand(blended.clip(max=1))
        checksums.append(write_chunk(root, matrix, chunk, codes))
        items = {"id": [f"{row:09d}.jpg" for row in matrix.span(chunk)], "folder": classes[strong]}
        pieces.append(write_part(root, f"{folder}/items.parquet", chunk, pa.table(items)))
    features, table = (
        replace(matrix, checksums=tuple(checksums)),
        Table(f"{folder}/items.parquet", tuple(pieces)),
    )
    versions.publish_after(
        root, record, "index", snapshot=replace(record.snapshot, features=features, items=table)
    )
    return path
