import contextlib
import os

import dask.config
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import btc_dask
from btc_dask import OptionError
from btc_dask.cli.commands import cli
from tests.catalogues import Catalogue, catalogues, filters, stored_table
from tests.samples import SMALL_BINS, shop

SAME = [None, "kind", "stock", ["new"], ["kind", "new"], ["new", "stock", "new"]]


@given(catalogues(SMALL_BINS), filters(), filters(), st.sampled_from(SAME), st.integers(1, 9))
def test_neighbors_equal_brute_force(template, tmp_path, catalogue, where, for_, same, top):
    index, items, expected = catalogue.stored(template, tmp_path), catalogue.items, []
    categories = items.groupby(same).ngroup().fillna(-1).to_numpy() if same else np.zeros(len(items))
    queries = np.flatnonzero(catalogue.matching(for_) & (categories >= 0))
    if not len(queries) or not (catalogue.matching(where) & (categories >= 0)).any():
        with pytest.raises(OptionError, match="no item matches"):
            index.neighbors(top, where=where, for_=for_, same=same)
        return
    for query in queries:
        rows, distances = catalogue.best(
            query, catalogue.matching(where) & (categories == categories[query]), top
        )
        expected += [
            (items["id"][query], at + 1, items["id"][row], pytest.approx(distances[at], 1e-5))
            for at, row in enumerate(rows)
        ]
    found = index.neighbors(top, where=where, for_=for_, same=same)
    assert list(found[["id", "rank", "neighbor", "distance"]].itertuples(index=False, name=None)) == expected


def test_each_same_column_is_matched_apart(template, tmp_path):
    cells = [(1, 2), (2, 1), (1, 1), (2, 2), (1, 12), (11, 2), (1, np.nan), (np.nan, 1)] * 2
    items = pd.DataFrame(cells, columns=["a", "b"]).assign(id=list("ABCDEFGHabcdefgh"))
    table = pa.table({name: pa.array(column.to_numpy()) for name, column in items.items()})  # NaN, not null.
    index = stored_table(table, template, tmp_path)
    found = index.neighbors(same=["a", "B"])
    assert "".join(found["id"]) == "".join(found["neighbor"]).swapcase() == "ABCDEFabcdef"
    out = tmp_path / "out.csv"
    call = ["neighbors", str(index._root), str(out), "--same", "a", "--same", "b"]
    assert CliRunner().invoke(cli, call).exit_code == 0
    pd.testing.assert_frame_equal(
        pd.read_csv(out).sort_values("id", ignore_index=True), found, check_dtype=False
    )


@pytest.fixture(scope="module")
def large(template, tmp_path_factory):
    """Rows near a few-dimensional surface, as photos' are, in two large categories and a small one."""
    random = np.random.default_rng(0)
    rows = 128 + 12 * random.normal(size=(4000, 7)) @ random.normal(size=(7, SMALL_BINS))
    items = pd.DataFrame(
        {
            "id": [f"{row:04d}" for row in range(4000)],
            "kind": random.choice(list("abc"), 4000, p=[0.6, 0.39, 0.01]),
            "odd": np.arange(4000) % 2,
        }
    )
    return Catalogue(rows.clip(0, 255).astype(np.uint8), items, 900).stored(
        template, tmp_path_factory.mktemp("large")
    )


@pytest.mark.parametrize("same", [None, "kind"])
def test_the_reported_recall_is_the_real_one(large, same):
    exact = large.neighbors(10, same=same)
    with dask.config.set({"btc_dask.cell_rows": 8}):
        found = large.neighbors(10, same=same, approximate=True)
    both = found.merge(exact, on=["id", "neighbor", "distance"])
    assert (len(found), exact.attrs["recall"]) == (len(exact), 1)
    assert 0.95 < len(both) / len(exact) < 1
    assert found.attrs["recall"] == pytest.approx(len(both) / len(exact), abs=0.01)


def test_it_estimates_first_and_resumes(large, tmp_path):
    class Watching(btc_dask.Monitor):
        def announce(self, estimate):
            events.append(estimate)

        @contextlib.contextmanager
        def stage(self, name, total):
            def advance(amount):
                if name == "Finding neighbours":
                    events.append(amount)
                    if len(events) == 5:
                        raise KeyboardInterrupt

            yield advance

    events, out, index = (
        [],
        tmp_path / "similar.csv",
        btc_dask.open_index(str(large._root), monitor=Watching()),
    )
    out.write_text("last night's")
    with pytest.raises(KeyboardInterrupt), dask.config.set(num_workers=1):
        index.write_neighbors(out, 3)
    assert "4,000 queries should take about" in events[0]
    assert out.read_text() == "last night's"
    report = index.write_neighbors(out, 3)
    assert (report.resumed >= 3, report.rows, os.listdir(tmp_path)) == (True, 12_000, ["similar.csv"])
    written = pd.read_csv(out, dtype={"id": str, "neighbor": str}).sort_values(
        ["id", "rank"], ignore_index=True
    )
    pd.testing.assert_frame_equal(written, large.neighbors(3))
    events.clear()
    with pytest.raises(KeyboardInterrupt), dask.config.set(num_workers=1):
        index.write_neighbors(out, 3)
    assert index.write_neighbors(out, 3, weights={"color": 0}).resumed == 0  # Another job's parts are no use.
    for same, resumes in ((["kind"], False), (["odd"], False), (["odd", "Kind"], True)):
        events.clear()
        with pytest.raises(KeyboardInterrupt), dask.config.set(num_workers=1):
            index.write_neighbors(out, 3, same=["kind", "odd"])
        assert bool(index.write_neighbors(out, 3, same=same).resumed) == resumes


def test_workers_write_to_a_bucket(s3, minio, client):
    options = {"storage_options": {"endpoint_url": minio}}  # The workers may be older than the server.
    s3.put(shop()).build(**options)
    index = btc_dask.open_index(s3.index, **options)
    expected = index.neighbors(4)
    index.write_neighbors(f"{s3.url}/out/", 4)
    assert s3.files("out") == ["neighbors.parquet"]
    pd.testing.assert_frame_equal(pd.read_parquet(f"{s3.url}/out/neighbors.parquet"), expected)


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("n.xlsx", {}, r"must end in \.parquet"),
        ("n.csv", {"same": "knd"}, 'did you mean "kind"'),
        ("n.csv", {"same": ["kind", 5]}, "--same must be text, not 5"),
        ("n.csv", {"top": 5000}, "at most 1,000"),
        ("{index}/versions/00000001.json", {}, "the index's own files"),
    ],
)
def test_wrong_calls_cost_nothing(large, tmp_path, out, options, message):
    with pytest.raises(OptionError, match=message):
        large.write_neighbors(tmp_path / out.format(index=large._root), **options)
    assert not os.listdir(tmp_path)


def test_no_result_replaces_the_source(disk):
    disk.put(shop(3) | {"items.csv": "path\nbags/000.jpg\nhats/001.jpg\n"}).build("items.csv")
    with pytest.raises(OptionError, match="source or feed"):
        disk.open().write_neighbors(f"{disk.source}/items.csv")
