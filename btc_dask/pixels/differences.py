"""Where two aligned photos disagree, and whether that is on the object."""

from typing import NamedTuple

import numpy as np

from btc_dask.kernels.distances import Floats
from btc_dask.kernels.jit import borrowing, kernel
from btc_dask.pixels.alignment import Fit, curvature, mapped, overlap, views
from btc_dask.pixels.photo import Box, Photo
from btc_dask.recipes.product.marks import Mask, is_in_corner, is_marginal, regions

_EDGE = 100  # Levels. Beside an edge of this contrast, twice the difference is tolerated.
_ON_BACKDROP = 2  # There, so many times as much.
_OBJECT, _SOLID = 64, 0.06  # A level of a mask, and a share of its pixels.
_MOST_ON_OBJECT = 0.5  # A badge may cover a corner of the object with so much of itself.
_MIDDLE = 0.12  # No mark comes so near to the centre, so the rest need not be looked at.
#: Where a wrong pixel lies, by which of the photos has its object there.
_NEARBY, _OUTLINE, _BACKDROP, _ONE, _BOTH = range(1, 6)

Place = tuple[float, float]


class Disagreement(NamedTuple):
    #: Beyond the tolerance: on the object, on its outline, and where a badge or a logo would be.
    on_object: bool
    on_outline: bool
    in_marks: bool


@borrowing
def _range(plane: Floats, y: int, x: int) -> float:
    low = high = plane[y, x]
    for row in range(max(y - 2, 0), min(y + 3, len(plane))):
        for column in range(max(x - 2, 0), min(x + 3, plane.shape[1])):
            low, high = min(low, plane[row, column]), max(high, plane[row, column])
    return high - low


@borrowing
def _place(box: Box, y: float, x: float, shape: tuple[int, int]) -> Place:
    """Of a pixel of a grid over the box."""
    return box[0] + ((2 * y + 1) / shape[0] - 1) * box[2], box[1] + ((2 * x + 1) / shape[1] - 1) * box[3]


@kernel
def _object_share(photo: Photo, place: Place, reach: int) -> float:
    """Of the square around a place. A cluttered photo has no object."""
    (height, width), side, found = photo.mask.shape, max(photo.mask.shape), 0
    y, x = int(place[0] * side), int(place[1] * side)
    for row in range(y - reach, y + reach + 1):
        for column in range(x - reach, x + reach + 1):
            found += photo.mask[min(max(row, 0), height - 1), min(max(column, 0), width - 1)] > _OBJECT
    return (photo.isolation > 0.5) * found / (2 * reach + 1) ** 2


@kernel
def _where(first: Photo, second: Photo, here: Place, there: Place, reach: int) -> int:
    least = min(_object_share(first, here, reach), _object_share(second, there, reach))
    most = max(_object_share(first, here, 1), _object_share(second, there, 1))
    # Only something solid has an outline. A wire or a letter would be nothing else.
    if (
        least < 1
        and most > 0
        and min(_object_share(first, here, 9), _object_share(second, there, 9)) > _SOLID
    ):
        return _OUTLINE
    return _BOTH if least else _ONE if most or min(first.isolation, second.isolation) <= 0.5 else _BACKDROP


@kernel
def _is_where_marks_are(photo: Photo, corner: Place, opposite: Place) -> bool:
    y, x, down, across = photo.inside
    left, right = min(corner[1], opposite[1]) - x + across, max(corner[1], opposite[1]) - x + across
    edges = corner[0] - y + down, opposite[0] - y + down, left, right, 2 * down, 2 * across
    return is_marginal(*edges) if photo.isolation > 0.5 else is_in_corner(*edges)


