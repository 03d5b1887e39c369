"""A made-up shop of any size: small JPEGs in tar shards, each a catalogue photo bent, recoloured and patched.

In each hundred, one is a darker copy of the one before it, and one is the same placeholder.
"""

import io
import json
import tarfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import simplejpeg

from benchmarks.harness import CORES, command, fresh

SHARD_IMAGES = 5000
_SIZE = (96, 128)


@cache
def _originals(data: Path) -> tuple[list[np.ndarray], list[str]]:
    items = pd.read_csv(data / "catalog/items.csv")
    photos = (cv2.imread(str(data / "catalog" / path), cv2.IMREAD_COLOR_RGB) for path in items["path"])
    return [255 - cv2.resize(photo, _SIZE, interpolation=cv2.INTER_AREA) for photo in photos], list(
        items["type"]
    )


def _varied(random: np.random.Generator, ink: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Pictures come as ink on white, so that mixing their channels leaves the background alone."""
    ink, (x, y) = ink.copy(), random.integers((30, 45), (45, 65))
    ink[y : y + 20, x : x + 24] = other[54:74, 36:60]
    bend = np.eye(2) * 0.85 + random.normal(0, 0.09, (2, 2))
    centre = np.array(_SIZE) / 2
    bent = cv2.warpAffine(ink, np.column_stack([bend, centre - bend @ centre]), _SIZE)
    return 255 - cv2.transform(bent, np.eye(3)[random.permutation(3)] * random.uniform(0.6, 1.25, 3))


def write_shard(path: Path, number: int, data: Path) -> None:
    cv2.setNumThreads(1)
    (inks, types), random = _originals(data), np.random.default_rng([number, 0])
    picture = inks[0]
    with tarfile.open(path.with_suffix(".tmp"), "w", format=tarfile.USTAR_FORMAT) as archive:
        for key in range(number * SHARD_IMAGES, (number + 1) * SHARD_IMAGES):
            base, other = random.integers(len(inks), size=2)
            if key % 100 == 50:
                picture = 255 - inks[0]
            else:
                picture = (
                    picture - picture // 10 if key % 100 == 1 else _varied(random, inks[base], inks[other])
                )
            sidecar = {"type": types[base], "price": round(random.uniform(5, 200), 2)}
            files = {
                "jpg": simplejpeg.encode_jpeg(picture, 85, colorsubsampling="420"),
                "json": json.dumps(sidecar).encode(),
            }
            for suffix, content in files.items():
                member = tarfile.TarInfo(f"{key:08d}.{suffix}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    path.with_suffix(".tmp").rename(path)


def shards(data: Path, work: Path, images: int) -> Path:
    """A folder of hard links, so that shops of several sizes share their files."""
    pool, folder = work / "shards", work / f"shop-{images}"
    paths = [pool / f"{number:05d}.tar" for number in range(images // SHARD_IMAGES)]
    missing = [path for path in paths if not path.exists()]
    pool.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(CORES) as workers:
        list(workers.map(partial(write_shard, data=data), missing, [int(path.stem) for path in missing]))
    fresh(folder).mkdir()
    for path in paths:
        (folder / path.name).hardlink_to(path)
    return folder


def index(data: Path, work: Path, images: int) -> Path:
    path = work / f"shop-index-{images}"
    if not (path / "versions").exists():
        command("index", shards(data, work, images), path)
    return path


def members(shard: Path) -> dict[str, bytes]:
    with tarfile.open(shard) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def retouched(shards: list[Path]) -> Iterator[tuple[Path, dict[str, bytes]]]:
    """1% of the images, with other bytes: a fifth of every twentieth shard."""
    for shard in shards[::20]:
        photos = {name: data for name, data in members(shard).items() if name.endswith(("2.jpg", "7.jpg"))}
        yield (
            shard,
            {name: simplejpeg.encode_jpeg(simplejpeg.decode_jpeg(data), 70) for name, data in photos.items()},
        )


def unpack(shard: Path, folder: Path) -> pd.DataFrame:
    """As loose files, and their rows of a table."""
    files, rows = members(shard), []
    (folder / shard.stem).mkdir(parents=True)
    for key in sorted({name.partition(".")[0] for name in files}):
        (folder / shard.stem / f"{key}.jpg").write_bytes(files[f"{key}.jpg"])
        rows.append({"id": key, "path": f"{shard.stem}/{key}.jpg", **json.loads(files[f"{key}.json"])})
    return pd.DataFrame(rows)
