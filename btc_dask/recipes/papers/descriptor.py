"""The papers' descriptor: how often each codeword is the nearest (equations 14 to 16 of the EDBTC paper)."""

from collections.abc import Mapping
from dataclasses import asdict, replace

import numpy as np
from numpy.typing import NDArray
from toolz import dissoc

from btc_dask.codec import npz
from btc_dask.codec.stream import Stream, encode, to_bitmaps, to_rgb, to_words
from btc_dask.errors import ImageError
from btc_dask.images.prepare import ImageData, prepare
from btc_dask.images.resize import working_size
from btc_dask.kernels.companding import compand
from btc_dask.kernels.jit import kernel
from btc_dask.kernels.vq import Vectors, nearest_color, nearest_pattern
from btc_dask.recipes.codebooks import Codebooks
from btc_dask.recipes.papers.recipe import PaperRecipe
from btc_dask.runtime.budget import Reservation

_BYTES_PER_PIXEL = 13  # The picture, a copy padded to whole blocks, and what malloc keeps from decoding.


class PaperDescriptor:
    """`chf_min`, `chf_max` and `bhf`, each as shares of the blocks."""

    def __init__(self, recipe: PaperRecipe, codebooks: Codebooks) -> None:
        self._recipe, block_size = recipe, recipe.block_size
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

    def __call__(self, image: ImageData) -> NDArray[np.uint8]:
        with Reservation(_BYTES_PER_PIXEL) as reservation:
            return self._row(_stream_of(image, self._recipe, reservation))

    def _row(self, stream: Stream) -> NDArray[np.uint8]:
        patterns = self._recipe.patterns
        if self._is_tabled:
            keys = stream.words[0]
        else:
            keys = nearest_pattern(_packed(stream.words), self._patterns).astype(np.uint16)
        return compand(
            _shares(stream.colors, self._low, self._high, self._memos, keys, self._table, patterns)
        )


def training_vectors(
    image: ImageData, recipe: PaperRecipe, counts: Mapping[str, int], random: np.random.Generator
) -> dict[str, Vectors]:
    with Reservation(_BYTES_PER_PIXEL) as reservation:
        stream = _stream_of(image, recipe, reservation)
        low, high, bitmaps = (
            random.choice(stream.blocks, min(count, stream.blocks), replace=False)
            for count in counts.values()
        )
        return {
            "chf_min": to_rgb(stream.colors[0, low]),
            "chf_max": to_rgb(stream.colors[1, high]),
            "bhf": to_bitmaps(stream.words[:, bitmaps]).reshape(len(bitmaps), -1) * np.uint8(255),
        }


def _stream_of(image: ImageData, recipe: PaperRecipe, reservation: Reservation) -> Stream:
    """Encode a picture. A compressed `.npz` stream is taken as it is, never decoded."""
    if not npz.is_stream(image):
        return encode(prepare(image, recipe.max_side, reservation=reservation).pixels, recipe.encoding)
    stream, original_size = npz.load(image, lambda size, need: reservation.make(size, need, (0, 0)))
    made, size = stream.encoding, (stream.width, stream.height)
    max_side = recipe.max_side
    if size != working_size(original_size, max_side):
        max_side = 0 if size == original_size else max(size)
    theirs = replace(recipe, recipe=made.encoder, max_side=max_side, **dissoc(asdict(made), "encoder"))
    if differences := theirs.differences(recipe):
        raise ImageError(
            f"the stream was made with other settings than the index: {', '.join(differences)}; "
            "index with those, or compress it again with --like INDEX"
        )
    return stream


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
