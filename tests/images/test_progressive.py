import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from btc_dask import ImageError
from btc_dask.codec.stream import to_rgb
from btc_dask.images import dc_terms
from btc_dask.images.prepare import prepare
from btc_dask.images.progressive import eighth_scale
from tests.samples import picture, saved


def by_pillow(data):
    with Image.open(io.BytesIO(data)) as image:
        image.draft(None, (1, 1))
        return np.asarray(image.convert("RGB"), int)


def luma(rgb):
    return rgb @ [0.299, 0.587, 0.114]


@st.composite
def jpegs(draw):
    """Hue changes only between 16x16 tiles: within one, libjpeg would take chroma from AC terms too."""
    random, height, width = (
        np.random.default_rng(draw(st.integers(0, 99))),
        *(draw(st.integers(8, 70)) for _ in "hw"),
    )
    tiles = random.integers(30, 196, (5, 5, 3)).repeat(16, axis=0).repeat(16, axis=1)
    rgb = (tiles + random.integers(-30, 60, (80, 80, 1)))[:height, :width].astype(np.uint8)
    image = Image.fromarray(rgb).convert(draw(st.sampled_from(["RGB", "RGB", "L"])))
    options = {
        "quality": draw(st.integers(20, 100)),
        "subsampling": draw(st.integers(0, 2)),
        "restart_marker_blocks": draw(st.sampled_from([0, 0, 1, 3])),
        "comment": draw(st.sampled_from([b"", b"\xff\xd9\xff\xda"])),
    }
    return saved(image, "JPEG", progressive=True, **options)


@settings(max_examples=150)
@given(jpegs())
def test_the_dc_scans_give_what_libjpeg_does_at_an_eighth(jpeg):
    np.testing.assert_array_equal(to_rgb(eighth_scale(jpeg)), by_pillow(jpeg))


@settings(max_examples=600)
@given(jpegs(), st.randoms(use_true_random=False))
def test_a_damaged_file_is_declined_or_read_as_libjpeg_reads_it(jpeg, random):
    data = bytearray(jpeg)
    for _ in range(random.randint(1, 3)):
        at = random.randrange(min(len(data), random.choice([400, 10**6])))
        data[at : at + random.choice([0, 1, 1, 1, 9])] = random.choice([b"", b"\xff", random.randbytes(1)])
    with pytest.MonkeyPatch.context() as patch:  # In plain Python, a stray index raises.
        for name in ("decode", "_lookup"):
            patch.setattr(dc_terms, name, widened(getattr(dc_terms, name).py_func))
        checked = eighth_scale(bytes(data))
    found = eighth_scale(bytes(data))
    np.testing.assert_array_equal(found, checked)
    if found is not None:
        try:
            expected = by_pillow(bytes(data))
        except OSError:  # The damage is in what only AC scans use.
            return
        unclipped = ((expected % 255 != 0) & (to_rgb(found) % 255 != 0)).all(axis=-1)
        np.testing.assert_allclose(luma(to_rgb(found))[unclipped], luma(expected)[unclipped], atol=1)


def widened(function):
    """Numba computes with bytes as 64-bit integers, and NumPy does not."""

    def call(*arguments):
        with np.errstate(over="ignore"):
            result = function(
                *(one.astype(int) if getattr(one, "dtype", 0) == np.uint8 else one for one in arguments)
            )
        return (result[0].astype(int), result[1]) if isinstance(result, tuple) else result

    return call


def test_a_truncated_file_fails_wherever_it_is_cut():
    data = saved(picture(1, 128, 160), "JPEG", progressive=True)
    last_scan = data.rindex(b"\xff\xda")
    for end in range(200, len(data), 17):
        with pytest.raises(ImageError):
            prepare(data[:end], 16, dc_only=True)
        assert end > last_scan or eighth_scale(data[:end] + b"\xff\xd9") is None


@pytest.mark.parametrize(
    ("mode", "options"),
    [("RGB", {}), ("CMYK", {"progressive": True}), ("RGB", {"progressive": True, "keep_rgb": True})],
)
def test_other_kinds_of_jpeg_take_the_ordinary_decode(mode, options):
    data = saved(Image.fromarray(picture(2, 128, 160)).convert(mode), "JPEG", **options)
    assert eighth_scale(data) is None
    np.testing.assert_array_equal(
        to_rgb(prepare(data, 16, dc_only=True).pixels), to_rgb(prepare(data, 16).pixels)
    )


def test_the_short_cut_still_turns_a_photo_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    data = saved(picture(2, 128, 160), "JPEG", progressive=True, subsampling=0, exif=exif)
    np.testing.assert_array_equal(
        to_rgb(prepare(data, 20, dc_only=True).pixels), np.rot90(by_pillow(data), -1)
    )


def test_a_shops_own_files_are_understood(data):
    """Their DC scans have one component each, which Pillow never writes."""
    for path in sorted((data / "catalog_originals").glob("*.jpg"))[::10]:
        content = path.read_bytes()
        assert np.abs(to_rgb(eighth_scale(content)) - by_pillow(content)).mean() < 2
