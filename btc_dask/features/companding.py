"""One byte a bin. Most of a histogram's bins are small, and the square root keeps their precision."""

import numpy as np
from numpy.typing import NDArray

#: `scaled` gives this many times the feature.
SCALE = 255**2


def compand(shares: NDArray[np.float64]) -> NDArray[np.uint8]:
    # IEEE 754 rounds a square root correctly, so every CPU gives the same bytes.
    return (255 * np.sqrt(shares) + 0.5).astype(np.uint8)


def scaled(rows: NDArray[np.uint8], companded: bool) -> NDArray[np.float32]:
    return np.multiply(rows, rows if companded else 255, dtype=np.float32)


def expand(rows: NDArray[np.uint8], companded: bool) -> NDArray[np.float32]:
    return np.divide(scaled(rows, companded), SCALE, dtype=np.float32)
