"""Where two aligned photos disagree, and whether that is on the object."""

from typing import NamedTuple

import numpy as np

from btc_dask.kernels.distances import Floats
from btc_dask.kernels.jit import borrowing, kernel
from btc_dask.pixels.alignment import Fit, curvature, mapped, overlap, views
from btc_dask.pixels.photo import Box, Photo
from btc_dask.pixels.zones import (
    BACKDROP,
    BOTH,
    GAP,
    ONE,
    OUTLINE,
    are_both_marked,
    is_room_for_a_mark,
    is_within_object,
    place_in,
    zone_of,
)
from btc_dask.recipes.product.marks import Mask, regions

#: Twice the difference is tolerated beside an edge of this many levels, and on the backdrop.
_EDGE = 100
_MOST_ON_OBJECT = 0.5  # A badge may cover a corner of the object with so much of itself.
_MIDDLE = 0.12  # No mark comes so near to the centre, so the rest need not be looked at.
_STRAYS = 0.3  # A mask misses the narrow ends of a gap.
_NEARBY = 1  # In a map of zones: beside a wrong pixel.

#: Levels of lightness, and of the two colour differences; 0 to leave those out.
Tolerances = tuple[float, float, float]


class Disagreement(NamedTuple):
    #: Beyond the tolerance: on the object, on its outline, and where a badge or a logo would be.
    on_object: bool
    on_outline: bool
    in_marks: bool


@kernel
def disagreement(first: Photo, second: Photo, fit: Fit, steps: float, tolerances: Tolerances) -> Disagreement:
    """On a grid of so many `steps`."""
    box = overlap(first, second, fit)
    ours, theirs = views(first, second, box, fit, steps, 3 if tolerances[1] else 1)
    height, width = shape = ours.shape[1], ours.shape[2]
    wrong, other = np.zeros(shape, np.uint8), mapped(box, fit)
    for plane in range(len(ours)):
        our, their, offset = ours[plane], theirs[plane], fit.offset * (plane == 0)
        outline = 1 if plane else 2 + max(first.mask.shape) // max(shape)  # A thin thing keeps its colour.
        for y in range(1, height - 1):
            for x in range(1, width - 1):
                expected = fit.gain * our[y, x] + offset + fit.softness * curvature(our, y, x)
                excess = abs(their[y, x] - expected) / tolerances[plane]
                if excess <= 1 or excess <= 1 + min(_range(our, y, x), _range(their, y, x)) / _EDGE:
                    continue
                here, there = place_in(box, y, x, shape), place_in(other, y, x, shape)
                zone = zone_of(first.mask, second.mask, here, there, outline)
                if zone == BACKDROP and excess < 2 and first.has_object and second.has_object:
                    continue
                if excess > 2 and are_both_marked(first.marks, second.marks, here, there):
                    return Disagreement(True, False, False)
                if zone > GAP and max(abs(y / height - 0.5), abs(x / width - 0.5)) < _MIDDLE:
                    return Disagreement(True, False, False)
                _note(wrong, y, x, zone)
    return _summed_up(first, second, box, other, wrong)


@borrowing
def _range(plane: Floats, y: int, x: int) -> float:
    low = high = plane[y, x]
    for row in range(max(y - 2, 0), min(y + 3, len(plane))):
        for column in range(max(x - 2, 0), min(x + 3, plane.shape[1])):
            low, high = min(low, plane[row, column]), max(high, plane[row, column])
    return high - low


@borrowing
def _note(wrong: Mask, y: int, x: int, zone: int) -> None:
    """With its surroundings, so that a word or a badge is one region."""
    reach = max(wrong.shape) // 80 + 1
    for row in range(max(y - reach, 0), min(y + reach + 1, len(wrong))):
        for column in range(max(x - reach, 0), min(x + reach + 1, wrong.shape[1])):
            wrong[row, column] = max(wrong[row, column], _NEARBY)
    wrong[y, x] = zone


@kernel
def _summed_up(first: Photo, second: Photo, box: Box, other: Box, wrong: Mask) -> Disagreement:
    """A region off the outline must be a mark: near the edge, and mostly off the object.

    A white print looks like a gap in the object. So gaps may differ only where the outline differs more.
    """
    runs, boxes = regions(wrong, np.int64(0))
    counts = np.zeros((len(boxes), BOTH + 1), np.int64)
    for found in boxes:  # Anew, around only what is off the outline.
        found[0], found[1], found[2], found[3] = len(wrong), -1, wrong.shape[1], -1
    for y, start, stop, region in runs:
        for x in range(start, stop):
            counts[region, wrong[y, x]] += 1
            if wrong[y, x] > GAP:
                found = boxes[region]
                found[0], found[1] = min(found[0], y), y
                found[2], found[3] = min(found[2], x), max(found[3], x)
    outline = gaps = 0
    on_outline = in_marks = False
    for at in range(len(boxes)):
        (top, bottom, left, right, area), count = boxes[at], counts[at]
        on_outline |= count[OUTLINE] > count[BACKDROP] + count[ONE]  # Not where a badge only touches it.
        if count[BACKDROP] + count[ONE] == 0 and count[BOTH] <= _STRAYS * (count[OUTLINE] + count[GAP]):
            outline, gaps = outline + count[OUTLINE], gaps + count[GAP] + count[BOTH]
            continue
        if (
            first.pieces != second.pieces and count[ONE] + count[OUTLINE] > count[BACKDROP]
        ):  # One more in a pack.
            return Disagreement(True, False, False)
        in_marks, near, far = True, (top, left, wrong.shape), (bottom, right, wrong.shape)
        if count[BOTH] + count[GAP] > _MOST_ON_OBJECT * (area - count[_NEARBY]) or not (
            is_room_for_a_mark(first, place_in(box, *near), place_in(box, *far))
            or is_room_for_a_mark(second, place_in(other, *near), place_in(other, *far))
        ):
            return Disagreement(True, False, False)
    return Disagreement(gaps > outline, on_outline, in_marks)


@kernel
def grain_shared(first: Photo, second: Photo, fit: Fit, steps: float) -> float:
    """The correlation of the fine detail inside the object: two plain garments differ only there."""
    box = overlap(first, second, fit)
    ours, theirs = views(first, second, box, fit, steps, np.int64(1))
    shape, both, our_squares, their_squares = (ours.shape[1], ours.shape[2]), 0.0, 1.0, 1.0
    for y in range(1, shape[0] - 1, 2):
        for x in range(1, shape[1] - 1, 2):
            if is_within_object(first.mask, place_in(box, y, x, shape), np.int64(3)):
                our, their = curvature(ours[0], y, x), curvature(theirs[0], y, x)
                weight = 1 / (16 + our * our + their * their)  # Or one seam would decide.
                both += weight * our * their
                our_squares, their_squares = our_squares + weight * our**2, their_squares + weight * their**2
    return both / np.sqrt(our_squares * their_squares)
