"""Two of the papers' figures, which the tests hold and the benchmarks publish."""

import statistics
from pathlib import Path

import numpy as np

import btc_dask
from btc_dask.codec.stream import decode, encode, psnr
from btc_dask.images.prepare import prepare
from btc_dask.learning import tuning
from btc_dask.recipes.streams import stream_recipe
from btc_dask.search.settings import TuneOptions


def mean_psnr(photos: list[Path], **options: object) -> float:
    encoding, pictures = (
        stream_recipe(None, options).encoding,
        (prepare(path.read_bytes(), 0).pixels for path in photos),
    )
    return statistics.mean(psnr(pixels, decode(encode(pixels, encoding))) for pixels in pictures)


def grid_and_swarm(
    index: btc_dask.Index, label: str, top: int, **options: object
) -> tuple[float, tuning.Tuning]:
    """The best of all 5,151 weightings in steps of 1%, on the swarm's own training queries."""
    training, _ = tuning.split(index._protocol(label, None, TuneOptions(**options)))
    fitness = tuning.Fitness(training, index._record.metric, list(index.parts), top)
    grid = np.array([(a, b, 100 - a - b) for a in range(101) for b in range(101 - a)]) / 100
    return fitness(grid).max(), index.tune(label, top, **options)
