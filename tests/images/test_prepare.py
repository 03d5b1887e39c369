import io
import struct
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageFile, ImageOps

from btc_dask.codec.stream import to_packed, to_rgb
from btc_dask.errors import ImageError, UnavailableImageError
from btc_dask.images import formats
from btc_dask.images.markers import plain_frame
from btc_dask.images.prepare import prepare
from btc_dask.images.resize import shrink, working_size
from tests.samples import picture, saved

FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "GIF", "TIFF", "BMP"]


def seen(image, max_side=0):
    return to_rgb(prepare(image, max_side).pixels).astype(int)


def pillow(data):
    return Image.open(io.BytesIO(data))


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("shape", [(37, 53), (1, 1), (40, 1)])
def test_every_format_gives_pillows_pixels(kind, shape):
    data = saved(picture(1, *shape), kind)
    np.testing.assert_array_equal(seen(data), pillow(data).convert("RGB"))


@settings(max_examples=60)
@given(
    st.integers(1, 300),
    st.integers(1, 300),
    st.sampled_from(["RGB", "L", "CMYK"]),
    st.booleans(),
    st.integers(4, 99),
)
def test_a_jpeg_is_reduced_as_pillow_drafts_it_whatever_its_header(
    height, width, mode, progressive, max_side
):
    data = saved(Image.fromarray(picture(1, height, width)).convert(mode), "JPEG", progressive=progressive)
    with_extra = data[:2] + b"\xff\xe9\0\4hi" + data[2:]
    assert (plain_frame(data), plain_frame(with_extra)) == (
        None if mode == "CMYK" else ((width, height), progressive),
        None,
    )
    np.testing.assert_array_equal(seen(data, max_side), seen(with_extra, max_side))
    drafted, target = pillow(data), working_size((width, height), max_side)
    drafted.draft(None, target)
    if all(side <= 3 * wanted for side, wanted in zip(drafted.size, target, strict=True)):
        expected = shrink(to_packed(np.asarray(drafted.convert("RGB"))), target)
        np.testing.assert_array_equal(seen(data, max_side), to_rgb(expected))


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}])
def test_every_kind_of_jpeg(mode, options):
    data = saved(Image.fromarray(picture(1, 37, 53)).convert(mode), "JPEG", **options)
    np.testing.assert_array_equal(seen(data), pillow(data).convert("RGB"))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(picture(1), kind, exif=exif)
    upright = ImageOps.exif_transpose(pillow(data)).convert("RGB")
    assert upright.size == ((24, 32) if orientation > 4 else (32, 24))
    np.testing.assert_array_equal(seen(data), upright)
    assert seen(data, 16).shape[:2] == ((16, 12) if orientation > 4 else (12, 16))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    "junk",
    [{"exif": b"Exif\0\0II*\0\xff\xff\xff\x7f"}, {"exif": b"Exif\0\0junk"}, {"icc_profile": b"junk" * 99}],
)
def test_broken_metadata_does_not_reject_good_pixels(kind, junk):
    np.testing.assert_array_equal(seen(saved(picture(1), kind, **junk)), seen(saved(picture(1), kind)))


def test_transparency_is_laid_on_white():
    rgba = np.array([[[0, 0, 0, 0], [200, 0, 0, 255], [0, 0, 100, 51]]], np.uint8)
    assert seen(saved(rgba)).tolist() == [[[255, 255, 255], [200, 0, 0], [204, 204, 224]]]
    assert seen(saved(Image.fromarray(rgba).convert("LA")))[0, 0].tolist() == [255] * 3
    keyed = Image.fromarray(rgba[..., :3])
    for data in (saved(keyed, transparency=(0, 0, 0)), saved(keyed.convert("P"), "GIF", transparency=0)):
        assert seen(data)[0, 0].tolist() == [255] * 3
        assert seen(data)[0, 1, 1] < 60


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled(kind):
    grey = picture(1)[..., 0]
    np.testing.assert_array_equal(seen(saved(grey.astype(np.uint16) * 257, kind))[..., 1], grey)
    np.testing.assert_array_equal(seen(saved(grey.astype(np.int32), "TIFF"))[..., 1], grey)


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG", "TIFF"])
def test_an_animation_is_its_first_frame(kind):
    red, blue = (Image.new("RGB", (8, 8), name) for name in ("red", "blue"))
    assert seen(saved(red, kind, save_all=True, append_images=[blue]))[0, 0] == pytest.approx(
        [255, 0, 0], abs=3
    )


def test_an_srgb_profile_changes_nothing():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    np.testing.assert_array_equal(seen(saved(picture(1), icc_profile=profile)), picture(1))


@pytest.mark.parametrize(
    "name", ["icc/rgb-to-gbr-test.jpg", "icc/P3-sRGB-red.jpg", "pillow/pil_sample_cmyk.jpg"]
)
def test_profiles_are_converted_to_srgb(data, name):
    image = Image.open(data / "formats" / name)
    expected = image.convert("RGB")
    if profile := image.info.get("icc_profile"):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        expected = ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB")
    assert np.abs(seen((data / "formats" / name).read_bytes()) - np.asarray(expected)).max() <= 1


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_unusual_sample_is_read(data):
    files = [path for path in (data / "formats").glob("*/*") if "LICENSE" not in path.name]
    assert len(files) > 40
    for path in files:
        assert max(seen(path.read_bytes(), 64).shape) <= 64, path
    upright, *turned = (
        seen(path.read_bytes(), 64) for path in sorted(data.glob("formats/exif_orientation/*.jpg"))
    )
    assert all(np.abs(one - upright).mean() < 3 for one in turned)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("share", [0.05, 0.5, 0.9])
