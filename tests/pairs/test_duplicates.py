import dask.config
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from tests import oracles
from tests.catalogues import Catalogue
from tests.samples import SMALL_BINS

WEIGHTS = {"color": 0.4, "shape": 1, "texture": 0.5}


def stored(rows, chunk_rows, template, folder):
    items = pd.DataFrame({"id": [f"{row:05d}" for row in range(len(rows))], "odd": np.arange(len(rows)) % 2})
    return Catalogue(rows.clip(0, 255).astype(np.uint8), items, chunk_rows).stored(template, folder)


@given(st.integers(0, 999), st.integers(2, 60), st.integers(10, 60), st.sampled_from([None, "odd=1"]))
def test_groups_are_the_components_of_the_pairs_within_the_threshold(
    template, tmp_path, seed, count, chunk_rows, where
):
    random = np.random.default_rng(seed)
    # Along a line, so that chains form. These rows are long enough to have the whole threshold.
    rows = (
        100
        + random.integers(0, 50, (4, SMALL_BINS))[random.integers(4, size=count)]
        + random.integers(0, 40, (count, 1))
    )
    index, at = (
        stored(rows, chunk_rows, template, tmp_path),
        np.arange(count)[1::2] if where else np.arange(count),
    )
    gaps = np.array([oracles.distances(row, rows[at], index.parts, WEIGHTS, "l2") / 255 for row in rows[at]])
    groups = pd.Series(connected_components(gaps <= 0.3)[1])
    members = groups[groups.duplicated(keep=False)].sort_values(kind="stable")
    firsts = members.index.to_series().groupby(members).transform("min")
    found = index.duplicates(where=where, threshold=0.3)
    assert found["id"].tolist() == [f"{row:05d}" for row in at[members.index]]
    assert found["group"].tolist() == (members.factorize()[0] + 1).tolist()
    assert found["distance"].tolist() == pytest.approx([gaps[pair] for pair in firsts.items()], 1e-5)


@pytest.mark.parametrize("noise", [0, 1], ids=["identical", "re-encoded"])
def test_ten_thousand_placeholders_make_one_group_and_cells_lose_no_pair(template, tmp_path, noise):
    random = np.random.default_rng(0)
    distinct = 128 + 25 * random.normal(size=(3000, 12)) @ random.normal(size=(12, SMALL_BINS)) / 3
    rows = np.concatenate([distinct, distinct[:500], np.full((10_000, SMALL_BINS), 90)])
    order = random.permutation(len(rows))
    index = stored((rows + random.integers(-noise, noise + 1, rows.shape))[order], 4000, template, tmp_path)
    with dask.config.set({"btc_dask.cell_rows": 32}):
        found = index.duplicates()
    assert found["group"].value_counts().value_counts().to_dict() == {2: 500, 10_000: 1}
