from dataclasses import replace

import numpy as np
import pytest

from btc_dask.errors import BadIndexError
from btc_dask.kernels.parts import columns_of
from btc_dask.recipes.codebooks import Codebooks
from btc_dask.recipes.extract import Extractor, extractor_for
from btc_dask.recipes.registry import newest
from tests import oracles
from tests.samples import picture


def codebooks(recipe):
    def drawn(words, dimensions):  # Spelled out, so that no library's generator decides it.
        return (np.arange(words * dimensions).reshape(words, -1) ** 2 * 7919 % 65_521 % 256).astype(np.uint8)

    patterns = drawn(recipe.patterns, recipe.block_size**2) // 128 * 255
    return Codebooks(
        {"chf_min": drawn(recipe.colors_min, 3), "chf_max": ~drawn(recipe.colors_max, 3), "bhf": patterns}
    )


@pytest.mark.parametrize(
    ("size", "words"), [(4, (64, 64, 256)), (4, (4, 256, 5)), (8, (7, 33, 100)), (32, (16, 16, 16))]
)
def test_a_row_is_the_three_histograms_of_the_paper(size, words):
    recipe = replace(
        newest("edbtc"), block_size=size, colors_min=words[0], colors_max=words[1], patterns=words[2]
    )
    books, rgb = codebooks(recipe), picture(4, 61, 83)
    low, high, bitmaps = oracles.edbtc(rgb, size, "floyd-steinberg")
    row = Extractor(recipe, books)(rgb)
    for (part, book), vectors in zip(
        books.parts.items(), (low, high, 255 * bitmaps.reshape(len(low), -1)), strict=True
    ):
        shares = np.bincount(oracles.nearest(vectors, book), minlength=len(book)) / len(vectors)
        np.testing.assert_array_equal(
            row[columns_of(recipe.parts)[part]], np.floor(255 * np.sqrt(shares) + 0.5)
        )


CANARIES = {
    "edbtc": "0b50abab58bafc44",
    "odbtc": "39432ad3b5807657",
    "bacobtc": "a40607835622fe1b",
    "btc": "458e2478c974f9a7",
}


@pytest.mark.parametrize("name", CANARIES)
def test_feature_revision_1_never_changes(name):
    """Stored indexes rely on these. Features that must differ need a new revision beside this one."""
    recipe = newest(name)
    assert Extractor(recipe, codebooks(recipe)).canary == CANARIES[name]


def test_rows_made_by_other_code_are_never_mixed_in():
    recipe = newest("edbtc")
    with pytest.raises(BadIndexError, match="computes other features"):
        extractor_for(recipe, codebooks(recipe), CANARIES["odbtc"])
