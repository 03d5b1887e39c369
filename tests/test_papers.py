"""The papers' figures, on real photos."""

import pytest

import btc_dask
from btc_dask.codec.settings import DIFFUSION_KERNELS
from tests.figures import grid_and_swarm, mean_psnr


def precision(source, index, top, **options):
    btc_dask.build_index(source, index, **options)
    return btc_dask.open_index(index).evaluate("folder", top, include_query=True).precision


@pytest.mark.parametrize(
    "options",
    [
        *({"recipe": "edbtc", "kernel": name} for name in DIFFUSION_KERNELS),
        *({"recipe": name} for name in ("odbtc", "bacobtc", "btc")),
    ],
    ids=lambda options: "-".join(options.values()),
)
def test_corel_reaches_the_published_precision(data, tmp_path, options):
    assert precision(data / "corel1k", tmp_path, 20, **options) >= 0.797


def test_vistex(data, tmp_path):
    assert precision(data / "vistex640", tmp_path, 16, recipe="edbtc", colors=128, patterns=128) >= 0.89


def test_batik(data, tmp_path):
    assert precision(data / "batik300", tmp_path, 6, recipe="odbtc", colors=16, patterns=16) >= 0.96


def test_bacobtc_reconstructs_best(data):
    photos = sorted(data.glob("corel1k/*/*.jpg"))[::20]
    assert mean_psnr(photos, recipe="bacobtc") > max(
        mean_psnr(photos, recipe=name) for name in ("edbtc", "odbtc")
    )


def test_pso_matches_a_fine_grid(data, tmp_path):
    btc_dask.build_index(data / "corel1k", tmp_path, recipe="edbtc")
    grid, result = grid_and_swarm(btc_dask.open_index(tmp_path), "folder", 20)
    assert result.training_after >= grid - 0.002
