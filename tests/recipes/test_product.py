import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import btc_dask
from btc_dask import OptionError
from btc_dask.codec.stream import to_packed, to_rgb
from btc_dask.kernels.parts import columns_of
from btc_dask.recipes.codebooks import Codebooks
from btc_dask.recipes.extract import Extractor
from btc_dask.recipes.product.framing import frame
from btc_dask.recipes.registry import changed, newest, restored
from examples.drawings import COLOURS, KINDS, cut_out, draw
from tests import oracles
from tests.samples import picture, saved, shop

RECIPE = newest()
PARTS = columns_of(RECIPE.parts)
LATTICE = np.array(
    list(itertools.product((8, 24, 40, 56), (70, 110, 128, 146, 190), (70, 110, 128, 146, 190)))
)
CODEBOOK = np.concatenate([LATTICE, LATTICE[36:64] + 5]).astype(np.uint8)
PORTRAIT = ImageOps.pad(ImageOps.expand(draw("shoes", "red", 1), 30, "white"), (384, 512), color="white")
row_of = Extractor(RECIPE, Codebooks({"color": CODEBOOK}))


def gaps(one, other):
    difference = (row_of(one) / 255 - row_of(other) / 255) ** 2
    return {name: difference[part].sum() ** 0.5 for name, part in PARTS.items()}


def on(background, thing):
    canvas = (
        Image.new("RGBA", thing.size, background)
        if isinstance(background, str)
        else background.convert("RGBA")
    )
    return Image.alpha_composite(canvas, thing).convert("RGB")


@pytest.mark.parametrize(
    "image", [draw("shoes", "red", 1).reduce(3), picture(3, 90, 120)], ids=["object", "clutter"]
)
def test_a_row_is_what_the_docs_describe(image):
    framed = frame(to_packed(np.asarray(image)), True)
    expected = oracles.product(to_rgb(framed.pixels), framed.pixels >> 24, framed.isolation, CODEBOOK)
    np.testing.assert_allclose(row_of(np.asarray(image)), 255 * expected, atol=0.75)


@pytest.mark.parametrize(("revision", "canary"), [(1, "9166b039d5b5b910"), (2, "1c1bee2e13360f9b")])
def test_a_revision_never_changes(revision, canary):
    recipe = restored(RECIPE.settings | {"revision": revision}, "")
    assert Extractor(recipe, Codebooks({"color": CODEBOOK})).canary == canary


def backgrounds():
    fading = np.linspace(190, 250, 334)[:, None, None] + np.zeros((334, 334, 3))
    grainy = np.random.default_rng(0).normal(200, 6, (334, 334, 3))
    return [
        "black",
        "grey",
        "navy",
        "yellow",
        "#f4f1ea",
        *(Image.fromarray(one.astype(np.uint8)) for one in (fading, grainy)),
    ]


@pytest.mark.parametrize(
    "background", backgrounds(), ids=lambda one: one if isinstance(one, str) else "studio"
)
def test_a_plain_background_of_any_colour_is_left_out(background):
    things = {
        (kind, colour): cut_out(kind, colour, 1) for kind in KINDS for colour in ("red", "green", "purple")
    }
    on_white = np.stack([row_of(on("white", thing)) for thing in things.values()]).astype(float)
    for place, thing in enumerate(things.values()):
        assert np.linalg.norm(on_white - row_of(on(background, thing)), axis=1).argmin() == place


@pytest.mark.parametrize("kind", KINDS)
def test_white_is_found_on_white_and_on_nothing(kind):
    def filled(colour, kind):
        thing = Image.new("RGBA", (334, 334), colour)
        thing.putalpha(cut_out(kind, "red", 1).getchannel("A"))
        return thing

    for faint in (on("white", filled("#fafafa", kind)), saved(filled("white", kind))):
        by_kind = {other: gaps(faint, on("white", filled("grey", other)))["shape"] for other in KINDS}
        assert by_kind.pop(kind) < 0.5 * min(by_kind.values())