def test_a_truncated_file_is_a_failure(kind, share):
    data = saved(picture(1, 120, 160), kind)
    with pytest.raises(ImageError, match=r"truncated|cannot be decoded|^not a"):
        prepare(data[: int(len(data) * share)], 384)


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
@pytest.mark.parametrize("max_side", [0, 40])
def test_half_a_jpeg_is_a_failure_even_where_pillow_would_take_it(monkeypatch, mode, max_side):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    data = saved(Image.fromarray(picture(1, 120, 160)).convert(mode), "JPEG")
    for ending in (b"", b"\xff\xd9"):
        with pytest.raises(ImageError, match="truncated"):
            prepare(data[: len(data) // 2] + ending, max_side)


def test_stray_bytes_in_a_jpeg_are_harmless():
    data = saved(picture(1), "JPEG")
    for odd in (data[:-2] + b"\0" * 40 + data[-2:], data + b"trailer"):
        np.testing.assert_array_equal(seen(odd), seen(data))


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=300)
@given(
    st.sampled_from(FORMATS[:3] + FORMATS[4:]),
    st.lists(st.tuples(st.integers(0, 699), st.integers(0, 255)), max_size=6),
)
def test_damaged_files_give_pixels_or_an_image_error(kind, edits):
    data = bytearray(saved(picture(1), kind))
    for at, value in edits:
        data[at % len(data)] = value
    try:
        outcome = max(prepare(bytes(data), 48).pixels.shape) <= 48
    except ImageError as error:
        outcome = bool(str(error))
    assert outcome


@pytest.mark.parametrize("kind", ["PPM", "TGA", "EPS", "ICO", "PCX", "JPEG2000"])
def test_no_other_decoder_is_run(kind):
    with pytest.raises(ImageError, match="not a JPEG, PNG"):
        prepare(saved(picture(1, 32, 32), kind), 384)


def test_heic_without_its_extra_is_tried_again_later(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    formats._opener.cache_clear()
    with pytest.raises(UnavailableImageError, match="HEIC needs the extra"):
        prepare(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", 384)


def claiming(kind, width, height):
    """A tiny file whose header claims a size."""
    data = bytearray(saved(picture(1), kind))
    if kind == "PNG":
        data[16:24] = struct.pack(">II", width, height)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    else:
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, height, width)
    return bytes(data)


@pytest.mark.parametrize(
    ("kind", "size"), [("PNG", (15_000, 15_000)), ("PNG", (70_000, 1)), ("JPEG", (60_000, 60_000))]
)
def test_a_size_past_the_limit_is_refused_from_the_header(kind, size):
    with pytest.raises(ImageError, match="past the limit"):
        prepare(claiming(kind, *size), 384)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [(12_000, 9_000), (16_320, 12_240)])
@pytest.mark.parametrize("extra", [{}, {"exif": Image.Exif().tobytes()}])
def test_a_phones_largest_jpegs_pass_and_pillows_limit_stands(size, extra):
    limit = Image.MAX_IMAGE_PIXELS
    picture = prepare(saved(Image.new("L", size, 90), "JPEG", **extra), 384)
    assert (picture.pixels.shape, picture.original_size, Image.MAX_IMAGE_PIXELS) == ((288, 384), size, limit)
    assert (to_rgb(picture.pixels) == 90).all()


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("shape", [(512, 384), (1441, 1081), (385, 20), (3000, 7), (9, 2500)])
def test_large_images_are_reduced_like_a_box_filter(kind, shape):
    waves = picture(1, *(min(6, 1 + side // 100) for side in shape))
    data = saved(Image.fromarray(waves).resize(shape[::-1], Image.Resampling.BICUBIC), kind)
    ours = seen(data, 384)
    assert max(ours.shape[:2]) == 384
    assert np.abs(ours - np.asarray(pillow(data).resize(ours.shape[1::-1], Image.Resampling.BOX))).mean() < 4


@given(st.integers(1, 70), st.integers(1, 70), st.floats(1, 3), st.floats(1, 3))
def test_shrinking_averages_by_area(height, width, down, across):
    rgb = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    new_height, new_width = int(np.ceil(height / down)), int(np.ceil(width / across))
    exact = rgb.repeat(new_height, axis=0).reshape(new_height, height, width, 3).mean(axis=1)
    exact = exact.repeat(new_width, axis=1).reshape(new_height, new_width, width, 3).mean(axis=2)
    assert np.abs(to_rgb(shrink(to_packed(rgb), (new_width, new_height))) - exact).max() < 2.5


def test_working_sizes():
    assert working_size((1800, 2400), 384) == (288, 384)
    assert working_size((5000, 1), 384) == (384, 1)
    assert working_size((384, 256), 384) == working_size((384, 256), 0) == (384, 256)
