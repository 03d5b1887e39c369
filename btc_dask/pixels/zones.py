"""What lies at a place of a photo: its object, the outline of that, a gap in it, or room for a badge."""

import numpy as np

from btc_dask.kernels.jit import borrowing, kernel
from btc_dask.pixels.photo import Box, Photo
from btc_dask.recipes.product.background import ENCLOSED
from btc_dask.recipes.product.marks import Mask, is_in_corner, is_marginal

#: For a pair. The last three say which of the two has its object there.
OUTLINE, GAP, BACKDROP, ONE, BOTH = range(2, 7)

#: Levels of a mask.
_OBJECT, _GAP = (64, 255), (int(255 * ENCLOSED) - 3, int(255 * ENCLOSED) + 3)
#: Only what fills so much of so wide a reach has an outline. A wire or a letter would be nothing else.
_SOLID, _WIDE = 0.06, 9

Place = tuple[float, float]


@borrowing
def place_in(box: Box, y: int, x: int, shape: tuple[int, int]) -> Place:
    """Of a pixel of a grid over the box."""
    return box[0] + ((2 * y + 1) / shape[0] - 1) * box[2], box[1] + ((2 * x + 1) / shape[1] - 1) * box[3]


@kernel
def _share(mask: Mask, place: Place, reach: int, levels: tuple[int, int]) -> float:
    """Of the square around a place."""
    (height, width), side, found = mask.shape, max(mask.shape), 0
    y, x = int(place[0] * side), int(place[1] * side)
    for row in range(y - reach, y + reach + 1):
        for column in range(x - reach, x + reach + 1):
            found += (
                levels[0] <= mask[min(max(row, 0), height - 1), min(max(column, 0), width - 1)] <= levels[1]
            )
    return found / (2 * reach + 1) ** 2


@kernel
def is_within_object(mask: Mask, place: Place, reach: int) -> bool:
    return _share(mask, place, reach, _OBJECT) == 1


@kernel
def are_both_marked(ours: Mask, theirs: Mask, here: Place, there: Place) -> bool:
    """A mark is added to a photo. Two titles or labels in one place tell two products apart."""
    reach = np.int64(1)
    return min(_share(ours, here, reach, _OBJECT), _share(theirs, there, reach, _OBJECT)) > 0


@kernel
def zone_of(ours: Mask, theirs: Mask, here: Place, there: Place, reach: int) -> int:
    """An outline is `reach` pixels of the masks wide, on either side."""
    near, wide = np.int64(1), np.int64(_WIDE)  # As literals, each would compile `_share` again.
    least = min(_share(ours, here, reach, _OBJECT), _share(theirs, there, reach, _OBJECT))
    if least == 1:
        return GAP if min(_share(ours, here, reach, _GAP), _share(theirs, there, reach, _GAP)) > 0.1 else BOTH
    if not max(_share(ours, here, near, _OBJECT), _share(theirs, there, near, _OBJECT)):
        return BACKDROP
    if min(_share(ours, here, wide, _OBJECT), _share(theirs, there, wide, _OBJECT)) > _SOLID:
        return OUTLINE
    return BOTH if least else ONE


@kernel
def is_room_for_a_mark(photo: Photo, corner: Place, opposite: Place) -> bool:
    y, x, down, across = photo.inside
    left, right = min(corner[1], opposite[1]) - x + across, max(corner[1], opposite[1]) - x + across
    edges = corner[0] - y + down, opposite[0] - y + down, left, right, 2 * down, 2 * across
    return is_marginal(*edges) if photo.has_object else is_in_corner(*edges)


@kernel
def coverage(photo: Photo, box: Box) -> float:
    """The share of its object, or of a cluttered photo, that lies in a box."""
    (centre_y, centre_x, down, across), side, inside, whole = box, max(photo.mask.shape), 0.0, 1e-9
    if not photo.has_object:
        return down * abs(across) / (photo.inside[2] * photo.inside[3])
    for y in range(0, len(photo.mask), 2):
        for x in range(0, photo.mask.shape[1], 2):
            is_inside = abs((y + 0.5) / side - centre_y) <= down and abs((x + 0.5) / side - centre_x) <= abs(
                across
            )
            inside, whole = inside + photo.mask[y, x] * is_inside, whole + photo.mask[y, x]
    return inside / whole
