"""Identical rows, as placeholders give: the work is linear, and the answers are those of brute force."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from btc_dask.pairs.partitions import Partitions
from tests.catalogues import Catalogue, catalogues, filters
from tests.samples import SMALL_BINS, photo

COUNT = 50_000
IDS = [f"{row:05d}" for row in range(COUNT)]


@pytest.fixture(scope="module")
def identical(template, tmp_path_factory):
    rows = np.full((COUNT, SMALL_BINS), 90, np.uint8)
    return Catalogue(rows, pd.DataFrame({"id": IDS}), 32_768).stored(
        template, tmp_path_factory.mktemp("same")
    )


@pytest.fixture
def few_pairs(monkeypatch):
    """Stops a job that is about to compare more than 20 pairs for each item."""
    visited, pairs = Partitions.visited, []

    def counted(*arguments):
        for table, candidates, visits in visited(*arguments):
            first, stop, first_query, stop_query = visits.runs.T
            pairs.append(((stop - first) * (stop_query - first_query)).sum())
            assert sum(pairs) < 20 * COUNT
            yield table, candidates, visits

    monkeypatch.setattr(Partitions, "visited", counted)


@pytest.mark.parametrize("approximate", [False, True])
def test_neighbors_of_identical_rows(identical, few_pairs, approximate):
    found = identical.neighbors(3, approximate=approximate)
    expected = [other for one in IDS for other in [other for other in IDS[:4] if other != one][:3]]
    assert (found["neighbor"].tolist() == expected, found["distance"].max()) == (True, 0)
    assert found.attrs["recall"] == 1


def test_ten_thousand_copies_of_one_file_are_one_group_with_no_comparison(disk, few_pairs):
    disk.put(
        {"a.jpg": photo(0), "items.csv": "id,path\n" + "".join(f"{one},a.jpg\n" for one in IDS[:10_000])}
    )
    disk.build("items.csv")
    found = disk.open().duplicates()
    assert (len(found), set(found["group"]), found.attrs["compared"]) == (10_000, {1}, 0)


@given(catalogues(SMALL_BINS), filters(), st.integers(1, 3), st.sampled_from([None, "new"]))
def test_no_copy_that_could_be_a_neighbor_is_left_out(template, tmp_path, catalogue, where, top, same):
    items = catalogue.items
    catalogue.rows = catalogue.rows[np.arange(len(items)) % 3 // 2]
    categories = items[same].factorize()[0] if same else np.zeros(len(items))
    allowed = catalogue.matching(where) & (categories >= 0)
    if allowed.any():
        found = catalogue.stored(template, tmp_path).neighbors(top, where=where, same=same)
        assert found["neighbor"].tolist() == [
            items["id"][row]
            for query, category in enumerate(categories)
            for row in catalogue.best(query, allowed & (categories == category), top)[0]
        ]