def test_the_parts_keep_colour_and_shape_apart():
    shoe = draw("shoes", "red", 1)
    recoloured, reshaped = gaps(shoe, draw("shoes", "blue", 1)), gaps(shoe, draw("bags", "red", 1))
    assert recoloured["shape"] < 0.6 * reshaped["shape"]
    assert reshaped["color"] < 0.6 * recoloured["color"]


@pytest.mark.parametrize(
    "image", [draw("shoes", "red", 1), Image.fromarray(picture(3, 200, 300))], ids=["object", "clutter"]
)
def test_a_mirror_and_padding_change_little(image):
    side, clear = max(image.size) + 90, Image.new("RGBA", (image.width + 90, image.height))
    clear.paste(image, (45, 0))
    unrelated = sum(gaps(image, draw("hats", "green", 1)).values())
    assert sum(gaps(image, ImageOps.mirror(image)).values()) < 0.02 * unrelated
    for colour in ("white", "black", "red"):
        for size in ((side, image.height), (image.width, side)):
            assert sum(gaps(image, ImageOps.pad(image, size, color=colour)).values()) < 0.2 * unrelated
    assert sum(gaps(image, clear).values()) < 0.2 * unrelated


@given(
    st.integers(200, 1300),
    st.sampled_from(["black", "navy", "#ccc"]),
    st.integers(0, 40),
    st.sampled_from(["JPEG", "PNG"]),
)
def test_padding_or_a_frame_of_any_size_is_cut_off(side, colour, frame, kind):
    edited = (
        ImageOps.expand(PORTRAIT, frame, colour)
        if frame % 2
        else ImageOps.pad(PORTRAIT, (side, side), color=colour)
    )
    assert gaps(PORTRAIT, saved(edited, kind))["shape"] < 0.25  # Left on, they give over 1.


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from([0, 1, 8, 256]), st.integers(0, 255))
def test_any_picture_has_a_colour_and_a_texture(height, width, noise, level):
    rgb = np.random.default_rng(0).integers(0, noise + 1, (height, width, 3)) + level
    rgb[height // 2, width // 2] += 99  # A speck is no object.
    row = row_of(rgb.astype(np.uint8)) / 255
    assert np.linalg.norm(row[PARTS["color"]]) == pytest.approx(1, abs=0.01)
    assert np.linalg.norm(row[PARTS["texture"]]) == pytest.approx(0.7, abs=0.01)


def test_swatches_differ_by_their_colour():
    swatches = [Image.new("RGB", (50, 50), colour) for colour in COLOURS.values()]
    assert min(gaps(*pair)["color"] for pair in itertools.combinations(swatches, 2)) > 0.2


def test_it_is_the_default_and_takes_any_stream(disk, tmp_path):
    disk.put(shop())
    btc_dask.build_index(disk.source, disk.index)
    index = disk.open()
    assert (index.recipe.recipe, index.features.shape[1]) == ("product", 352)
    assert index.weights == {"color": 1, "shape": 1, "texture": 1}
    btc_dask.compress(
        f"{disk.source}/hats/004.jpg", tmp_path / "query.npz", like=disk.index, recipe="bacobtc"
    )
    assert index.search(tmp_path / "query.npz", top=1)["id"].tolist() == ["hats/004.jpg"]


def test_changing_family_takes_that_familys_sizes():
    papers = changed(changed(newest(), {"seed": 3, "colors": 32}), {"recipe": "odbtc"})
    assert (papers.max_side, papers.bins, papers.seed) == (384, 384, 3)
    assert changed(changed(papers, {"block_size": 8}), {"recipe": "product"}) == changed(
        newest(), {"seed": 3}
    )
    with pytest.raises(OptionError, match=r"--block-size applies to --recipe edbtc, .* not to product"):
        changed(newest(), {"block_size": 8})
