"""Revision 2 of `product`: padding and marks do not move a row, and a pair or a multipack stays whole."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

from btc_dask.codec.stream import to_packed
from btc_dask.recipes.product.background import find_object
from btc_dask.recipes.product.marks import regions
from btc_dask.recipes.product.padding import margins_of
from examples.drawings import cut_out
from tests.edits import EDITS, multipack, packshot, saved

ADDITIONS = [
    "white bars",
    "black bars",
    "white all round",
    "black all round",
    "a corner badge",
    "a shop's name",
]


@pytest.mark.parametrize("backdrop", ["white", "#f4f3f1", "#d9d9d9", "#e8c4c4"])
def test_additions_leave_a_photo_near_its_own_row(disk, backdrop):
    photos = [packshot(seed, backdrop) for seed in range(6)]
    disk.put({f"{at}.jpg": saved(one) for at, one in enumerate(photos)}).build(colors=64, patterns=8)
    for edit in ADDITIONS:
        hits = disk.open().search(list(map(EDITS[edit], photos)), top=1)
        assert hits["id"].tolist() == [f"{at}.jpg" for at in range(6)]
        assert hits["distance"].max() < 0.35, edit


@given(
    st.tuples(*[st.integers(3, 25)] * 4), st.sampled_from(["white", "black", "#ffe000"]), st.integers(0, 9)
)
def test_padding_is_cut_where_it_ends(widths, colour, seed):
    (left, top, right, bottom), photo = widths, packshot(seed, "#e4e4e4").resize((60, 85))
    found = margins_of(to_packed(np.asarray(ImageOps.expand(photo, widths, colour))))
    assert set(np.subtract(found, (top, bottom, left, right))) <= {1, 2, 3}


@pytest.mark.parametrize("margin", [1, 12])
@pytest.mark.parametrize("colour", ["#202020", "#d8c8b0"])
def test_a_rectangular_product_is_no_backdrop_however_tightly_it_is_cropped(margin, colour):
    ImageDraw.Draw(door := Image.new("RGB", (70, 100), colour)).circle((60, 50), 3, "gray")
    assert margins_of(to_packed(np.asarray(ImageOps.expand(door, margin, "white")))) == (0, 0, 0, 0)


@pytest.mark.parametrize(("rows", "columns"), [(1, 2), (2, 1), (2, 2), (1, 3), (3, 3), (1, 7), (5, 5)])
def test_a_pair_or_a_multipack_stays_whole(rows, columns):
    image, cell = Image.new("RGB", (128, 128), "white"), 124 // max(rows, columns)
    thing = cut_out("bags", "blue", 0).resize((cell, cell))
    for y, x in np.ndindex(rows, columns):
        image.paste(thing, (64 + (2 * x - columns) * cell // 2, 64 + (2 * y - rows) * cell // 2), thing)
    pixels = to_packed(np.asarray(image))
    np.testing.assert_array_equal(find_object(pixels, True)[0], find_object(pixels, False)[0])


@pytest.mark.parametrize("places", [[0, 4], [0, 4, 8], [0, 2, 4, 6, 8]])
def test_fellows_in_the_corners_are_no_marks(places):
    pixels = to_packed(np.asarray(multipack(places).resize((128, 128))))
    np.testing.assert_array_equal(find_object(pixels, True)[0], find_object(pixels, False)[0])


@given(st.integers(0, 999), st.integers(1, 20), st.integers(1, 20), st.integers(0, 255))
def test_regions_are_scipys(seed, height, width, level):
    mask = np.random.default_rng(seed).integers(0, 256, (height, width), np.uint8)
    (runs, boxes), labels = regions(mask, level), ndimage.label(mask > level, np.ones((3, 3)))[0]
    painted = np.zeros_like(labels)
    for y, start, stop, region in runs:
        painted[y, start:stop] = region + 1
    np.testing.assert_array_equal(painted, labels)
    assert boxes.tolist() == [
        [down.start, down.stop, across.start, across.stop, (labels == at).sum()]
        for at, (down, across) in enumerate(ndimage.find_objects(labels), 1)
    ]
