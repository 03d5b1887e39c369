import operator
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from btc_dask.codec.settings import BLOCK_SIZES, ENCODERS, Encoding
from btc_dask.codec.stream import decode, encode, psnr, to_bitmaps, to_packed, to_rgb, to_words
from tests import oracles
from tests.samples import picture


@st.composite
def pictures(draw, longest=45):
    """Any size, with the content that breaks encoders: noise, extremes, flat stretches and ties."""
    height, width = draw(st.integers(1, longest)), draw(st.integers(1, longest))
    seed = draw(st.integers(0, 1000))
    noise = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    mostly_white = np.where(noise[..., :1] < 8, noise, 255)
    kinds = [
        picture(seed, height, width),
        noise,
        (noise > 127) * 255,
        noise // 100,
        mostly_white,
        noise[..., [0] * 3],
    ]
    return kinds[draw(st.integers(0, len(kinds) - 1))].astype(np.uint8)


def encoded(rgb, encoder, size, kernel="floyd-steinberg", passes=0):
    return encode(to_packed(rgb), Encoding(encoder, size, kernel, passes))


def assert_equal(stream, expected):
    for ours, theirs in zip((*to_rgb(stream.colors), to_bitmaps(stream.words)), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("kernel", oracles.KERNELS)
@settings(max_examples=12)
@given(pictures(), st.sampled_from(BLOCK_SIZES))
def test_edbtc_equals_the_raster_scan(kernel, rgb, size):
    assert_equal(encoded(rgb, "edbtc", size, kernel), oracles.edbtc(rgb, size, kernel))


@pytest.mark.parametrize(("height", "width"), [(131, 77), (3, 300), (300, 3), (64, 128)])
@pytest.mark.parametrize("kernel", ["floyd-steinberg", "stevenson"])
def test_edbtc_across_many_vectors_of_rows(height, width, kernel):
    rgb = picture(1, height, width)
    assert_equal(encoded(rgb, "edbtc", 4, kernel), oracles.edbtc(rgb, 4, kernel))


def test_fixed_point_edbtc_gives_the_bits_of_exact_arithmetic():
    rgb = picture(2, 32, 48)
    exact = oracles.edbtc(rgb, 4, "floyd-steinberg", share=operator.truediv)
    assert_equal(encoded(rgb, "edbtc", 4), exact)


@pytest.mark.parametrize(("encoder", "oracle"), [("odbtc", oracles.odbtc_block), ("btc", oracles.btc_block)])
@given(pictures(), st.sampled_from(BLOCK_SIZES))
def test_blockwise_encoders_equal_their_equations(encoder, oracle, rgb, size):
    assert_equal(encoded(rgb, encoder, size), oracles.blockwise(oracle, rgb, size))


@pytest.mark.parametrize("passes", [0, 1, 2])
@settings(max_examples=15)
@given(pictures(longest=30), st.sampled_from(BLOCK_SIZES), st.integers(0, 99))
def test_bacobtc_equals_a_literal_colony_from_any_random_start(passes, rgb, size, seed):
    ants = partial(oracles.bacobtc_block, random=np.random.default_rng(seed), passes=passes)
    assert_equal(encoded(rgb, "bacobtc", size, passes=passes), oracles.blockwise(ants, rgb, size))


@given(st.integers(0, 99), st.sampled_from(BLOCK_SIZES))
def test_colony_passes_only_lower_the_error(seed, size):
    rgb = picture(seed, 64, 96)
    qualities = [
        psnr(to_packed(rgb), decode(encoded(rgb, "bacobtc", size, passes=passes))) for passes in range(4)
    ]
    assert qualities == sorted(qualities)
    assert qualities[1] > qualities[0]


@given(pictures(), st.sampled_from(ENCODERS), st.sampled_from(BLOCK_SIZES))
def test_decoding_draws_each_bit_in_its_blocks_colour(rgb, encoder, size):
    stream = encoded(rgb, encoder, size)
    drawn, colors, bitmaps = to_rgb(decode(stream)), to_rgb(stream.colors), to_bitmaps(stream.words)
    assert drawn.shape == rgb.shape
    for y, x in np.ndindex(rgb.shape[:2]):
        block = y // size * -(-rgb.shape[1] // size) + x // size
        assert list(drawn[y, x]) == list(colors[bitmaps[block, y % size, x % size], block])
    np.testing.assert_array_equal(to_words(bitmaps), stream.words)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_the_fourth_byte_of_a_pixel_is_ignored(encoder):
    pixels, encoding = to_packed(picture(3)), Encoding(encoder, 4, "floyd-steinberg", 0)
    plain, marked = encode(pixels, encoding), encode(pixels | 0xFF000000, encoding)
    assert (plain.colors == marked.colors).all()
    assert (plain.words == marked.words).all()
