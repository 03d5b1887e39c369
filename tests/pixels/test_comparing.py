"""The verdict on two pictures whose relation is known, since one was made from the other."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from btc_dask.pixels.alignment import refined, rough_fit
from btc_dask.pixels.copies import Match, compare
from btc_dask.pixels.kinds import Look, look_of
from btc_dask.pixels.photo import photo_of, portable
from btc_dask.pixels.views import view
from examples.drawings import KINDS, draw
from tests.edits import EDITS, multipack, notice, packshot, saved, size_chart, slogan
from tests.samples import picture

SIZES = np.random.default_rng(0).integers(60, 100, (6, 4))


def opened(image):
    return photo_of(*portable(image if isinstance(image, bytes) else saved(image)))


def match(one, other):
    """Which of them comes first must not decide."""
    one, other = opened(one), opened(other)
    found = compare(one, other)
    assert bool(found) == bool(compare(other, one))
    return found & ~Match.SHARPER


FLAGS = {
    "a third of the size": Match.RESIZED,
    "5% off each side": Match.CROPPED,
    "5% off two sides": Match.CROPPED,
    "mirrored": Match.MIRRORED,
    "8% brighter": Match.LIGHTER,
    "8% darker": Match.DARKER,
    "a corner badge": Match.MARKED,
    "a shop's name": Match.MARKED,
} | dict.fromkeys(["white bars", "black bars", "white all round", "black all round"], Match.PADDED)


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("backdrop", ["white", "#ebe9e6"])
def test_an_edited_copy_is_one_and_its_edit_is_named(edit, backdrop):
    for seed in range(4):
        photo = packshot(seed, backdrop)
        assert match(photo, EDITS[edit](photo)) == Match.COPY | FLAGS.get(edit, 0)


def test_a_large_file_travels_reduced_and_keeps_its_size():
    large = saved(packshot(1).resize((1500, 2000), Image.Resampling.BICUBIC), "PNG", compress_level=1)
    assert (len(portable(large)[0]) < 2**16 < len(large), opened(large).side) == (True, 2000)
    assert match(large, packshot(1)) == Match.COPY | Match.RESIZED


@pytest.mark.parametrize("words", [("BEST DAD", "BEST MOM"), ("SINCE 1986", "SINCE 1988"), ("love", "")])
@pytest.mark.parametrize("edit", ["WebP", "8% darker", "a corner badge", "white all round"])
def test_another_word_on_one_template_is_no_copy(words, edit):
    assert match(slogan(words[0]), EDITS[edit](slogan(words[0])))
    assert not match(slogan(words[0]), EDITS[edit](slogan(words[1])))


@pytest.mark.parametrize("ruled", [True, False])
def test_one_other_number_anywhere_in_a_size_chart_is_no_copy(ruled):
    chart = size_chart(SIZES, ruled)
    assert match(chart, saved(chart, quality=60))
    for step in np.eye(SIZES.size, dtype=int):
        assert not match(chart, size_chart(SIZES + step.reshape(SIZES.shape), ruled))


@pytest.mark.parametrize("place", [(0.5, 0.5), (0.2, 0.16), (0.8, 0.84), (0.5, 0.14)])
def test_a_small_logo_on_the_object_is_no_mark(place):
    photo = Image.new("RGB", (300, 400), "white")
    photo.paste(Image.fromarray(picture(1, 340, 240)).filter(ImageFilter.GaussianBlur(1)), (30, 30))
    ImageDraw.Draw(other := photo.copy()).circle(np.multiply(place, photo.size).tolist(), 5, "yellow")
    assert not match(photo, other)


@pytest.mark.parametrize("shade", [(150, 40, 60), (170, 60, 50), (120, 30, 40)])
@pytest.mark.parametrize("width", [12, 40])
def test_another_shade_of_lipstick_is_no_copy(shade, width):
    def lipstick(colour):
        draw = ImageDraw.Draw(image := Image.new("RGB", (300, 400), "white"))
        for top, bottom, fill in [(60, 140, colour), (140, 220, "#c9a45c"), (220, 340, "#301820")]:
            draw.rectangle((150 - width / 2, top, 150 + width / 2, bottom), fill)
        return image

    assert not match(lipstick((175, 30, 45)), lipstick(shade))


@pytest.mark.parametrize(
    ("fewer", "more"), [(range(8), range(9)), ([4], [0, 4, 8]), ([1, 4, 7], [0, 1, 4, 7])]
)
def test_one_more_in_a_pack_is_no_mark(fewer, more):
    assert match(multipack(more), EDITS["WebP"](multipack(more)))
    assert not match(multipack(fewer), multipack(more))


@pytest.mark.parametrize("picture", [size_chart(SIZES), packshot(0)], ids=["chart", "product"])
def test_two_labels_in_one_place_are_two_products(picture):
    def labelled(words):
        draw = ImageDraw.Draw(image := picture.copy())
        draw.text((image.width / 2, 4), words, "black", ImageFont.load_default(24), "mt")
        return image

    assert match(labelled("250 ml"), EDITS["WebP"](labelled("250 ml")))
    assert not match(labelled("250 ml"), labelled("500 ml"))


def test_a_frame_of_another_colour_is_no_padding():
    red, navy, black = (ImageOps.expand(packshot(0), 16, colour) for colour in ("red", "navy", "black"))
    assert (bool(match(red, EDITS["WebP"](red))), match(red, navy), match(red, black)) == (True, 0, 0)


def test_two_swatches_are_not_one_in_another_light():
    swatch = Image.new("RGB", (200, 200), (200, 120, 90))
    assert match(swatch, EDITS["a third of the size"](swatch))
    assert not match(swatch, EDITS["8% darker"](swatch))


def test_a_detail_is_no_copy_of_the_whole():
    photo = packshot(2)
    assert not match(photo, photo.crop((0, 0, photo.width, photo.height // 2)))


def test_an_outline_may_be_cut_anew_only_around_the_same_grain():
    def garment(seed, inset):
        grain = np.random.default_rng(seed).normal(60, 8, (200, 150, 1)).repeat(3, 2).astype(np.uint8)
        mask = Image.new("L", (300, 400))
        ImageDraw.Draw(mask).polygon([(60, 50), (240, 50), (250 - inset, 200), (230, 350), (70, 350)], 255)
        cloth = Image.fromarray(grain).resize(mask.size).filter(ImageFilter.GaussianBlur(1.5))
        return Image.composite(cloth, Image.new("RGB", mask.size, "white"), mask)

    assert match(garment(0, 0), garment(0, 2)) == Match.COPY | Match.RECUT
    assert not match(garment(0, 0), garment(1, 2))


@given(st.integers(0, 99), st.tuples(*[st.integers(0, 20)] * 4), st.booleans())
def test_the_fit_is_the_crop_that_was_made(seed, margins, mirrored):
    photo, (left, top, right, bottom) = packshot(seed), margins
    copy = photo.crop((left, top, photo.width - right, photo.height - bottom))
    first, second = opened(photo), opened(ImageOps.mirror(copy) if mirrored else copy)
    fit = refined(first, second, rough_fit(first, second, -1.0 if mirrored else 1.0), (200.0, 6, 12.0))
    scale, side = max(photo.size) / max(copy.size), max(copy.size)
    across = (-scale, (photo.width - right) / side) if mirrored else (scale, -left / side)
    assert fit[:4] == pytest.approx((scale, across[0], -top / side, across[1]), abs=0.004)


@given(
    st.integers(0, 99), st.integers(3, 40), st.integers(3, 40), st.floats(100, 300), st.sampled_from([1, -1])
)
def test_a_view_is_the_picture_under_a_bell(seed, height, width, ceiling, mirror):
    rgb, box = picture(seed, 30, 40), (0.3, 0.6, 0.25, 0.45 * mirror)

    def weights(length, centre, radius, count):
        middles, old = 40 * (centre + radius * ((2 * np.arange(count) + 1) / count - 1)), np.arange(-99, 199)
        reach = 1.6 * max(80 * abs(radius) / count, 1)
        bell = (1 - ((old + 0.5 - middles[:, None]) / reach) ** 2).clip(0) ** 2
        return bell / bell.sum(axis=1, keepdims=True) @ np.eye(length)[old.clip(0, length - 1)]

    red, green, blue = np.moveaxis(rgb.astype(float).clip(max=ceiling), 2, 0)
    light = 0.299 * red + 0.587 * green + 0.114 * blue
    planes = np.stack([light, red - light, blue - light])
    expected = weights(30, box[0], box[2], height) @ planes @ weights(40, box[1], box[3], width).T
    found = view(opened(saved(Image.fromarray(rgb), "PNG")), box, (3, height, width), ceiling, False)
    np.testing.assert_allclose(found, expected, atol=0.01)


SIDES = st.sampled_from([1, 2, 5, 23, 25, 90, 700])


@given(SIDES, SIDES, SIDES, SIDES, st.sampled_from(["black", "white", None]))
def test_pictures_of_any_shape_get_a_verdict(height, width, other_height, other_width, blank):
    noisy = Image.fromarray(picture(0, other_height, other_width) // 2 + 60)
    one = opened(saved(Image.new("RGB", (width, height), blank or "red"), "PNG"))
    assert (compare(one, one), look_of(one)) == (Match.COPY, Look.BLANK)
    assert not compare(one, opened(noisy)) | compare(opened(noisy), one)


def test_looks():
    lettering = Image.new("RGB", (400, 400), "#eeeeee")
    ImageDraw.Draw(lettering).text((200, 200), "No image available", "gray", ImageFont.load_default(30), "mm")
    grey = [notice(), Image.open(io.BytesIO(EDITS["a third of the size"](notice()))), lettering]
    assert {look_of(opened(one)) for one in grey} == {Look.GREY_DRAWING}
    assert look_of(opened(notice("#3366cc"))) == Look.DRAWING
    assert {look_of(opened(packshot(seed))) for seed in range(8)} == {Look.PHOTO}
    assert Look.GREY_DRAWING not in {look_of(opened(draw(kind, "red", 1))) for kind in KINDS}
