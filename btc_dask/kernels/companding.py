"""One byte a bin. Most of a histogram's bins are small, and the square root keeps their precision."""

import numpy as np
from numpy.typing import NDArray

from btc_dask.kernels.parts import Parts, columns_of

#: `scaled` gives this many times the feature.
SCALE = 255**2


def compand(shares: NDArray[np.float64]) -> NDArray[np.uint8]:
    # IEEE 754 rounds a square root correctly, so every CPU gives the same bytes.
    return (255 * np.sqrt(shares) + 0.5).astype(np.uint8)


def scaled(rows: NDArray[np.uint8], companded: bool) -> NDArray[np.float32]:
    return np.multiply(rows, rows if companded else 255, dtype=np.float32)


def expand(rows: NDArray[np.uint8], parts: Parts) -> NDArray[np.float32]:
    """Stored rows as their features."""
    columns = columns_of(parts)
    values = np.hstack([scaled(rows[:, columns[part.name]], part.companded) for part in parts])
    return np.divide(values, SCALE, dtype=np.float32)