@kernel
def disagreement(first: Photo, second: Photo, fit: Fit, steps: float, tolerances: Floats) -> Disagreement:
    """On a grid of so many `steps`. The `tolerances` are for lightness, and perhaps two for colour."""
    box = overlap(first, second, fit)
    ours, theirs = views(first, second, box, fit, steps, len(tolerances))
    shape, other = (ours.shape[1], ours.shape[2]), mapped(box, fit)
    wrong = np.zeros(shape, np.uint8)
    for plane in range(len(ours)):
        our, their, offset, tolerance = (
            ours[plane],
            theirs[plane],
            fit.offset * (plane == 0),
            tolerances[plane],
        )
        for y in range(1, shape[0] - 1):
            for x in range(1, shape[1] - 1):
                off = abs(their[y, x] - fit.gain * our[y, x] - offset - fit.softness * curvature(our, y, x))
                if off > tolerance and off > tolerance * (
                    1 + min(_range(our, y, x), _range(their, y, x)) / _EDGE
                ):
                    here, there = _place(box, y, x, shape), _place(other, y, x, shape)
                    where = _where(first, second, here, there, 1 if plane else 2 + 128 // max(shape))
                    if where != _OUTLINE and max(abs(y / shape[0] - 0.5), abs(x / shape[1] - 0.5)) < _MIDDLE:
                        return Disagreement(True, False, False)
                    if where != _BACKDROP or off > _ON_BACKDROP * tolerance:
                        _note(wrong, y, x, where)
    return _summed_up(first, second, box, other, wrong)


@kernel
def _note(wrong: Mask, y: int, x: int, where: int) -> None:
    """With its surroundings, so that a word or a badge is one region."""
    reach = max(wrong.shape) // 80 + 1
    for row in range(max(y - reach, 0), min(y + reach + 1, len(wrong))):
        for column in range(max(x - reach, 0), min(x + reach + 1, wrong.shape[1])):
            wrong[row, column] = max(wrong[row, column], _NEARBY)
    wrong[y, x] = where


@kernel
def _summed_up(first: Photo, second: Photo, box: Box, other: Box, wrong: Mask) -> Disagreement:
    """What is off the outline must be a mark: near the edge, and mostly off the object."""
    runs, boxes = regions(wrong, 0)
    balances, on_outline, in_marks = np.zeros(len(boxes)), False, False
    for found in boxes:
        found[0], found[1], found[2], found[3] = len(wrong), -1, wrong.shape[1], -1
    for y, start, stop, region in runs:
        for x in range(start, stop):
            balances[region] += (wrong[y, x] == _BOTH) - _MOST_ON_OBJECT * (wrong[y, x] > _NEARBY)
            on_outline |= wrong[y, x] == _OUTLINE
            if wrong[y, x] > _OUTLINE:
                found = boxes[region]
                found[0], found[1], found[2], found[3] = (
                    min(found[0], y),
                    y,
                    min(found[2], x),
                    max(found[3], x),
                )
    for at, (top, bottom, left, right, _) in enumerate(boxes):
        if bottom >= 0:
            in_marks, near, far = True, (top, left, wrong.shape), (bottom, right, wrong.shape)
            if balances[at] > 0 or not (
                _is_where_marks_are(first, _place(box, *near), _place(box, *far))
                or _is_where_marks_are(second, _place(other, *near), _place(other, *far))
            ):
                return Disagreement(True, False, False)
    return Disagreement(False, on_outline, in_marks)


@kernel
def grain_shared(first: Photo, second: Photo, fit: Fit, steps: float) -> float:
    """The correlation of the finest detail inside the object: two plain garments differ only there."""
    box = overlap(first, second, fit)
    ours, theirs = views(first, second, box, fit, steps, 1)
    shape, both, our_squares, their_squares = (ours.shape[1], ours.shape[2]), 0.0, 1.0, 1.0
    for y in range(1, shape[0] - 1, 2):
        for x in range(1, shape[1] - 1, 2):
            if _object_share(first, _place(box, y, x, shape), 3) == 1:
                our, their = curvature(ours[0], y, x), curvature(theirs[0], y, x)
                weight = 1 / (16 + our * our + their * their)  # Or one seam would decide.
                both += weight * our * their
                our_squares, their_squares = our_squares + weight * our**2, their_squares + weight * their**2
    return both / np.sqrt(our_squares * their_squares)


@kernel
def coverage(photo: Photo, box: Box) -> float:
    """The share of its object, or of a cluttered photo, that lies in a box."""
    side, inside, whole = max(photo.mask.shape), 0.0, 1e-9
    if photo.isolation <= 0.5:
        return box[2] * abs(box[3]) / (photo.inside[2] * photo.inside[3])
    for y in range(0, len(photo.mask), 2):
        for x in range(0, photo.mask.shape[1], 2):
            is_inside = abs((y + 0.5) / side - box[0]) <= box[2] and abs((x + 0.5) / side - box[1]) <= abs(
                box[3]
            )
            inside, whole = inside + photo.mask[y, x] * is_inside, whole + photo.mask[y, x]
    return inside / whole
