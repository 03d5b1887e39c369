"""Large inputs, made from the 1,000 Corel photos."""

import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image, ImageChops, JpegImagePlugin

import btc_dask
from benchmarks.harness import CORES, fresh
from btc_dask.kernels.companding import compand
from tests.synthetic import publish_rows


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
    small, random = btc_dask.open_index(path), np.random.default_rng(0)
    real, classes = small.features.compute(), small.items.compute()["folder"].to_numpy()

    def chunk(span: range) -> tuple[np.ndarray, pa.Table]:
        strong, weak = random.integers(len(real), size=(2, len(span)))
        share = random.uniform(0.5, 1, (len(span), 1))
        blended = random.poisson(6144 * (share * real[strong] + (1 - share) * real[weak])) / 6144
        codes = random.integers(0, 48, blended.shape, np.uint8) if noise else compand(blended.clip(max=1))
        return codes, pa.table({"id": [f"{row:09d}.jpg" for row in span], "folder": classes[strong]})

    publish_rows(path, (chunk(range(rows)[at : at + 2**15]) for at in range(0, rows, 2**15)), rows, 2**15)
    return path
