"""k-means as a map, a reduction and an update, and LBG (Linde, Buzo and Gray) on top of it.

Codewords, sums and errors are all integers. Integer sums do not depend on their order, so the
codebook is the same bit for bit however the vectors are partitioned.
"""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from btc_dask.kernels.jit import kernel
from btc_dask.kernels.vq import Indices, Vectors, nearest

# Lloyd steps stop when the error falls by less than one part in this many, or after the most steps.
_SETTLED, _MOST_STEPS = 200, 6
_FINALLY_SETTLED, _MOST_FINAL_STEPS = 1000, 20


class Points(NamedTuple):
    vectors: Vectors
    #: A number for each vector, unique in the whole sample. It settles ties among the farthest.
    serials: NDArray[np.int64]


class Clusters(NamedTuple):
    """What the vectors nearest to each codeword add up to."""

    counts: NDArray[np.int64]
    sums: NDArray[np.int64]
    errors: NDArray[np.int64]
    #: Each cell's farthest vector, and its squared distance above its serial (-1 in an empty cell).
    farthest: Vectors
    reach: NDArray[np.int64]


Training = Generator[Vectors, Clusters, Vectors]


def summarise(points: Points, codebook: Vectors, assigned: Indices | None = None) -> Clusters:
    """The map. Vectors go to the nearest codeword by Euclid's distance, unless they are `assigned`."""
    words = len(codebook)
    clusters = Clusters(
        np.zeros(words, np.int64),
        np.zeros(codebook.shape, np.int64),
        np.zeros(words, np.int64),
        np.zeros_like(codebook),
        np.full(words, -1),
    )
    vectors, codebook = (np.require(array, requirements=["C", "W"]) for array in (points.vectors, codebook))
    assigned = nearest(vectors, codebook) if assigned is None else assigned
    _accumulate(Points(vectors, np.array(points.serials)), codebook, assigned, clusters)
    return clusters


@kernel
def _accumulate(points: Points, codebook: Vectors, words: Indices, clusters: Clusters) -> None:
    (vectors, serials), (counts, sums, errors, farthest, reach) = points, clusters
    for index in range(len(vectors)):
        word, error = words[index], 0
        for axis in range(vectors.shape[1]):
            value = np.int64(vectors[index, axis])
            sums[word, axis] += value
            error += (value - codebook[word, axis]) ** 2
        counts[word] += 1
        errors[word] += error
        if error << 32 | serials[index] > reach[word]:
            reach[word] = error << 32 | serials[index]
            for axis in range(vectors.shape[1]):
                farthest[word, axis] = vectors[index, axis]


def combine(parts: Sequence[Clusters]) -> Clusters:
    """The reduction, in any order and any grouping."""
    counts, sums, errors, farthest, reach = (np.stack(field) for field in zip(*parts, strict=True))
    best = reach.argmax(axis=0), np.arange(reach.shape[1])
    return Clusters(counts.sum(axis=0), sums.sum(axis=0), errors.sum(axis=0), farthest[best], reach[best])


def _centroids(clusters: Clusters) -> Vectors:
    counts = clusters.counts[:, None]
    return ((2 * clusters.sums + counts) // np.maximum(2 * counts, 1)).astype(np.uint8)


def cluster(
    vectors: Vectors, count: int, assign: Callable[[Vectors, Vectors], Indices], steps: int
) -> tuple[Vectors, NDArray[np.intp]]:
    """Up to `count` centres under any distance, and each vector's. The vectors must be in random order."""
    points, centres = Points(np.array(vectors), np.arange(len(vectors))), vectors[:count]
    for _ in range(steps):
        clusters = summarise(points, centres, assigned := assign(vectors, centres))
        centres = _centroids(clusters)[clusters.counts > 0]
    return centres, np.unique(assigned, return_inverse=True)[1]


def lbg(words: int, dimensions: int, binary: bool) -> Training:
    """The update. Yields each codebook whose clusters it needs, is sent them, and returns the result."""
    codebook = np.zeros((1, dimensions), np.uint8)
    codebook, clusters = yield from _lloyd(codebook, 2, _SETTLED)
    while len(codebook) < words:
        codebook = _split(codebook, clusters, words)
        limits = (_MOST_STEPS, _SETTLED) if len(codebook) < words else (_MOST_FINAL_STEPS, _FINALLY_SETTLED)
        codebook, clusters = yield from _lloyd(codebook, *limits)
    if binary:
        codebook = np.where(codebook >= 128, np.uint8(255), np.uint8(0))
    # Rounding makes some codewords equal. Each round gives at least one of those a vector of its own.
    while True:
        clusters = yield codebook
        if np.array_equal(refilled := _refill(codebook, clusters), codebook):
            return codebook
        codebook = refilled


def _lloyd(
    codebook: Vectors, steps: int, settled: int
) -> Generator[Vectors, Clusters, tuple[Vectors, Clusters]]:
    last_error = None
    for _ in range(steps):
        clusters = yield codebook
        error = int(clusters.errors.sum())
        codebook = _refill(np.where(clusters.counts[:, None], _centroids(clusters), codebook), clusters)
        if last_error is not None and (last_error - error) * settled <= error:
            break
        last_error = error
    return codebook, clusters


def _worst(clusters: Clusters) -> NDArray[np.intp]:
    return np.argsort(-clusters.errors, kind="stable")


def _split(codebook: Vectors, clusters: Clusters, words: int) -> Vectors:
    """Split every codeword, or the worst if there is no room for all, along its farthest vector."""
    chosen = _worst(clusters)[: words - len(codebook)]
    toward = clusters.farthest[chosen].astype(np.int64) - codebook[chosen]
    nudge = np.sign(toward) * -(-np.abs(toward) // 16)
    split = np.concatenate([codebook, codebook[chosen] + nudge])
    split[chosen] -= nudge
    return split.clip(0, 255).astype(np.uint8)


def _refill(codebook: Vectors, clusters: Clusters) -> Vectors:
    """Move the codewords of empty clusters onto the farthest vectors of the worst clusters.

    With fewer distinct vectors than codewords no error is left, and the spare codewords stay unused.
    """
    donors = _worst(clusters)[: np.count_nonzero(clusters.errors)]
    empty = np.flatnonzero(clusters.counts == 0)[: len(donors)]
    refilled = codebook.copy()
    refilled[empty] = clusters.farthest[donors[: len(empty)]]
    return refilled
