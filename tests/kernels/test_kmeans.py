import dask
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import btc_dask
from btc_dask.indexing import training
from btc_dask.indexing.training import distributed_lbg
from btc_dask.kernels import kmeans
from btc_dask.recipes.recipe import CodebookSpec, Recipe
from btc_dask.runtime import execution
from tests import oracles
from tests.samples import SMALL, cli_json, shop


def trained(vectors, words, owners=None, binary=False):
    owners = np.zeros(len(vectors), int) if owners is None else owners
    groups = [np.flatnonzero(owners == owner) for owner in range(owners.max() + 1)]
    partitions = [execution.constant({"part": kmeans.Points(vectors[at], at)}) for at in groups]
    return distributed_lbg(partitions, {"part": CodebookSpec(words, vectors.shape[1], binary, 0)})["part"]


def bits(random, count):
    return (random.random((count, 16)) < random.random(16)).astype(np.uint8) * 255


@settings(max_examples=12)
@given(st.integers(0, 99), st.integers(4, 40), st.integers(2, 20), st.booleans())
def test_any_partitioning_gives_the_same_codebook(seed, words, partitions, binary):
    random = np.random.default_rng(seed)
    vectors = bits(random, 600) if binary else (random.integers(0, 8, (600, 3)) * 30).astype(np.uint8)
    whole = trained(vectors, words, binary=binary)
    np.testing.assert_array_equal(trained(vectors, words, random.integers(0, partitions, 600), binary), whole)
    assert len(np.unique(oracles.nearest(vectors, whole))) == words  # No cell is empty, no word repeated.
    assert not binary or set(whole.ravel()) == {0, 255}


def test_a_step_sums_each_cell():
    random = np.random.default_rng(0)
    vectors, codebook = random.integers(0, 256, (200, 3), np.uint8), random.integers(0, 256, (5, 3), np.uint8)
    cells = kmeans.summarise(kmeans.Points(vectors, np.arange(200)), codebook)
    for word, codeword in enumerate(codebook.astype(int)):
        members = vectors[oracles.nearest(vectors, codebook) == word]
        errors = ((members - codeword) ** 2).sum(axis=1)
        assert (cells.counts[word], cells.errors[word]) == (len(members), errors.sum())
        assert (cells.sums[word] == members.sum(axis=0)).all()
        assert (cells.farthest[word] == members[errors.argmax()]).all()


def test_separate_clusters_are_found():
    random = np.random.default_rng(0)
    centres = np.array([[r, g, b] for r in (30, 220) for g in (40, 210) for b in (60, 190)])
    vectors = (centres.repeat(300, axis=0) + random.integers(-9, 10, (2400, 3))).astype(np.uint8)
    codebook = trained(vectors, 8)
    assert np.abs(codebook[oracles.nearest(centres, codebook)] - centres).max() <= 1


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("distinct", [1, 2, 11])
def test_fewer_distinct_vectors_than_codewords_are_all_kept(distinct, binary):
    vectors = bits(np.random.default_rng(1), distinct).repeat(9, axis=0)
    codebook = trained(vectors, 16, binary=binary)
    assert len(codebook) == 16
    np.testing.assert_array_equal(codebook[oracles.nearest(vectors, codebook)], vectors)


def stored(place, index):
    names = [name for name in place.files(index) if ".zarr/" in name and name.endswith("/0")]
    books = {name.split("/")[3]: place.read(name, index) for name in names if "codebooks" in name}
    return books, btc_dask.open_index(f"{place.url}/{index}").features.compute().tobytes()


def test_an_index_is_the_same_on_any_number_of_workers_and_any_sharding(disk, cluster):
    disk.put(shop(40))
    for number, (threads, rows, shard) in enumerate([(1, 1000, 10**9), (2, 7, 40_000), (5, 16, 150_000)]):
        with dask.config.set(
            {"num_workers": threads, "btc_dask.chunk_rows": rows, "btc_dask.shard_bytes": shard}
        ):
            btc_dask.build_index(disk.source, f"{disk.url}/{number}", **SMALL)
    cli_json(
        "index",
        disk.source,
        f"{disk.url}/3",
        "--colors=8",
        "--patterns=12",
        "--scheduler",
        cluster.scheduler_address,
    )
    first = stored(disk, "0")
    assert list(first[0]) == ["color"]
    assert [stored(disk, name) for name in "123"] == [first] * 3


def test_another_seed_alone_gives_other_codebooks(disk):
    disk.put(shop(40))
    for name, seed in {"first": 0, "again": 0, "other": 1}.items():
        btc_dask.build_index(disk.source, f"{disk.url}/{name}", seed=seed, **SMALL)
    assert stored(disk, "first")[0] == stored(disk, "again")[0] != stored(disk, "other")[0]


def test_the_sample_is_drawn_across_the_whole_source_by_the_seed(disk, monkeypatch):
    monkeypatch.setattr(Recipe, "training_images", 12)
    samples, train = [], training.draw_sample
    monkeypatch.setattr(
        "btc_dask.indexing.rows.draw_sample",
        lambda sample, *rest: samples.append(sample) or train(sample, *rest),
    )
    disk.put(shop(90))
    for seed in (0, 0, 1):
        disk.build(seed=seed, retrain=True)
    first, again, other = (sample["id"].to_pylist() for sample in samples)
    assert first == again != other
    assert (len(first), len({name.split("/")[0] for name in first})) == (12, 3)
