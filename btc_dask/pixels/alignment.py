"""Laying one photo over another: Gauss-Newton on place, scale, exposure and sharpness."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from btc_dask.kernels.distances import Floats
from btc_dask.kernels.jit import inlined, kernel
from btc_dask.pixels.photo import Box, Photo
from btc_dask.pixels.views import view

#: How far exposure may move. A copy that is 8% brighter and one that is 8% darker are within it.
_MOST_GAIN, _MOST_OFFSET = 1.25, 16.0
_MOST_STRETCH = 1.06
_ROUGH, _ROUGH_STEPS = (20.0, 2, 30.0), 48
_PALE = 60  # An object with nothing darker.
_TERMS = 7


#: The steps along a grid, the rounds on it, and the difference that makes a pixel count a quarter.
Level = tuple[float, int, float]


class Fit(NamedTuple):
    """The second picture at `scale * place + shift` is `gain * first + offset`, but for its sharpness."""

    scale_y: float
    scale_x: float  # Negative for a mirror image.
    shift_y: float
    shift_x: float
    gain: float
    offset: float
    softness: float
    #: The mean robust cost of what is left, from 0 to 1, before the last step.
    cost: float


@inlined
def as_sharp(fit: Fit) -> Fit:
    """For another grid, on which the difference in sharpness is another."""
    return Fit(fit.scale_y, fit.scale_x, fit.shift_y, fit.shift_x, fit.gain, fit.offset, 0.0, fit.cost)


@kernel
def mapped(box: Box, fit: Fit) -> Box:
    y, x, down, across = box
    return (
        y * fit.scale_y + fit.shift_y,
        x * fit.scale_x + fit.shift_x,
        down * fit.scale_y,
        across * fit.scale_x,
    )


@inlined
def common(one: Box, other: Box) -> Box:
    top, bottom = max(one[0] - one[2], other[0] - other[2]), min(one[0] + one[2], other[0] + other[2])
    left, right = max(one[1] - one[3], other[1] - other[3]), min(one[1] + one[3], other[1] + other[3])
    return (top + bottom) / 2, (left + right) / 2, max(bottom - top, 1e-6) / 2, max(right - left, 1e-6) / 2


@kernel
def overlap(first: Photo, second: Photo, fit: Fit) -> Box:
    """What both photos show, in the first."""
    y, x, down, across = second.inside
    y, x = (y - fit.shift_y) / fit.scale_y, (x - fit.shift_x) / fit.scale_x
    return common(first.inside, (y, x, down / fit.scale_y, across / abs(fit.scale_x)))


@kernel
def views(
    first: Photo, second: Photo, box: Box, fit: Fit, steps: float, planes: int
) -> tuple[Floats, Floats]:
    """Both on one grid, with at most `steps` along it and no finer than either picture.

    The darker loses the highlights that the brighter has lost.
    """
    finest = max(1 / max(first.pixels.shape), 1 / max(second.pixels.shape) / fit.scale_y)
    pitch = max(2 * max(box[2], box[3]) / steps, finest)
    shape = planes, max(int(2 * box[2] / pitch), 3), max(int(2 * box[3] / pitch), 3)
    is_rough = planes == 1 and steps <= _ROUGH_STEPS
    ours = view(first, box, shape, (255 - fit.offset) / fit.gain, is_rough)
    return ours, view(second, mapped(box, fit), shape, 255 * fit.gain + fit.offset, is_rough)


@inlined
def curvature(plane: Floats, y: int, x: int) -> float:
    return plane[y - 1, x] + plane[y + 1, x] + plane[y, x - 1] + plane[y, x + 1] - 4 * plane[y, x]


@kernel
def _solved(system: NDArray[np.float64]) -> NDArray[np.float64]:
    """The normal equations, with their right side as the last column. LAPACK takes seconds to compile."""
    for pivot in range(_TERMS):
        for row in range(_TERMS):
            share = system[row, pivot] / system[pivot, pivot] * (row != pivot)
            for column in range(_TERMS + 1):
                system[row, column] -= share * system[pivot, column]
    for row in range(_TERMS):
        system[row, _TERMS] /= system[row, row]
    return system[:, _TERMS]


@kernel
def _improved(ours: Floats, theirs: Floats, box: Box, fit: Fit, outlier: float) -> Fit:
    """One step, on two planes of lightness."""
    height, width = ours.shape
    system, terms, cost = np.zeros((_TERMS, _TERMS + 1)), np.empty(_TERMS + 1), 0.0
    stride, count = 1 + max(height, width) // 96, 1e-9
    for y in range(1, height - 1, stride):
        for x in range(1, width - 1, stride):
            count += 1
            level, bend = ours[y, x], curvature(ours, y, x)
            left = theirs[y, x] - (fit.gain * level + fit.offset + fit.softness * bend)
            weight = 1 / (1 + (left / outlier) ** 2)
            cost, weight = cost + 1 - weight, weight * weight
            if max(theirs[y, x], level) > 253.5 and abs(left) < 1:  # Clipped white fits many exposures.
                continue
            down = (ours[y + 1, x] - ours[y - 1, x] + theirs[y + 1, x] - theirs[y - 1, x]) / 4
            across = (ours[y, x + 1] - ours[y, x - 1] + theirs[y, x + 1] - theirs[y, x - 1]) / 4
            terms[0], terms[1] = down, down * ((2 * y + 1) / height - 1)
            terms[2], terms[3] = across, across * ((2 * x + 1) / width - 1)
            # An edge toward white may be part clipped, and would hold the gain at 1.
            is_flat = level + 6 * (abs(down) + abs(across)) < 258
            terms[4], terms[5], terms[6], terms[7] = is_flat * level / 255, is_flat, bend, left
            for row in range(_TERMS):
                weighted = weight * terms[row]
                for column in range(_TERMS + 1):
                    system[row, column] += weighted * terms[column]
    prior = 0.01 * system[5, 5]  # Of two ways to explain an exposure, a gain is the likelier.
    system[5, 5], system[5, _TERMS] = system[5, 5] + prior, system[5, _TERMS] - prior * fit.offset
    for row in range(_TERMS):
        system[row, row] += 1e-3 * count
    down, taller, across, wider, gain, offset, softness = _solved(system)
    y, x, radius_y, radius_x = mapped(box, fit)
    y, scale_y = y - down * 2 * radius_y / height, fit.scale_y * min(max(1 - 2 * taller / height, 0.8), 1.2)
    x, scale_x = x - across * 2 * radius_x / width, abs(fit.scale_x) * (1 - 2 * wider / width)
    scale_x = np.sign(fit.scale_x) * min(max(scale_x, scale_y / _MOST_STRETCH), scale_y * _MOST_STRETCH)
    return Fit(
        scale_y,
        scale_x,
        y - scale_y * box[0],
        x - scale_x * box[1],
        min(max(fit.gain + gain / 255, 1 / _MOST_GAIN), _MOST_GAIN),
        min(max(fit.offset + offset, -_MOST_OFFSET), _MOST_OFFSET),
        min(max(fit.softness + softness, -0.3), 0.3),
        cost / count,
    )


@kernel
def refined(first: Photo, second: Photo, fit: Fit, level: Level) -> Fit:
    """On a grid over the first's object. Sharpness is fitted anew at each level."""
    (steps, rounds, outlier), fit = level, as_sharp(fit)
    y, x, down, across = first.object
    reach = max(down, across) / 2
    around = y, x, max(1.25 * down, reach), max(1.25 * across, reach)
    for _ in range(rounds):
        box = common(around, overlap(first, second, fit))
        ours, theirs = views(first, second, box, fit, steps, np.int64(1))
        fit = _improved(ours[0], theirs[0], box, fit, outlier)
    return fit


@kernel
def rough_fit(first: Photo, second: Photo, mirror: float) -> Fit:
    """The best from a few starts: object on object, and photo on photo."""
    best = refined(first, second, guess(first.object, second.object, mirror, 1.0), _ROUGH)
    # Brightening washes a pale object out, and a fit that does not expect that slides off.
    gain = second.darkest / first.darkest if first.darkest > _PALE else 1.0
    for start in range(2 if 0.02 < abs(gain - 1) < 0.15 else 1):
        fit = refined(first, second, guess(first.inside, second.inside, mirror, gain**start), _ROUGH)
        best = fit if fit.cost < best.cost else best
    return best


@kernel
def guess(ours: Box, theirs: Box, mirror: float, gain: float) -> Fit:
    """What takes one box to the other."""
    scale = np.hypot(theirs[2], theirs[3]) / np.hypot(ours[2], ours[3])
    shift_y, shift_x = theirs[0] - scale * ours[0], theirs[1] - mirror * scale * ours[1]
    return Fit(scale, mirror * scale, shift_y, shift_x, gain, 0.0, 0.0, 1.0)
