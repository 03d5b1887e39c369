import numpy as np
import pytest
from PIL import Image

from btc_dask import NotPublishedError
from btc_dask.learning import pso
from tests.samples import photo, shop

QUICK = {"label": "folder", "top": 5, "particles": 12, "iterations": 15}


@pytest.mark.parametrize("dimensions", [1, 3, 6])
def test_the_swarm_finds_a_peak_in_any_number_of_dimensions(dimensions):
    peak = np.linspace(0, 0.8, dimensions)
    flight = pso.maximise(
        lambda at: -((at - peak) ** 2).sum(axis=1),
        np.ones(dimensions),
        particles=30,
        iterations=100,
        runs=3,
        seed=0,
    )
    np.testing.assert_allclose(flight.best, [peak] * 3, atol=0.01)
    assert flight.history.shape == (3, 101)
    assert (np.diff(flight.history) >= 0).all()


@pytest.mark.parametrize("options", [{}, {"distance": "l2"}, {"distance": "chi2", "include_query": True}])
def test_the_two_halves_add_up_to_a_plain_evaluation(shop_index, options):
    """So the fitness is true precision, and the held-out queries are exactly the other ones."""
    index = shop_index.open()
    result = index.tune(**QUICK, **options)
    assert (result.training_queries, result.held_out_queries) == (31, 31)
    assert result.training_after > result.training_before
    assert (result.before + result.training_before) / 2 == pytest.approx(
        index.evaluate("folder", 5, **options).precision
    )
    tuned = index.evaluate("folder", 5, weights=result.weights, **options)
    assert (result.after + result.training_after) / 2 == pytest.approx(tuned.precision)


def test_tuning_is_seeded_and_the_same_on_a_cluster(shop_index, cluster, tmp_path):
    from distributed import Client

    index = shop_index.open()
    result = index.tune(**QUICK, runs=3, plot=tmp_path / "pso.png")
    with Client(cluster):
        assert index.persist().tune(**QUICK, runs=3) == result
    assert index.tune(**QUICK).history == result.history[:1]
    assert index.tune(**QUICK, seed=1).weights != result.weights
    assert result.spread["best"] == max(run[-1] for run in result.history) >= result.spread["worst"]
    assert Image.open(tmp_path / "pso.png").width > 600


def test_a_part_given_zero_stays_out(shop_index):
    assert shop_index.open().tune(**QUICK, weights={"bhf": 0}).weights["bhf"] == 0


def test_applied_weights_are_a_new_version_and_outlive_updates(place):
    place.put(shop(45)).build()
    first, features = place.open(), place.open().info().features
    result = first.tune(**QUICK, apply=True)
    assert result.after > result.before
    assert (result.applied, result.version, place.open().info().features) == (True, 2, features)
    assert place.open().search(photo(99)).equals(first.search(photo(99), weights=result.weights))
    with pytest.raises(NotPublishedError, match="version 2 is current"):
        first.tune(**QUICK, apply=True)
    place.put({"new.jpg": photo(77)}).build()
    assert place.open().weights == result.weights != place.open(1).weights


def test_weights_that_did_worse_are_never_published(disk):
    disk.put(shop(45)).build(recipe="edbtc")
    handicapped = disk.open().tune(**QUICK, weights={"chf_max": 0, "bhf": 0}, apply=True)
    assert handicapped.before == handicapped.after < handicapped.stored
    assert (handicapped.applied, disk.open().version) == (False, 1)
    # Labels that mean nothing, so that what a swarm learns is as likely to hurt as to help.
    labels, outcomes = disk.items().assign(folder=np.random.default_rng(0).integers(3, size=45)), set()
    for seed in range(12):
        index = disk.open()
        result = index.tune(**QUICK, labels=labels, seed=seed, apply=True)
        assert disk.open().version == index.version + result.applied
        outcomes.add((result.after < result.before, result.applied))
    assert outcomes - {(False, False)} == {(True, False), (False, True)}
