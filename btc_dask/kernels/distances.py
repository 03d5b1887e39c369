"""The papers' four weighted distances, computed straight from rows of bytes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from btc_dask.errors import OptionError, choices_hint
from btc_dask.kernels.companding import SCALE, scaled
from btc_dask.kernels.jit import borrowing, kernel, read_only
from btc_dask.kernels.lanes import LANES, Vector, load, magnitude, repeat, squared_gaps, to_float, total
from btc_dask.kernels.parts import DISTANCES, Parts, columns_of

#: The papers leave it open. At 0.001, a bin with a block or two in it cannot outvote a full one.
EPSILON = 0.001

TILE_ROWS = 256  # Stays in the CPU's cache while every query passes over it.

Rows = NDArray[np.uint8]
Floats = NDArray[np.float32]

_CANBERRA, _L1, _L2, _CHI2 = (DISTANCES.index(name) for name in ("canberra", "l1", "l2", "chi2"))
#: L2 on bytes that are not companded needs no floats, and is several times quicker.
_BYTE_L2 = len(DISTANCES)
_UNITS = {_L1: SCALE, _L2: SCALE**2, _BYTE_L2: SCALE}
_STEP = 2 * LANES
_WEIGHT_RANGE = (1e-12, 1e12)  # Beyond it, float32 sums would vanish or overflow.


#: Where a part starts and stops in an aligned row, its kind of distance, and whether it is companded.
Term = tuple[int, int, int, int]


class Terms(NamedTuple):
    """A metric as kernels take it."""

    #: Whether the distance is the root of the weighted sum.
    is_rooted: bool
    #: `(parts, 4)`: the `Term` of each part that has a weight.
    parts: NDArray[np.int64]
    weights: Floats


class Queries(NamedTuple):
    #: `(queries, width)`: the bytes, widened.
    levels: NDArray[np.int16]
    #: `(queries, 2, width)`: what to add to a row's scaled feature for a - b, and for a + b + ε.
    addends: Floats


@dataclass(frozen=True)
class Metric:
    """A distance and a weight for each part."""

    distance: str
    parts: Parts
    weights: Mapping[str, float]

    def changed(self, distance: str | None = None, weights: Mapping[str, Any] | None = None) -> Self:
        """With another distance or other weights. A part that is not named keeps its weight."""
        merged = dict(self.weights)
        for name, value in (weights or {}).items():
            if (part := str(name).lower()) not in merged:
                raise OptionError(f'unknown part "{name}"; {choices_hint(part, merged)}')
            merged[part] = _weight(part, value)
        if not any(merged.values()):
            raise OptionError("all weights are 0, so nothing can be ranked; give one part a weight")
        return replace(self, distance=distance or self.distance, weights=merged)

    def only(self, part: str) -> Self:
        return self.changed(weights={name: int(name == part) for name in self.weights})

    def terms(self) -> Terms:
        terms, weights = [], []
        for part, span in zip(self.parts, aligned_spans(self.parts), strict=True):
            if weight := self.weights[part.name]:
                distance = self.distance if part.distance == self.parts[0].distance else part.distance
                kind = _BYTE_L2 if distance == "l2" and not part.companded else DISTANCES.index(distance)
                terms.append((*span, kind, part.companded))
                weights.append(np.float32(weight) * np.float32(1 / _UNITS.get(kind, 1)))
        return Terms(self.distance == "l2", np.array(terms, np.int64), np.array(weights, np.float32))


def _weight(part: str, value: Any) -> float:
    try:
        weight = float(value)
    except TypeError, ValueError:
        weight = math.nan
    low, high = _WEIGHT_RANGE
    if not weight >= 0:
        raise OptionError(f"the weight of {part} must be a number, 0 or more, not {value}")
    if weight and not low <= weight <= high:
        raise OptionError(f"the weight of {part} must be 0 or from {low:g} to {high:g}, not {value}")
    return weight


def aligned_spans(parts: Parts) -> list[tuple[int, int]]:
    """Where each starts and stops in an aligned row."""
    return list(pairwise(accumulate((-(-part.width // _STEP) * _STEP for part in parts), initial=0)))


def aligned(rows: Rows, parts: Parts) -> Rows:
    """Rows as kernels take them: read-only, and each part widened with zeros to whole steps."""
    gaps = [part.stop for part in columns_of(parts).values() for _ in range((part.start - part.stop) % _STEP)]
    return read_only(np.insert(rows, gaps, 0, axis=1) if gaps else rows)


def as_queries(aligned_rows: Rows, terms: Terms) -> Queries:
    in_floats = [term for term in terms.parts.tolist() if term[2] != _BYTE_L2]
    addends = np.zeros((len(aligned_rows) * bool(in_floats), 2, aligned_rows.shape[1]), np.float32)
    for start, stop, _, companded in in_floats:
        values = scaled(aligned_rows[:, start:stop], companded)
        addends[:, 0, start:stop], addends[:, 1, start:stop] = -values, values + np.float32(EPSILON * SCALE)
    return Queries(aligned_rows.astype(np.int16), addends)


@borrowing
def _gap_and_base(
    rows: Rows, row_at: int, addends: Floats, query_at: int, companded: bool
) -> tuple[Vector, Vector]:
    level = to_float(load(rows, row_at))
    value = level * (level if companded else repeat(np.float32(255)))
    return magnitude(value + load(addends, query_at)), value + load(addends, query_at + rows.shape[1])


@borrowing
def term_of(terms: Terms, part: int) -> Term:
    """Take it before a loop over rows, which would otherwise read it again for each."""
    return terms.parts[part, 0], terms.parts[part, 1], terms.parts[part, 2], terms.parts[part, 3]


@borrowing
def part_sum(rows: Rows, row: int, queries: Queries, query: int, term: Term) -> float:
    """One part's unweighted sum. Its order is fixed, so every CPU gives the same float."""
    row_at, query_at = row * rows.shape[1], query * rows.shape[1]
    start, stop, kind, companded = term
    steps = range(start, stop, _STEP)
    if kind == _BYTE_L2:
        squares = repeat(0)
        for at in steps:
            squares += squared_gaps(rows, row_at + at, queries.levels, query_at + at)
        return np.float32(total(squares))  # type: ignore[return-value]
    if companded:  # A constant in each call, so that neither loop tests it.
        return _float_sum(rows, row_at, queries.addends, 2 * query_at, steps, kind, True)
    return _float_sum(rows, row_at, queries.addends, 2 * query_at, steps, kind, False)


