"""LBG (Linde, Buzo and Gray) as a map, a reduction and an update, on plain arrays.

Codewords, sums and errors are all integers. Integer sums do not depend on their order, so the
codebook is the same bit for bit however the vectors are partitioned.
"""

from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from btc_dask.features.codebooks import CodebookSpec
from btc_dask.features.vq import Indices, Vectors, nearest
from btc_dask.jit import kernel

# Lloyd steps stop when the error falls by less than one part in this many, or after the most steps.
_SETTLED, _MOST_STEPS = 200, 6
_FINALLY_SETTLED, _MOST_FINAL_STEPS = 1000, 20


class Partition(NamedTuple):
    vectors: Vectors
    #: A number for each vector, unique in the whole sample. It settles ties among the farthest.
    serials: NDArray[np.int64]


class Cells(NamedTuple):
    """What the vectors nearest to each codeword add up to."""

    counts: NDArray[np.int64]
    sums: NDArray[np.int64]
    errors: NDArray[np.int64]
    #: Each cell's farthest vector, and its squared distance above its serial (-1 in an empty cell).
    farthest: Vectors
    reach: NDArray[np.int64]


Training = Generator[Vectors, Cells, Vectors]


def summarise(partition: Partition, codebook: Vectors) -> Cells:
    """The map."""
    words = len(codebook)
    cells = Cells(
        np.zeros(words, np.int64),
        np.zeros(codebook.shape, np.int64),
        np.zeros(words, np.int64),
        np.zeros_like(codebook),
        np.full(words, -1),
    )
    vectors, codebook = (
        np.require(array, requirements=["C", "W"]) for array in (partition.vectors, codebook)
    )
    _accumulate(vectors, np.array(partition.serials), codebook, nearest(vectors, codebook), *cells)
    return cells


@kernel
def _accumulate(
    vectors: Vectors,
    serials: NDArray[np.int64],
    codebook: Vectors,
    words: Indices,
    counts: NDArray[np.int64],
    sums: NDArray[np.int64],
    errors: NDArray[np.int64],
    farthest: Vectors,
    reach: NDArray[np.int64],
) -> None:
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


def combine(parts: Sequence[Cells]) -> Cells:
    """The reduction, in any order and any grouping."""
    counts, sums, errors, farthest, reach = (np.stack(field) for field in zip(*parts, strict=True))
    best = reach.argmax(axis=0), np.arange(reach.shape[1])
    return Cells(counts.sum(axis=0), sums.sum(axis=0), errors.sum(axis=0), farthest[best], reach[best])


def train(spec: CodebookSpec) -> Training:
    """The update. Yields each codebook whose cells it needs, is sent them, and returns the result."""
    codebook = np.zeros((1, spec.dimensions), np.uint8)
    codebook, cells = yield from _lloyd(codebook, 2, _SETTLED)
    while len(codebook) < spec.words:
        codebook = _split(codebook, cells, spec.words)
        limits = (
            (_MOST_STEPS, _SETTLED) if len(codebook) < spec.words else (_MOST_FINAL_STEPS, _FINALLY_SETTLED)
        )
        codebook, cells = yield from _lloyd(codebook, *limits)
    if spec.binary:
        codebook = np.where(codebook >= 128, np.uint8(255), np.uint8(0))
    # Rounding makes some codewords equal. Each round gives at least one of those a vector of its own.
    while True:
        cells = yield codebook
        if np.array_equal(refilled := _refill(codebook, cells), codebook):
            return codebook
        codebook = refilled


def _lloyd(codebook: Vectors, steps: int, settled: int) -> Generator[Vectors, Cells, tuple[Vectors, Cells]]:
    last_error = None
    for _ in range(steps):
        cells = yield codebook
        counts, error = cells.counts[:, None], int(cells.errors.sum())
        centroids = (2 * cells.sums + counts) // np.maximum(2 * counts, 1)
        codebook = _refill(np.where(counts, centroids, codebook).astype(np.uint8), cells)
        if last_error is not None and (last_error - error) * settled <= error:
            break
        last_error = error
    return codebook, cells


def _worst(cells: Cells) -> NDArray[np.intp]:
    return np.argsort(-cells.errors, kind="stable")


def _split(codebook: Vectors, cells: Cells, words: int) -> Vectors:
    """Split every codeword, or the worst if there is no room for all, along its farthest vector."""
    chosen = _worst(cells)[: words - len(codebook)]
    toward = cells.farthest[chosen].astype(np.int64) - codebook[chosen]
    nudge = np.sign(toward) * -(-np.abs(toward) // 16)
    split = np.concatenate([codebook, codebook[chosen] + nudge])
    split[chosen] -= nudge
    return split.clip(0, 255).astype(np.uint8)


def _refill(codebook: Vectors, cells: Cells) -> Vectors:
    """Move the codewords of empty cells onto the farthest vectors of the worst cells.

    With fewer distinct vectors than codewords no error is left, and the spare codewords stay unused.
    """
    donors = _worst(cells)[: np.count_nonzero(cells.errors)]
    empty = np.flatnonzero(cells.counts == 0)[: len(donors)]
    refilled = codebook.copy()
    refilled[empty] = cells.farthest[donors[: len(empty)]]
    return refilled
