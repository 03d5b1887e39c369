"""Vector quantisation: the exact nearest codeword, in integers. A tie goes to the first."""

import numpy as np
from numpy.typing import NDArray

from btc_dask.kernels.jit import kernel
from btc_dask.kernels.lanes import LANES, count_ones, load, repeat, store, where

Vectors = NDArray[np.uint8]
Indices = NDArray[np.int32]


@kernel
def nearest(vectors: Vectors, codebook: Vectors) -> Indices:
    """By Euclidean distance, for `(count, dimensions)` vectors and a `(words, dimensions)` codebook."""
    count, dimensions = vectors.shape
    # |x - c|^2 = |x|^2 + |c|^2 - 2 x.c, and the first term is the same for every codeword.
    norms = np.zeros(len(codebook) + 1, np.int32)
    slopes = np.zeros((len(codebook) + 1, dimensions), np.int32)
    norms[-1] = np.iinfo(np.int32).max  # Codewords go in pairs: this one evens an odd number.
    for word in range(len(codebook)):
        for axis in range(dimensions):
            norms[word] += np.int32(codebook[word, axis]) ** 2
            slopes[word, axis] = -2 * np.int32(codebook[word, axis])
    tile = np.zeros((dimensions, LANES), np.int32)
    found = np.empty(count + LANES, np.int32)
    for first in range(0, count, LANES):
        for lane in range(min(LANES, count - first)):
            for axis in range(dimensions):
                tile[axis, lane] = vectors[first + lane, axis]
        best, best_word = repeat(norms[-1]), repeat(0)
        for word in range(0, len(codebook), 2):
            even, odd = repeat(norms[word]), repeat(norms[word + 1])
            for axis in range(dimensions):
                values = load(tile, axis * LANES)
                even += values * slopes[word, axis]
                odd += values * slopes[word + 1, axis]
            score = min(even, odd)
            best_word = where(score < best, where(odd < even, word + 1, word), best_word)
            best = min(best, score)
        store(found, first, best_word)
    return found[:count]


@kernel
def nearest_pattern(bitmaps: NDArray[np.uint64], codebook: NDArray[np.uint64]) -> Indices:
    """By Hamming distance, for `(count, length)` packed bitmaps and a `(length, words)` codebook."""
    length, words = codebook.shape
    found = np.empty(len(bitmaps), np.int32)
    keys = np.empty(words, np.int32)  # The distance, above the codeword's number.
    for block in range(len(bitmaps)):
        for word in range(words):
            keys[word] = word
        for place in range(length):
            bits = bitmaps[block, place]
            for word in range(words):
                keys[word] += count_ones(bits ^ codebook[place, word]) << 8
        best = keys[0]
        for word in range(words):
            best = min(best, keys[word])
        found[block] = best & 255
    return found


@kernel
def nearest_color(colors: NDArray[np.uint32], codebook: Vectors, memo: NDArray[np.uint8]) -> Indices:
    """`nearest` for packed colours, remembering every answer.

    `memo` has an entry for each of the 2**24 colours: its codeword plus one, or 0 until it is first
    met. Threads may share it, as they can only write equal values. (A 256th codeword wraps to 0,
    and is looked for each time.)
    """
    places = np.empty(len(colors), np.uint32)
    for index in range(len(colors)):
        # A 4x4x4 cube of colours shares a cache line, so one photo touches few.
        color = colors[index]
        cube = color & 0xFC0000 | (color & 0xFC00) << 2 | (color & 0xFC) << 4
        places[index] = cube | (color & 0x30000) >> 12 | (color & 0x300) >> 6 | color & 3
    found = np.empty(len(colors), np.int32)
    for index in range(len(colors)):
        found[index] = memo[places[index]] - 1
    unseen, count = np.empty(len(colors), np.uint32), 0
    for index in range(len(colors)):
        if found[index] < 0:
            unseen[count] = index
            count += 1
    vectors = np.empty((count, 3), np.uint8)
    for row in range(count):
        for channel in range(3):
            vectors[row, channel] = colors[unseen[row]] >> 8 * channel
    for row, word in enumerate(nearest(vectors, codebook)):
        found[unseen[row]], memo[places[unseen[row]]] = word, word + 1
    return found
