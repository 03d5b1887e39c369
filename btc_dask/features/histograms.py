"""The papers' descriptor: how often each codeword is the nearest (equations 14 to 16 of the EDBTC paper)."""

import numpy as np
from numpy.typing import NDArray

from btc_dask.codec.stream import Stream, to_words
from btc_dask.features.codebooks import Codebooks
from btc_dask.features.vq import Vectors, nearest_color, nearest_pattern
from btc_dask.jit import kernel


class Histograms:
    """Codebooks, with the look-up tables that make them quick."""

    def __init__(self, codebooks: Codebooks, block_size: int) -> None:
        # Copies, because Numba compiles again for read-only arrays.
        self._low, self._high = (codebooks.parts[part].copy() for part in ("chf_min", "chf_max"))
        self._memos = np.zeros((2, 2**24), np.uint8)
        bitmaps = codebooks.parts["bhf"].reshape(-1, block_size, block_size)
        self._patterns = np.ascontiguousarray(_packed(to_words(bitmaps)).T)
        # A 4x4 bitmap is one of 65,536, and a table has the codeword of each. Larger ones are
        # searched for, and their codewords then pass through a table that changes nothing.
        self._is_tabled = block_size == 4
        every = np.arange(2**16, dtype=np.uint64)
        self._table = (nearest_pattern(every[:, None], self._patterns) if self._is_tabled else every).astype(
            np.uint8
        )

    def __call__(self, stream: Stream) -> NDArray[np.float64]:
        """`chf_min`, `chf_max` and `bhf`, each as shares of the blocks."""
        if self._is_tabled:
            keys = stream.words[0]
        else:
            keys = nearest_pattern(_packed(stream.words), self._patterns).astype(np.uint16)
        return _shares(
            stream.colors, self._low, self._high, self._memos, keys, self._table, self._patterns.shape[1]
        )


def _packed(words: NDArray[np.uint16]) -> NDArray[np.uint64]:
    """`(cells, count)` bitmap words as `(count, length)` 64-bit ones."""
    rows = np.ascontiguousarray(words.T)
    return rows.astype(np.uint64) if len(words) == 1 else rows.view(np.uint64)


@kernel
def _shares(
    colors: NDArray[np.uint32],
    low_book: Vectors,
    high_book: Vectors,
    memos: NDArray[np.uint8],
    keys: NDArray[np.uint16],
    table: NDArray[np.uint8],
    patterns: int,
) -> NDArray[np.float64]:
    low, high = nearest_color(colors[0], low_book, memos[0]), nearest_color(colors[1], high_book, memos[1])
    # Neighbouring blocks often share a codeword. Two tallies in turn halve the wait for one counter.
    tallies = np.zeros((2, 3, 256), np.int32)
    for block in range(len(keys)):
        tallies[block & 1, 0, np.uint8(low[block])] += 1
        tallies[block & 1, 1, np.uint8(high[block])] += 1
        tallies[block & 1, 2, table[keys[block]]] += 1
    shares, at = np.empty(len(low_book) + len(high_book) + patterns), 0
    for part, words in enumerate((len(low_book), len(high_book), patterns)):
        for word in range(words):
            shares[at + word] = (tallies[0, part, word] + tallies[1, part, word]) / len(keys)
        at += words
    return shares
