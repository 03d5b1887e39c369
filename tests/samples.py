"""Small seeded pictures and shops, and ways to look at what was made of them."""

import io
import json
import os
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pandas as pd
from PIL import Image

import btc_dask

#: Small codebooks train in a blink.
SMALL = {"colors": 8, "patterns": 12}
SMALL_BINS = 8 + 24 * 12 + 32
CLASSES = ("bags", "hats", "shoes")


def picture(seed, height=24, width=32):
    """Smooth colour with noise. Seeds that are equal modulo three look somewhat alike."""
    random = np.random.default_rng(seed)
    corners = random.integers(0, 200, (2, 2, 3)) + 55 * (np.arange(3) == seed % 3)
    smooth = np.asarray(
        Image.fromarray(corners.astype(np.uint8)).resize((width, height), Image.Resampling.BILINEAR)
    )
    stripes = 25 * (np.indices((height, width))[seed % 3 % 2] // (1 + seed % 3) % 2)[..., None]
    return np.clip(smooth + stripes + random.integers(-25, 25, smooth.shape), 0, 255).astype(np.uint8)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def photo(seed):
    return saved(picture(seed), "JPEG", quality=90)


def shop(count=18):
    return {f"{CLASSES[seed % 3]}/{seed:03d}.jpg": photo(seed) for seed in range(count)}


def tar_of(files, mode="w", **options):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode, **options) as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def zip_of(files, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


class Place:
    """A local folder or an S3 prefix, holding a source and an index. It goes around the product's I/O."""

    def __init__(self, fs, path, url):
        self.fs, self.path, self.url = fs, path, url
        self.source, self.index = f"{url}/photos", f"{url}/index"

    def put(self, files, folder="photos"):
        for name, data in files.items():
            self.fs.pipe_file(
                f"{self.path}/{folder}/{name}", data.encode() if isinstance(data, str) else data
            )
        return self

    def delete(self, names, folder="photos"):
        for name in names:
            self.fs.rm_file(f"{self.path}/{folder}/{name}")

    def files(self, folder="index"):
        below = f"{self.path}/{folder}".removesuffix("/.")
        return [path.removeprefix(f"{below}/") for path in self.fs.find(below)]

    def read(self, name, folder="index"):
        return self.fs.cat_file(f"{self.path}/{folder}/{name}")

    def build(self, source=None, **options):
        return btc_dask.build_index(
            f"{self.source}/{source}" if source else self.source, self.index, **SMALL | options
        )

    def open(self, version=None):
        return btc_dask.open_index(self.index, version)

    def items(self):
        return self.open().items.compute()

    def rows(self):
        return rows_by_id(self.open())


def rows_by_id(index):
    return dict(zip(index.items.compute()["id"], map(bytes, index.features.compute()), strict=True))


def assert_equals_a_fresh_build(place, source, name="fresh", **options):
    """With the same codebooks."""
    path = f"{place.url}/{name}"
    btc_dask.build_index(source, path, codebooks=place.index, **options)
    fresh, updated = btc_dask.open_index(path), place.open()
    assert rows_by_id(updated) == rows_by_id(fresh)
    pd.testing.assert_frame_equal(updated.items.compute(), fresh.items.compute())
    assert updated.failures.equals(fresh.failures)


class At(btc_dask.Monitor):
    """Does something once, as a stage starts."""

    def __init__(self, name, action):
        self._actions = {name: action}

    def stage(self, name, total):
        self._actions.pop(name, lambda: None)()
        return super().stage(name, total)


def interrupt():
    raise KeyboardInterrupt


def counts(report):
    return tuple(report[name] for name in ("added", "changed", "removed", "unchanged", "failed"))


def cli(*arguments, **environment):
    call = [sys.executable, "-m", "btc_dask", *map(str, arguments)]
    return subprocess.run(call, capture_output=True, text=True, env=os.environ | environment, check=False)


def cli_json(*arguments, **environment):
    finished = cli(*arguments, "--json", **environment)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)
