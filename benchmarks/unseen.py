"""Inputs that no code was tuned on: collages of mixed sizes, in every format and every kind of source."""

import io
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import ExifTags, Image, ImageDraw

from benchmarks.harness import CORES, fresh
from tests.samples import saved, tar_of, zip_of

_IN_A_SHARD = 1000


@cache
def _material(data: Path) -> tuple[list[Path], list[Path]]:
    return sorted((data / "grocery").rglob("*.jpg")), sorted((data / "batik300").rglob("*.*"))


def collage(data: Path, number: int, sides: tuple[int, int] = (240, 640)) -> tuple[Image.Image, str]:
    """An oval cut from a shelf photo, on white or on cloth, and that photo's class."""
    (shelves, cloths), random = _material(data), np.random.default_rng([number, 8])
    shelf, size = shelves[random.integers(len(shelves))], tuple(random.integers(*sides, 2).tolist())
    with Image.open(shelf) as photo, Image.open(cloths[random.integers(len(cloths))]) as cloth:
        picture = cloth.convert("RGB").resize(size) if number % 4 == 0 else Image.new("RGB", size, "white")
        box = random.uniform((0, 0, 0.6, 0.6), (0.4, 0.4, 1, 1)) * np.tile(photo.size, 2)
        thing, oval = photo.convert("RGB").resize(size, box=tuple(box)), Image.new("L", size)
    corners = random.uniform((0.05, 0.05, 0.7, 0.7), (0.3, 0.3, 0.95, 0.95)) * np.tile(size, 2)
    ImageDraw.Draw(oval).ellipse(corners.tolist(), 255)
    return Image.composite(thing, picture, oval), shelf.parent.name


def _write_photo(number: int, data: Path, folder: Path) -> None:
    picture, kind = collage(data, number - (number % 100 == 1))  # One in a hundred is a copy.
    (folder / kind).mkdir(exist_ok=True)
    picture.save(folder / kind / f"{number:07d}.jpg", quality=75 + number % 20)


def _made(folder: Path, make: Callable[[Path], object]) -> Path:
    """Whole or not at all, and only once."""
    if not folder.exists():
        (building := fresh(folder.with_suffix(".tmp"))).mkdir(parents=True)
        make(building)
        building.rename(folder)
    return folder


def _each(write: Callable[..., None], count: int, folder: Path, **constants: object) -> None:
    with ProcessPoolExecutor(CORES) as pool:
        list(pool.map(partial(write, folder=folder, **constants), range(count), chunksize=10))


def photos(data: Path, work: Path, count: int) -> Path:
    """JPEGs, in a folder for each class."""
    return _made(work / f"unseen-{count}", partial(_each, _write_photo, count, data=data))


def _cut_out(picture: Image.Image) -> Image.Image:
    return Image.merge(
        "RGBA", [*picture.split(), picture.convert("L").point(lambda level: 255 * (level < 255))]
    )


def _wide_gamut(data: Path) -> bytes:
    with Image.open(next((data / "formats").rglob("P3*.jpg"))) as sample:
        return sample.info["icc_profile"]


def _sideways() -> Image.Exif:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return exif


#: Each is named for its file's ending.
FORMATS: dict[str, Callable[[Image.Image, Path], bytes]] = {
    "baseline.jpg": lambda picture, _: saved(picture, "JPEG", quality=90),
    "progressive.jpg": lambda picture, _: saved(picture, "JPEG", quality=90, progressive=True),
    "turned.jpg": lambda picture, _: saved(picture, "JPEG", quality=90, exif=_sideways()),
    "p3.jpg": lambda picture, data: saved(picture, "JPEG", quality=90, icc_profile=_wide_gamut(data)),
    "cmyk.jpg": lambda picture, _: saved(picture.convert("CMYK"), "JPEG", quality=90),
    "rgb.png": lambda picture, _: saved(picture, "PNG", compress_level=3),
    "alpha.png": lambda picture, _: saved(_cut_out(picture), "PNG", compress_level=3),
    "lossy.webp": lambda picture, _: saved(picture, "WEBP", method=1),
    "lossy.avif": lambda picture, _: saved(picture, "AVIF", speed=10, max_threads=1),
    "lossy.heic": lambda picture, _: saved(picture, "HEIF", enc_params={"preset": "ultrafast"}),
    "palette.gif": lambda picture, _: saved(picture.quantize(method=Image.Quantize.FASTOCTREE), "GIF"),
    "lzw.tiff": lambda picture, _: saved(picture, "TIFF", compression="tiff_lzw"),
    "plain.bmp": lambda picture, _: saved(picture, "BMP"),
}
_DISTINCT = 20


def in_format(data: Path, work: Path, name: str, count: int, sides: tuple[int, int]) -> Path:
    """Hard links to a few files. A first build decodes every file, equal or not."""

    def make(folder: Path) -> None:
        paths = [folder / f"{number:06d}-{name}" for number in range(count)]
        for number, path in enumerate(paths):
            if number < _DISTINCT:
                path.write_bytes(FORMATS[name](collage(data, number, sides)[0], data))
            else:
                os.link(paths[number % _DISTINCT], path)

    return _made(work / f"unseen-{name.replace('.', '-')}-{count}-{sides[1]}", make)


def _shards(items: pd.DataFrame) -> Iterator[tuple[int, pd.DataFrame]]:
    for number, rows in items.groupby(np.arange(len(items)) // _IN_A_SHARD):
        yield number, rows.assign(image=[Path(path).read_bytes() for path in rows["path"]])


def _members(rows: pd.DataFrame) -> dict[str, bytes]:
    members = {}
    for row in rows.itertuples():
        members |= {f"{row.id}.jpg": row.image, f"{row.id}.json": json.dumps({"price": row.price}).encode()}
    return members


def _parquet(rows: pd.DataFrame) -> bytes:
    rows.drop(columns="path").to_parquet(file := io.BytesIO(), row_group_size=100)
    return file.getvalue()


_CONTAINERS: dict[str, Callable[[pd.DataFrame], bytes]] = {
    "tar": lambda rows: tar_of(_members(rows)),
    "tar.gz": lambda rows: tar_of(_members(rows), "w:gz", compresslevel=1),
    "zip": lambda rows: zip_of(_members(rows)),
    "parquet": _parquet,
}


def items_of(folder: Path) -> pd.DataFrame:
    paths = sorted(folder.rglob("*.jpg"))
    return pd.DataFrame(
        {
            "id": [path.stem for path in paths],
            "path": list(map(str, paths)),
            "price": np.random.default_rng(0).uniform(5, 200, len(paths)).round(2),
        }
    )


def as_sources(folder: Path) -> dict[str, Path]:
    """The same photos as every kind of local source."""

    def make(root: Path) -> None:
        items = items_of(folder)
        items.to_csv(root / "items.csv", index=False)
        items.to_json(root / "items.jsonl", orient="records", lines=True)
        items.to_parquet(root / "items.parquet")
        for number, rows in _shards(items):
            for suffix, pack in _CONTAINERS.items():
                (root / suffix).mkdir(exist_ok=True)
                (root / suffix / f"{number:05d}.{suffix}").write_bytes(pack(rows))

    root = _made(folder.with_name(f"{folder.name}-sources"), make)
    return {
        "folder": folder,
        **{f"{suffix} shards": root / suffix for suffix in _CONTAINERS},
        **{f"{suffix} table": root / f"items.{suffix}" for suffix in ("csv", "jsonl", "parquet")},
    }
