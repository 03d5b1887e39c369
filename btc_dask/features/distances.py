"""The papers' four weighted distances, computed straight from rows of bytes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from btc_dask.errors import OptionError, choices_hint
from btc_dask.features.companding import SCALE, scaled
from btc_dask.features.recipe import DISTANCES
from btc_dask.jit import borrowing, kernel, read_only
from btc_dask.lanes import LANES, Vector, load, magnitude, repeat, squared_gaps, to_float, total

#: The papers leave it open. At 0.001, a bin with a block or two in it cannot outvote a full one.
EPSILON = 0.001

TILE_ROWS = 256  # Stays in the CPU's cache while every query passes over it.

Rows = NDArray[np.uint8]

_CANBERRA, _L1, _L2, _CHI2 = (DISTANCES.index(name) for name in ("canberra", "l1", "l2", "chi2"))
#: L2 on bytes that are not companded needs no floats, and is several times quicker.
_BYTE_L2 = len(DISTANCES)
_STEP = 2 * LANES
_WEIGHT_RANGE = (1e-12, 1e12)  # Beyond it, float32 sums would vanish or overflow.


class Terms(NamedTuple):
    """A metric as kernels take it."""

    kind: int
    companded: bool
    #: `(parts, 2)`: where each part that has a weight starts and stops in an aligned row.
    spans: NDArray[np.int64]
    weights: NDArray[np.float32]


class Queries(NamedTuple):
    #: `(queries, width)`: the bytes, widened.
    levels: NDArray[np.int16]
    #: `(queries, 2, width)`: what to add to a row's scaled feature for a - b, and for a + b + ε.
    addends: NDArray[np.float32]


@dataclass(frozen=True)
class Metric:
    """A distance and a weight for each part."""

    distance: str
    parts: Mapping[str, slice]
    weights: Mapping[str, float]
    companded: bool

    def changed(self, distance: str | None = None, weights: Mapping[str, Any] | None = None) -> Self:
        """With another distance or other weights. A part that is not named keeps its weight."""
        merged = dict(self.weights)
        for name, value in (weights or {}).items():
            if (part := str(name).lower()) not in self.parts:
                raise OptionError(f'unknown part "{name}"; {choices_hint(part, self.parts)}')
            merged[part] = _weight(part, value)
        if not any(merged.values()):
            raise OptionError("all weights are 0, so nothing can be ranked; give one part a weight")
        return replace(self, distance=distance or self.distance, weights=merged)

    def only(self, part: str) -> Self:
        return self.changed(weights={name: int(name == part) for name in self.parts})

    def terms(self) -> Terms:
        kind = _BYTE_L2 if self.distance == "l2" and not self.companded else DISTANCES.index(self.distance)
        weights = np.array([self.weights[name] for name in self.parts], np.float32)
        spans = aligned_spans(self.parts)
        unit = np.float32(1 / {_L1: SCALE, _L2: SCALE**2, _BYTE_L2: SCALE}.get(kind, 1))
        return Terms(kind, self.companded, spans[weights > 0], weights[weights > 0] * unit)


def _weight(part: str, value: Any) -> float:
    try:
        weight = float(value)
    except (TypeError, ValueError):
        weight = math.nan
    low, high = _WEIGHT_RANGE
    if not weight >= 0:
        raise OptionError(f"the weight of {part} must be a number, 0 or more, not {value}")
    if weight and not low <= weight <= high:
        raise OptionError(f"the weight of {part} must be 0 or from {low:g} to {high:g}, not {value}")
    return weight


def aligned_spans(parts: Mapping[str, slice]) -> NDArray[np.int64]:
    """`(parts, 2)`: where each starts and stops in an aligned row."""
    stops = np.cumsum([-(-(part.stop - part.start) // _STEP) * _STEP for part in parts.values()])
    return np.column_stack([[0, *stops[:-1]], stops])


def aligned(rows: Rows, parts: Mapping[str, slice]) -> Rows:
    """Rows as kernels take them: read-only, and each part widened with zeros to whole steps."""
    gaps = [part.stop for part in parts.values() for _ in range((part.start - part.stop) % _STEP)]
    return read_only(np.insert(rows, gaps, 0, axis=1) if gaps else rows)


def as_queries(aligned_rows: Rows, terms: Terms) -> Queries:
    values = scaled(aligned_rows[: 0 if terms.kind == _BYTE_L2 else None], terms.companded)
    addends = np.stack([-values, values + np.float32(EPSILON * SCALE)], axis=1)
    return Queries(aligned_rows.astype(np.int16), addends)


@borrowing
def _gap_and_base(
    rows: Rows, row_at: int, addends: NDArray[np.float32], query_at: int, companded: bool
) -> tuple[Vector, Vector]:
    level = to_float(load(rows, row_at))
    value = level * (level if companded else repeat(np.float32(255)))
    return magnitude(value + load(addends, query_at)), value + load(addends, query_at + rows.shape[1])


@borrowing
def part_sum(rows: Rows, row: int, queries: Queries, query: int, terms: Terms, part: int) -> float:
    """One part's unweighted sum. Its order is fixed, so every CPU gives the same float."""
    row_at, query_at = row * rows.shape[1], query * rows.shape[1]
    steps = range(terms.spans[part, 0], terms.spans[part, 1], _STEP)
    if terms.kind == _BYTE_L2:
        squares = repeat(0)
        for at in steps:
            squares += squared_gaps(rows, row_at + at, queries.levels, query_at + at)
        return np.float32(total(squares))  # type: ignore[return-value]
    if terms.companded:  # A constant in each call, so that neither loop tests it.
        return _float_sum(rows, row_at, queries.addends, 2 * query_at, steps, terms.kind, True)
    return _float_sum(rows, row_at, queries.addends, 2 * query_at, steps, terms.kind, False)


@borrowing
def _float_sum(
    rows: Rows,
    row_at: int,
    addends: NDArray[np.float32],
    query_at: int,
    steps: range,
    kind: int,
    companded: bool,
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
def part_sums(rows: Rows, members: NDArray[np.int32], queries: Queries, terms: Terms) -> NDArray[np.float32]:
    """`(queries, members, parts)`."""
    sums = np.empty((len(queries.levels), len(members), len(terms.weights)), np.float32)
    for first in range(0, len(members), TILE_ROWS):
        for query in range(len(sums)):
            for part in range(len(terms.weights)):
                for at in range(first, min(first + TILE_ROWS, len(members))):
                    sums[query, at, part] = part_sum(rows, members[at], queries, query, terms, part)
    return sums


@borrowing
def finished(weighted: float, kind: int) -> float:
    """The distance, from the weighted sum of the parts."""
    return np.sqrt(weighted) if kind in (_L2, _BYTE_L2) else weighted


@borrowing
def sum_limit(distance: float, kind: int) -> float:
    """A weighted sum that is past this one finishes as a greater distance."""
    limit = np.float32(distance)
    return limit * limit * np.float32(1 + 1e-6) if kind in (_L2, _BYTE_L2) else limit  # type: ignore[return-value]
