"""Any of Pillow's modes, with or without a profile, as 8-bit sRGB on white."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

_BRIGHTEST_CUT_OUT = 240


def flatten(image: Image.Image, outlined: bool = False) -> Image.Image:
    """Eight bits a channel in mode L, RGB or CMYK, with any transparency laid on white.

    If `outlined`, a cut-out is kept darker than that white, so that a white one can still be found.
    """
    if image.mode[0] in "IF":
        return _to_eight_bits(image)
    plain = "L" if image.mode in {"1", "L", "LA", "La"} else "RGB"
    if image.has_transparency_data:
        with_alpha = image if image.mode == plain + "A" else image.convert(plain + "A")
        white = Image.new(plain, image.size, "white")
        dimmed = with_alpha
        if outlined and _is_cut_out(with_alpha):
            dimmed = with_alpha.point(lambda level: min(level, _BRIGHTEST_CUT_OUT))
        white.paste(dimmed, mask=with_alpha)
        return white
    return image if image.mode in {plain, "CMYK"} else image.convert(plain)


def _is_cut_out(image: Image.Image) -> bool:
    """Not a whole photo with clear padding or rounded corners, which has its own background."""
    if not (box := image.getbbox()):
        return False
    alpha = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST, box).getchannel("A"))
    is_inset = min(box[:2]) > 0 and box[2] < image.width and box[3] < image.height
    return is_inset or bool(alpha.mean() < 0.95 * 255)


def _to_eight_bits(image: Image.Image) -> Image.Image:
    # `convert` would clip such grey at 255, which turns nearly all of it white.
    values = np.asarray(image)
    if image.mode == "F":
        scaled = np.nan_to_num(values) * (255 if np.nanmax(values) <= 1 else 1) + 0.5
    else:
        # 32-bit integers state no range, and often hold 8-bit values.
        scaled = values if image.mode == "I" and values.max() < 256 else values >> 8
    grey = np.clip(scaled, 0, 255).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """A flattened image in mode RGB."""
    transform = transform_for(profile, image.mode)
    if transform:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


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
    except (OSError, ImageCms.PyCMSError):
        return None
    # Most tagged photos are sRGB already, under many names, and converting costs more than decoding.
    levels = np.arange(0, 256, 15, dtype=np.uint8)
    cube = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(1, -1, 3)
    probe = Image.fromarray(cube).convert(mode)
    moved = np.asarray(transform.apply(probe), np.int16) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(moved).max() > 1 else None
