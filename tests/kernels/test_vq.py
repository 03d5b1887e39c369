import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from btc_dask.codec.stream import to_packed
from btc_dask.kernels import vq
from tests import oracles

seeds, sizes = st.integers(0, 999), st.sampled_from([1, 2, 5, 64, 255, 256])


@given(seeds, st.integers(0, 70), sizes, st.sampled_from([3, 16, 64, 1024]), st.sampled_from([2, 4, 256]))
def test_nearest_is_exact_and_ties_go_to_the_first(seed, count, words, dimensions, levels):
    random = np.random.default_rng(seed)
    drawn = random.integers(0, levels, (count + words, dimensions)) * (255 // (levels - 1))
    vectors, codebook = np.split(drawn.astype(np.uint8), [count])
    np.testing.assert_array_equal(vq.nearest(vectors, codebook), oracles.nearest(vectors, codebook))


@given(seeds, sizes)
def test_remembered_colours_are_exact_too(seed, words):
    random, memo = np.random.default_rng(seed), np.zeros(2**24, np.uint8)
    codebook = random.integers(0, 256, (words, 3), np.uint8)
    near_one_another = (random.integers(0, 240, 3) + random.integers(0, 16, (2000, 3))).astype(np.uint8)
    colors = np.concatenate([random.integers(0, 256, (500, 3), np.uint8), near_one_another, codebook])
    for _ in range(2):
        np.testing.assert_array_equal(
            vq.nearest_color(to_packed(colors), codebook, memo), oracles.nearest(colors, codebook)
        )


@given(seeds, sizes, st.sampled_from([64, 256, 1024]))
def test_patterns_match_by_hamming_distance(seed, words, bits):
    bitmaps, codebook = np.split(
        np.random.default_rng(seed).integers(0, 2, (30 + words, bits), np.uint8), [30]
    )
    packed, packed_book = (np.packbits(one, axis=1).view(np.uint64) for one in (bitmaps, codebook))
    np.testing.assert_array_equal(
        vq.nearest_pattern(packed, packed_book.T.copy()), oracles.nearest(bitmaps, codebook)
    )
