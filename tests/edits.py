"""What happens to a shop photo on its way around the web. Each edit takes a picture and gives a file."""

import io
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance, ImageOps
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist


def saved(image: Image.Image, kind: str = "JPEG", **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **({"quality": 85} if kind == "JPEG" else {}) | options)
    return file.getvalue()


def cropped(image: Image.Image, left: float, top: float, right: float, bottom: float) -> bytes:
    width, height = image.size
    return saved(image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height)))


def padded(image: Image.Image, color: str) -> bytes:
    return saved(ImageOps.pad(image, (max(image.size),) * 2, color=color))


EDITS: dict[str, Callable[[Image.Image], bytes]] = {
    "half size": lambda image: saved(image.resize((image.width // 2, image.height // 2))),
    "JPEG quality 40": lambda image: saved(image, quality=40),
    "padded with white": lambda image: padded(image, "white"),
    "padded with black": lambda image: padded(image, "black"),
    "5% off each side": lambda image: cropped(image, 0.05, 0.05, 0.05, 0.05),
    "5% off two sides": lambda image: cropped(image, 0.05, 0.05, 0, 0),
    "10% darker": lambda image: saved(ImageEnhance.Brightness(image).enhance(0.9)),
    "mirrored": lambda image: saved(ImageOps.mirror(image)),
    "WebP": lambda image: saved(image, "WEBP", method=0),
    "PNG": lambda image: saved(image, "PNG", compress_level=1),
}


#: Listings of one photo at two scales or sharpnesses. Model-labelled, by viewing them.
_RESCALED = [(18174, 18175), (18178, 18179), (31110, 33307), (4199, 4725), (4200, 4730), (4203, 4727)]


def same_photos(paths: list[Path]) -> np.ndarray:
    """A number for each file, shared by those that are one photo. The catalogue lists some fifty twice.

    Nearly all of those have thumbnails that are equal but for JPEG noise.
    """
    small = (Image.open(path).convert("RGB").resize((24, 32), Image.Resampling.BOX) for path in paths)
    thumbnails, stems = np.stack(list(map(np.ravel, small))), np.array([path.stem for path in paths])
    is_same = cdist(thumbnails, thumbnails, "chebyshev") <= 12
    for one, other in _RESCALED:
        is_same[stems == str(one), stems == str(other)] = True
    return connected_components(is_same)[1]


def plant(paths: list[Path], folder: Path, copies: int) -> pd.DataFrame:
    """Write the photos and copies of some. By file name: its `photo`, and a copy's `edit` and `original`."""
    numbers, files = same_photos(paths), {}
    folder.mkdir(parents=True)
    for at, path in enumerate(paths):
        (folder / f"{at}.jpg").write_bytes(path.read_bytes())
        files[f"{at}.jpg"] = {"photo": numbers[at]}
    for at, edit in zip(np.random.default_rng(0).permutation(len(paths))[:copies], cycle(EDITS)):
        (folder / f"copy-{at}.jpg").write_bytes(EDITS[edit](Image.open(paths[at]).convert("RGB")))
        files[f"copy-{at}.jpg"] = {"photo": numbers[at], "edit": edit, "original": f"{at}.jpg"}
    return pd.DataFrame.from_dict(files, "index")


def score(planted: pd.DataFrame, groups: pd.Series) -> tuple[pd.Series, float]:
    """The share of each edit's copies that are in their original's group, and of pairs that are one photo."""
    files = planted.assign(group=groups)
    copies = files.dropna(subset="edit")
    is_grouped = copies["group"] == files["group"][copies["original"]].to_numpy()
    pairs, right = (files.groupby(keys).size() for keys in ("group", ["group", "photo"]))
    return is_grouped.groupby(copies["edit"]).mean(), (right * (right - 1)).sum() / max(
        (pairs * (pairs - 1)).sum(), 1
    )
