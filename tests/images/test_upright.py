"""Tiles must give exactly what the whole image would: stored indexes hold features of those pixels."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from btc_dask.codec.stream import to_rgb
from btc_dask.images import boxes, upright

SIZE = 128, 192  # Whole multiples of 64 put the samples of a cut-out's alpha between pixels.


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(upright, "SMALL_IMAGE", 0)
    monkeypatch.setattr(boxes, "_TILE_SIDE", 50)


def flattened_whole(image, outlined):
    if image.mode[0] in "IF":
        values = np.asarray(image)
        if image.mode == "F":
            values = np.nan_to_num(values) * (255 if np.nanmax(values) <= 1 else 1) + 0.5
        elif image.mode != "I" or values.max() > 255:
            values = values >> 8
        return Image.fromarray(values.clip(0, 255).astype(np.uint8))
    if not image.has_transparency_data:
        return image if image.mode == "CMYK" else image.convert("RGB")
    image, white = image.convert("RGBA"), Image.new("RGB", image.size, "white")
    box = image.getbbox()
    is_inset = min(box[:2]) > 0 and box[2] < image.width and box[3] < image.height
    alpha = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST, box))[..., 3]
    dims = outlined and (is_inset or alpha.mean() < 0.95 * 255)
    white.paste(image.point(lambda level: min(level, 240)) if dims else image, mask=image)
    return white


def images():
    rgba = np.random.default_rng(0).integers(1, 256, (*SIZE[::-1], 4), np.uint8)
    for mode in ("RGBA", "LA", "RGB", "L", "1", "CMYK"):
        yield mode, Image.fromarray(rgba).convert(mode)
    inset, striped = np.pad(rgba[3:-3, 3:-3, 0], 3), rgba[..., 0] * (np.arange(SIZE[0]) % 2).astype(np.uint8)
    striped[:, 0] = 1
    for name, indices in {"inset": inset, "striped": striped, "striped across": striped.T}.items():
        keyed = Image.fromarray(indices)
        keyed.putpalette(rgba.tobytes()[:768])
        keyed.info["transparency"] = 0
        yield f"{name} palette", keyed
        yield f"{name} RGBA", keyed.convert("RGBA")
    yield "16 bits", Image.fromarray(rgba[..., 0].astype(np.uint16) * 257)
    for last in (255, 256):  # One pixel decides the range for every tile.
        values = rgba[..., 0].astype(np.int32)
        values[-1, -1] = last
        yield f"integers to {last}", Image.fromarray(values)
        floats = (values / 255).astype(np.float32)
        floats[:60, :60] = np.nan
        yield f"floats to {last}/255", Image.fromarray(floats)


@pytest.mark.parametrize("image", [pytest.param(image, id=name) for name, image in images()])
@pytest.mark.parametrize("outlined", [False, True])
def test_tiles_give_the_pixels_of_the_whole(image, outlined):
    for orientation in range(1, 9):
        image.getexif()[0x0112] = orientation
        whole, turn = flattened_whole(ImageOps.exif_transpose(image), outlined), upright.turn_of(image)
        for factors in [(1, 1), (2, 2), (7, 3), (1, 60)]:
            pixels = upright.upright_pixels(image, turn, factors, None, outlined)
            np.testing.assert_array_equal(to_rgb(pixels), whole.reduce(factors).convert("RGB"))