@borrowing
def _float_sum(
    rows: Rows, row_at: int, addends: Floats, query_at: int, steps: range, kind: int, companded: bool
) -> float:
    sums = repeat(np.float32(0))
    for at in steps:
        gap, base = _gap_and_base(rows, row_at + at, addends, query_at + at, companded)
        next_gap, next_base = _gap_and_base(
            rows, row_at + at + LANES, addends, query_at + at + LANES, companded
        )
        if kind == _CANBERRA:  # Division is the slow step: two fractions share one.
            sums += (gap * next_base + next_gap * base) / (base * next_base)
        elif kind == _L1:
            sums += gap + next_gap
        else:
            if kind == _CHI2:
                gap, next_gap = gap / base, next_gap / next_base
            sums += gap * gap + next_gap * next_gap
    return total(sums)


@kernel
def part_sums(rows: Rows, members: NDArray[np.int32], queries: Queries, terms: Terms) -> Floats:
    """`(queries, members, parts)`."""
    sums = np.empty((len(queries.levels), len(members), len(terms.weights)), np.float32)
    for first in range(0, len(members), TILE_ROWS):
        for query in range(len(sums)):
            for part in range(len(terms.weights)):
                term = term_of(terms, part)
                for at in range(first, min(first + TILE_ROWS, len(members))):
                    sums[query, at, part] = part_sum(rows, members[at], queries, query, term)
    return sums


@borrowing
def finished(weighted: float, is_rooted: bool) -> float:
    """The distance, from the weighted sum of the parts."""
    return np.sqrt(weighted) if is_rooted else weighted


@borrowing
def sum_limit(distance: float, is_rooted: bool) -> float:
    """A weighted sum that is past this one finishes as a greater distance."""
    limit = np.float32(distance)
    return limit * limit * np.float32(1 + 1e-6) if is_rooted else limit  # type: ignore[return-value]
