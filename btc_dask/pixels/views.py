"""A box of a picture, resampled on a grid as lightness and two colour differences."""

import numpy as np
from numpy.typing import NDArray

from btc_dask.kernels.distances import Floats
from btc_dask.kernels.jit import kernel
from btc_dask.pixels.photo import Box, Photo

_BLUR = 1.6  # The filter's reach, in the grid's steps. It hides where either picture's own pixels lay.


@kernel
def _taps(length: int, centre: float, radius: float, count: int) -> tuple[NDArray[np.uint32], Floats]:
    """For each new pixel, its old ones and their weights under a bell. A negative radius mirrors."""
    step = 2 * radius / count
    reach = _BLUR * max(abs(step), 1)
    narrowness = 1 / reach
    places = np.empty((count, int(2 * reach) + 1), np.uint32)
    weights = np.empty(places.shape, np.float32)
    for new in range(count):
        middle, whole = centre - radius + (new + 0.5) * step - 0.5, 0.0
        lowest = int(np.floor(middle - reach)) + 1
        for tap in range(places.shape[1]):
            places[new, tap] = min(max(lowest + tap, 0), length - 1)
            weights[new, tap] = max(1 - ((lowest + tap - middle) * narrowness) ** 2, 0) ** 2
            whole += weights[new, tap]
        whole = 1 / whole
        for tap in range(places.shape[1]):
            weights[new, tap] *= whole
    return places, weights


@kernel
def view(photo: Photo, box: Box, shape: tuple[int, int, int], ceiling: float, is_rough: bool) -> Floats:
    """`(planes, height, width)`: lightness, then red and blue less that. Channels stop at the `ceiling`.

    A rough view is taken from the smallest copy that will do, and keeps some of that copy's aliasing.
    """
    (planes, height, width), pixels = shape, photo.pixels
    for smaller in (photo.small, photo.tiny):
        if is_rough and 2 * box[2] * max(smaller.shape) > height:
            pixels = smaller
    side = max(photo.pixels.shape)
    down, across = side * len(pixels) / len(photo.pixels), side * pixels.shape[1] / photo.pixels.shape[1]
    rows, row_weights = _taps(len(pixels), box[0] * down, box[2] * down, height)
    columns, column_weights = _taps(pixels.shape[1], box[1] * across, box[3] * across, width)
    seen, line, top = (
        np.empty(shape, np.float32),
        np.empty((3, pixels.shape[1]), np.float32),
        np.float32(ceiling),
    )
    red, green, blue = line[0], line[1], line[2]
    for y in range(height):
        for x in range(len(red)):
            red[x] = green[x] = blue[x] = 0
        for tap in range(rows.shape[1]):
            source, weight = pixels[rows[y, tap]], row_weights[y, tap]
            for x in range(len(red)):
                red[x] += weight * min(np.float32(np.int32(source[x] & 255)), top)
                green[x] += weight * min(np.float32(np.int32(source[x] >> 8 & 255)), top)
                blue[x] += weight * min(np.float32(np.int32(source[x] >> 16 & 255)), top)
        for x in range(len(red)):
            light = np.float32(0.299) * red[x] + np.float32(0.587) * green[x] + np.float32(0.114) * blue[x]
            red[x], green[x], blue[x] = light, red[x] - light, blue[x] - light
        for plane in range(planes):
            for x in range(width):
                total = np.float32(0)
                for tap in range(columns.shape[1]):
                    total += column_weights[x, tap] * line[plane, columns[x, tap]]
                seen[plane, y, x] = total
    return seen
