"""Any of Pillow's modes, with or without a profile, as 8-bit sRGB on white."""

import io
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from PIL import Image, ImageCms

from btc_dask.images.boxes import Box, tile_size, tiling

_BRIGHTEST_CUT_OUT = 240
_DIMMED = [min(level, _BRIGHTEST_CUT_OUT) for level in range(256)]
_HAIR = 1 / 256  # Less than any sample's distance from a pixel's edge, unless it is on one.


def flattener(
    image: Image.Image, outlined: bool, mirrored: tuple[bool, bool]
) -> Callable[[Image.Image], Image.Image] | None:
    """What gives any part of `image` eight bits a channel in mode L, RGB or CMYK; None if it has them.

    Transparency is laid on white. If `outlined`, a cut-out is kept darker than that white, so that a
    white one can still be found. `mirrored` tells which axes will be reversed to make it upright.
    """
    if image.mode[0] in "IF":
        return partial(_to_eight_bits, is_narrow=_is_narrow(image))
    plain = "L" if image.mode in {"1", "L", "LA", "La"} else "RGB"
    if image.has_transparency_data:
        return partial(_on_white, plain=plain, dims=outlined and _is_cut_out(image, plain + "A", mirrored))
    return None if image.mode in {plain, "CMYK"} else partial(_in_mode, mode=plain)


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


def _on_white(image: Image.Image, plain: str, dims: bool) -> Image.Image:
    with_alpha, white = _in_mode(image, plain + "A"), Image.new(plain, image.size, "white")
    dimmed = with_alpha.point(_DIMMED * len(with_alpha.getbands())) if dims else with_alpha
    white.paste(dimmed, mask=with_alpha)
    return white


def _is_cut_out(image: Image.Image, mode: str, mirrored: tuple[bool, bool]) -> bool:
    """Not a whole photo with clear padding or rounded corners, which has its own background."""
    if not (box := _visible_box(image, mode)):
        return False
    left, top, right, bottom = box
    if min(left, top) > 0 and right < image.width and bottom < image.height:
        return True
    # A sample between two pixels takes the one that is later in the upright image.
    sampled = left, top, right - _HAIR * mirrored[0], bottom - _HAIR * mirrored[1]
    alpha = _in_mode(image.resize((64, 64), Image.Resampling.NEAREST, sampled), mode).getchannel("A")
    return bool(np.asarray(alpha).mean() < 0.95 * 255)


def _visible_box(image: Image.Image, mode: str) -> Box | None:
    if image.mode == mode:
        return image.getbbox()
    found = [
        np.add(box, tile[:2] * 2)
        for tile in tiling(image.size, tile_size())
        if (box := image.crop(tile).convert(mode).getbbox())
    ]
    if not found:
        return None
    (left, top, _, _), (_, _, right, bottom) = np.min(found, axis=0).tolist(), np.max(found, axis=0).tolist()
    return left, top, right, bottom


def _is_narrow(image: Image.Image) -> bool:
    """Floats and 32-bit integers state no range. They often end at 1 and at 255."""
    if image.mode not in {"F", "I"}:
        return False
    tiles = (np.asarray(image.crop(tile)) for tile in tiling(image.size, tile_size()))
    highest = np.fmax.reduce([np.fmax.reduce(values, axis=None) for values in tiles])
    return bool(highest <= (1 if image.mode == "F" else 255))


def _to_eight_bits(image: Image.Image, is_narrow: bool) -> Image.Image:
    # `convert` would clip such grey at 255, which turns nearly all of it white.
    values = np.asarray(image)
    if image.mode == "F":
        scaled = np.nan_to_num(values) * (255 if is_narrow else 1) + 0.5
    else:
        scaled = values if is_narrow else values >> 8
    grey = np.clip(scaled, 0, 255).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """A flattened image in mode RGB."""
    transform = transform_for(profile, image.mode)
    if transform:
        return transform.apply(image)
    return _in_mode(image, "RGB")


def transform_for(profile: object, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if there is no profile, if it is broken or for another mode, or if it is sRGB."""
    return _transform(profile, mode) if isinstance(profile, bytes) else None


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # Its one-pixel cache is not safe between threads.
        )
    except OSError, ImageCms.PyCMSError:
        return None
    # Most tagged photos are sRGB already, under many names, and converting costs more than decoding.
    levels = np.arange(0, 256, 15, dtype=np.uint8)
    cube = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(1, -1, 3)
    probe = Image.fromarray(cube).convert(mode)
    moved = np.asarray(transform.apply(probe), np.int16) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(moved).max() > 1 else None
