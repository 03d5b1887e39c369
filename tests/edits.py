"""What happens to a shop photo on its way around the web. Each edit takes a picture and gives a file."""

import io
import zlib
from collections.abc import Callable, Iterable
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from examples.drawings import COLOURS, KINDS, cut_out


def saved(image: Image.Image, kind: str = "JPEG", **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **({"quality": 85} if kind == "JPEG" else {}) | options)
    return file.getvalue()


def cropped(image: Image.Image, left: float, top: float, right: float, bottom: float) -> bytes:
    width, height = image.size
    return saved(image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height)))


def padded(image: Image.Image, color: str) -> bytes:
    """To a square, or to 4:3 if it is one."""
    side = max(image.size)
    return saved(
        ImageOps.pad(image, (side * 4 // 3 if min(image.size) > 0.95 * side else side, side), color=color)
    )


def framed(image: Image.Image, color: str) -> bytes:
    return saved(ImageOps.expand(image, max(image.size) // 7, color))


def badged(image: Image.Image) -> bytes:
    """A disc of a fifth of the width, in a corner that the picture's own bytes choose."""
    image, corner = image.copy(), zlib.crc32(image.tobytes())
    radius, draw = min(image.size) / 10, ImageDraw.Draw(image)
    x, y = (side - 1.2 * radius if corner >> bit & 1 else 1.2 * radius for bit, side in enumerate(image.size))
    draw.circle((x, y), radius, "#d81e2c")
    draw.text((x, y), "-30%", "white", ImageFont.load_default(0.7 * radius), "mm")
    return saved(image)


def signed(image: Image.Image) -> bytes:
    image = image.copy()
    font, place = ImageFont.load_default(min(image.size) / 16), (0.97 * image.width, 0.98 * image.height)
    ImageDraw.Draw(image).text(place, "ShopName", "#203080", font, "rd", stroke_width=0.4)
    return saved(image)


EDITS: dict[str, Callable[[Image.Image], bytes]] = {
    "a third of the size": lambda image: saved(image.resize((image.width // 3, image.height // 3))),
    "JPEG quality 40": lambda image: saved(image, quality=40),
    "5% off each side": lambda image: cropped(image, 0.05, 0.05, 0.05, 0.05),
    "5% off two sides": lambda image: cropped(image, 0.05, 0.05, 0, 0),
    "mirrored": lambda image: saved(ImageOps.mirror(image)),
    "8% brighter": lambda image: saved(ImageEnhance.Brightness(image).enhance(1.08)),
    "8% darker": lambda image: saved(ImageEnhance.Brightness(image).enhance(0.92)),
    "white bars": lambda image: padded(image, "white"),
    "black bars": lambda image: padded(image, "black"),
    "white all round": lambda image: framed(image, "white"),
    "black all round": lambda image: framed(image, "black"),
    "WebP": lambda image: saved(image, "WEBP", method=0),
    "a corner badge": badged,
    "a shop's name": signed,
}


#: Listings of one photo at two scales or sharpnesses. Model-labelled, by viewing them.
_RESCALED = [(18174, 18175), (18178, 18179), (31110, 33307), (4199, 4725), (4200, 4730), (4203, 4727)]


@cache
def same_photos(paths: tuple[Path, ...]) -> np.ndarray:
    """A number for each file, shared by those that are one photo. The catalogue lists some fifty twice.

    Nearly all of those have thumbnails that are equal but for JPEG noise.
    """
    small = (Image.open(path).convert("RGB").resize((24, 32), Image.Resampling.BOX) for path in paths)
    thumbnails, stems = np.stack(list(map(np.ravel, small))), np.array([path.stem for path in paths])
    is_same = cdist(thumbnails, thumbnails, "chebyshev") <= 12
    for one, other in _RESCALED:
        is_same[stems == str(one), stems == str(other)] = True
    return connected_components(is_same)[1]


def plant(paths: list[Path], folder: Path, originals: Iterable[int], shift: int = 0) -> pd.DataFrame:
    """Write the photos and a copy of some. By file name: its `photo`, and a copy's `edit` and `original`."""
    numbers, files = same_photos(tuple(paths)), {}
    folder.mkdir(parents=True)
    for at, path in enumerate(paths):
        (folder / f"{at}.jpg").write_bytes(path.read_bytes())
        files[f"{at}.jpg"] = {"photo": numbers[at]}
    for at, edit in zip(originals, islice(cycle(EDITS), shift, None), strict=False):
        name = f"{at}{'-_'[at % 2]}copy.jpg"  # Half of them come before their original.
        (folder / name).write_bytes(EDITS[edit](Image.open(paths[at]).convert("RGB")))
        files[name] = {"photo": numbers[at], "edit": edit, "original": f"{at}.jpg"}
    return pd.DataFrame.from_dict(files, "index")


def score(planted: pd.DataFrame, groups: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Whether each copy is in its original's group, and whether each later member is its first's photo."""
    files = planted.assign(group=groups)
    copies, members = files.dropna(subset="edit"), files.loc[groups.index]
    is_grouped = copies["group"] == files["group"][copies["original"]].to_numpy()
    is_right = members["photo"] == members.groupby("group")["photo"].transform("first")
    return is_grouped.set_axis(copies["edit"]), is_right[members["group"].duplicated()]


def slogan(words: str) -> Image.Image:
    """One T-shirt, with these words on it."""
    image = Image.new("RGB", (500, 500), "white")
    draw = ImageDraw.Draw(image)
    half = [(200, 50), (130, 70), (40, 160), (90, 210), (135, 170), (135, 460)]
    draw.polygon([(250, 80), *half, *((500 - x, y) for x, y in reversed(half))], "#23252b")
    draw.text((250, 200), words, "#e8e8e8", ImageFont.load_default(22), "mm")
    return image


def size_chart(sizes: np.ndarray, ruled: bool = True) -> Image.Image:
    """With six rows of four measures."""
    image, font = Image.new("RGB", (900, 640), "white"), ImageFont.load_default(22)
    draw = ImageDraw.Draw(image)
    rows = [["Size", "Chest", "Waist", "Hips", "Length"]]
    rows += [
        [name, *map(str, row)] for name, row in zip(["XS", "S", "M", "L", "XL", "XXL"], sizes, strict=True)
    ]
    for y, row in enumerate(rows):
        for x, cell in enumerate(row):
            box = 50 + 160 * x, 40 + 80 * y, 210 + 160 * x, 120 + 80 * y
            draw.rectangle(box, "#dddddd" if ruled and not y else "white", "gray" if ruled else None)
            draw.text((box[0] + 80, box[1] + 40), cell, "black", font, "mm")
    return image


def notice(ink: str = "#999999") -> Image.Image:
    draw = ImageDraw.Draw(image := Image.new("RGB", (400, 400), "#eeeeee"))
    draw.rounded_rectangle((130, 100, 270, 200), 15, ink)
    draw.text((200, 270), "Coming soon", ink, ImageFont.load_default(36), "mm")
    return image


def packshot(seed: int, backdrop: str = "white") -> Image.Image:
    """A drawn product with a print and shading of its own."""
    thing = cut_out(list(KINDS)[seed % len(KINDS)], list(COLOURS)[seed % len(COLOURS)], seed).resize(
        (220, 220)
    )
    blots = Image.fromarray(np.random.default_rng(seed).integers(0, 220, (14, 14, 3), np.uint8))
    printed = Image.blend(thing.convert("RGB"), blots.resize(thing.size, Image.Resampling.BICUBIC), 0.5)
    image = Image.new("RGB", (240, 340), backdrop)
    image.paste(printed, (10, 60), thing)
    return image


def multipack(places: Iterable[int]) -> Image.Image:
    """The same thing at some places of a grid of three by three."""
    image, thing = Image.new("RGB", (360, 360), "white"), packshot(1).resize((76, 108))
    for place in places:
        image.paste(thing, (22 + 120 * (place % 3), 6 + 120 * (place // 3)))
    return image
