"""Leaving out a badge, a logo or a shop's name: small things near the edge that lie apart from the object."""

import numpy as np
from numpy.typing import NDArray

from btc_dask.kernels.jit import borrowing, inlined, kernel

Mask = NDArray[np.uint8]

#: A mark lies wholly in a band along one edge, or in a corner and near both of its edges.
_BAND, _CORNER = 0.15, 0.36
#: The largest region lies in the middle. One of its fellows in a pair or a multipack has more of its area.
_LARGEST_MARK = 0.6
_MOST_REGIONS = 8  # With more than so many in the middle, a picture is a chart or a pattern.
_FAINTEST = 32


@inlined
def is_in_corner(top: int, bottom: int, left: int, right: int, height: int, width: int) -> bool:
    side = max(height, width)
    return (
        min(bottom, height - top) <= min(_CORNER * side, 0.45 * height)
        and min(right, width - left) <= min(_CORNER * side, 0.45 * width)
        and max(min(top, height - bottom), min(left, width - right)) <= _BAND * side
    )


@inlined
def is_marginal(top: int, bottom: int, left: int, right: int, height: int, width: int) -> bool:
    """Whether a box lies where marks are put."""
    is_in_band = min(min(bottom, height - top) / height, min(right, width - left) / width) <= _BAND
    return is_in_band or is_in_corner(top, bottom, left, right, height, width)


@borrowing
def _root(parents: NDArray[np.int32], node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def regions(mask: Mask, level: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The connected regions above a level.

    Gives the rows' runs as `(y, start, stop, region)`, and regions as `(top, bottom, left, right, area)`.
    """
    height, width = mask.shape
    runs, count, above = np.empty((height * (width + 1) // 2 + 1, 4), np.int32), 0, 0
    parents, edges = runs[:, 3], np.empty(width + 2, np.int32)
    is_inside, words = np.zeros(width + 2, np.bool_), np.zeros(width // 8 + 1, np.uint64)
    changes = words.view(np.uint8)
    for y in range(height):
        row, found, first = mask[y], 0, count
        for x in range(width):
            is_inside[x + 1] = row[x] > level
        for x in range(width + 1):
            changes[x] = is_inside[x] != is_inside[x + 1]
        for word in range(len(words)):  # Most are 0, so eight pixels are passed over at once.
            for x in range(8 * word, 8 * word + 8 * (words[word] != 0)):
                edges[found], found = x, found + changes[x]
        for edge in range(0, found, 2):
            runs[count, 0], runs[count, 1], runs[count, 2], parents[count] = (
                y,
                edges[edge],
                edges[edge + 1],
                count,
            )
            while above < first and runs[above, 2] < edges[edge]:
                above += 1
            for other in range(above, first):
                if runs[other, 1] > edges[edge + 1]:
                    break
                ours, theirs = _root(parents, count), _root(parents, other)
                parents[max(ours, theirs)] = min(ours, theirs)
            count += 1
        above = first
    boxes, found = np.empty((count, 5), np.int32), 0
    for run in range(count):  # A run's parent comes before it, and so has its region already.
        y, start, stop, parent = runs[run]
        if parent == run:
            boxes[found, 0], boxes[found, 2], boxes[found, 3], boxes[found, 4] = y, start, stop, 0
        parents[run], found = (found, found + 1) if parent == run else (parents[parent], found)
        box = boxes[parents[run]]
        box[1], box[2], box[3], box[4] = y + 1, min(box[2], start), max(box[3], stop), box[4] + stop - start
    return runs[:count], boxes[:found]


@borrowing
def _has_a_twin(boxes: NDArray[np.int32], at: int) -> bool:
    height, width, twins = boxes[at, 1] - boxes[at, 0], boxes[at, 3] - boxes[at, 2], -1
    for top, bottom, left, right, _ in boxes:
        twins += (
            abs(bottom - top - height) <= 1 + height // 10 and abs(right - left - width) <= 1 + width // 10
        )
    return twins > 0


@kernel
def erase_marks(mask: Mask) -> None:
    height, width = mask.shape
    runs, boxes = regions(mask, np.int64(_FAINTEST))
    is_mark, largest, others, large_marks = np.empty(len(boxes), np.bool_), 0, 0, 0
    for at, (top, bottom, left, right, area) in enumerate(boxes):
        is_mark[at] = is_marginal(top, bottom, left, right, height, width)
        largest = max(largest, area * (not is_mark[at]))
    for at, box in enumerate(boxes):
        others += not is_mark[at] and 10 * box[4] > largest
        large_marks += is_mark[at] and box[4] >= _LARGEST_MARK * largest
    if not largest or others > _MOST_REGIONS:
        return
    for at, box in enumerate(boxes):  # Only beside a single, small object may a badge or two be as large.
        if is_mark[at] and box[4] >= _LARGEST_MARK * largest:
            is_mark[at] = others == 1 and large_marks <= 2 and not _has_a_twin(boxes, at)
    for y, start, stop, region in runs:
        if is_mark[region]:
            for row in range(max(y - 1, 0), min(y + 2, height)):
                for x in range(max(start - 1, 0), min(stop + 1, width)):
                    mask[row, x] = 0
