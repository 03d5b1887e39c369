"""Which of a block's items a filter lets through. An empty cell meets only `= ""` and `not in`."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from btc_dask.errors import OptionError
from btc_dask.kernels.jit import kernel, read_only
from btc_dask.kernels.topl import Members
from btc_dask.search.blocks import Block
from btc_dask.search.filters import Condition, Filter
from btc_dask.search.texts import COMPARISONS, by_meaning
from btc_dask.search.values import brackets

Flags = NDArray[np.bool_]


def matches(block: Block, where: Filter) -> Flags:
    every = np.ones(len(block.items), bool)
    met = [reduce(np.logical_and, (_meets(block, one) for one in conditions), every) for conditions in where]
    return reduce(np.logical_or, met) if met else every


def members_of(block: Block, where: Filter) -> Members:
    return _kept(read_only(block.members), matches(block, where)) if where else block.members


def _meets(block: Block, condition: Condition) -> Flags:
    column = block.items[condition.column]
    if not _is_text(column.type) or condition.column == "id":
        return _test(column, condition)
    # Comparing each item's text would cost a third as much as the scan. Distinct values are few.
    values, codes = block.dictionary(condition.column)
    return _looked_up(_test(values, condition), read_only(codes))


def _test(column: pa.ChunkedArray, condition: Condition) -> Flags:
    name, operator, given = condition
    column = _decoded(column)
    if _is_text(column.type) and (met := by_meaning(column, condition)) is not None:
        return _flags(met)
    wanted = brackets(given, column.type, name)
    column, filled = _comparable(column), list(filter(None, wanted))
    if operator in COMPARISONS:
        if not filled:
            raise OptionError(f'"{name} {operator}" needs a value')
        bound = filled[0].above if operator in ("<", ">=") else filled[0].below
        if bound is None:  # The value is past all that the column can hold.
            return _flags(column.is_valid()) & (operator in ("<", ">"))
        return _flags(COMPARISONS[operator](column, pa.scalar(bound, column.type)))
    found = _is_among(column, [one.below for one in filled if one.below == one.above])
    if len(filled) < len(wanted) or operator == "!=":
        found |= _flags(column.is_null(nan_is_null=True))
    if len(filled) < len(wanted) and (_is_text(column.type) or column.type == pa.large_binary()):
        found |= _is_among(column, [""])
    return found if operator in ("==", "in") else ~found


def _is_among(column: pa.ChunkedArray, values: Sequence[Any]) -> Flags:
    if len(values) > 8:
        if pa.types.is_floating(column.type) and 0 in values:
            values = [*values, 0.0, -0.0]  # They are equal, but are hashed apart.
        return _flags(pc.is_in(column, pa.array(values, column.type)))
    equal = (_flags(pc.equal(column, one)) for one in pa.array(values, column.type))
    return reduce(np.logical_or, equal, np.zeros(len(column), bool))


def _flags(result: pa.ChunkedArray) -> Flags:
    bits = result.fill_null(False).combine_chunks()
    packed = np.frombuffer(bits.buffers()[1] or b"", np.uint8)  # Several times quicker than `to_numpy`.
    return np.unpackbits(packed, bitorder="little")[bits.offset : bits.offset + len(bits)].view(bool)


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """One type for all the ways to store the same values."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _decoded(column.cast(kind.value_type))
    if isinstance(kind, pa.BaseExtensionType):
        return _decoded(column.cast(kind.storage_type))
    if kind in (pa.binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind):
        return column.cast(pa.large_binary())
    return column.cast(pa.large_string()) if kind in (pa.null(), pa.string_view()) else column


def _comparable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The same cells, in a type that Arrow can compare and that `brackets` gives."""
    kind = column.type
    if pa.types.is_temporal(kind):
        return column.cast(f"int{kind.bit_width}")
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return column.cast(pa.decimal128(kind.precision, kind.scale))
    return column.cast(pa.float32()) if kind == pa.float16() else column


@kernel
def _looked_up(flags: Flags, codes: NDArray[np.int32]) -> Flags:
    found = np.empty(len(codes), np.bool_)
    for at in range(len(codes)):
        found[at] = flags[np.uint32(codes[at])]
    return found


@kernel
def _kept(members: Members, flags: Flags) -> Members:
    kept, count = np.empty(len(members), np.int32), np.uint64(0)
    for member in members:
        kept[count] = member
        count += np.uint64(flags[np.uint32(member)])
    return kept[:count]
