"""One byte a bin. Most bins are small, and storing the square root keeps their precision."""

import numpy as np
from numpy.typing import NDArray

#: A byte squared is this many times the share that it stands for.
SCALE = 255**2


def compand(shares: NDArray[np.float64]) -> NDArray[np.uint8]:
    # IEEE 754 rounds a square root correctly, so every CPU gives the same bytes.
    return (255 * np.sqrt(shares) + 0.5).astype(np.uint8)


def expand(rows: NDArray[np.uint8]) -> NDArray[np.float32]:
    return np.divide(np.square(rows, dtype=np.float32), SCALE, dtype=np.float32)
