"""Which of a block's items a filter lets through. An empty cell meets only `= ""` and `not in`."""

import datetime
import numbers
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from btc_dask.errors import OptionError
from btc_dask.jit import kernel, read_only
from btc_dask.retrieval.blocks import Block
from btc_dask.retrieval.filters import Condition, Filter
from btc_dask.retrieval.topl import Members

Flags = NDArray[np.bool_]

_COMPARISONS = {"<": pc.less, "<=": pc.less_equal, ">": pc.greater, ">=": pc.greater_equal}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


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
    column = _comparable(column, name)
    wanted = [_typed(value, column.type, name) for value in given]
    filled = [value for value in wanted if value is not None]
    if pa.types.is_integer(column.type) and not all(isinstance(value, int) for value in filled):
        column = column.cast(pa.float64(), safe=False)
    if operator in _COMPARISONS:
        if not filled:
            raise OptionError(f'"{name} {operator}" needs a value')
        return _flags(_COMPARISONS[operator](column, filled[0]))
    found = _is_among(column, filled)
    if len(filled) < len(wanted) or operator == "!=":
        found |= _flags(column.is_null(nan_is_null=True))
    if len(filled) < len(wanted) and _is_text(column.type):
        found |= _is_among(column, [""])
    return found if operator in ("==", "in") else ~found


def _is_among(column: pa.ChunkedArray, values: Sequence[Any]) -> Flags:
    if len(values) > 8:
        return _flags(pc.is_in(column, pa.array(values)))
    return reduce(
        np.logical_or, (_flags(pc.equal(column, one)) for one in values), np.zeros(len(column), bool)
    )


def _flags(result: pa.ChunkedArray) -> Flags:
    bits = result.fill_null(False).combine_chunks()
    packed = np.frombuffer(bits.buffers()[1] or b"", np.uint8)  # Several times quicker than `to_numpy`.
    return np.unpackbits(packed, bitorder="little")[bits.offset : bits.offset + len(bits)].view(bool)


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


def _comparable(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    kind = column.type
    if pa.types.is_nested(kind):
        raise OptionError(f'the column "{name}" holds {kind} values, which a filter cannot compare')
    if pa.types.is_dictionary(kind):
        return column.cast(kind.value_type)
    if pa.types.is_decimal(kind):
        return column.cast(pa.string()).cast(pa.float64())  # Through text, 19.99 is the float 19.99.
    return column.cast(pa.string()) if pa.types.is_null(kind) else column


def _typed(value: Any, kind: pa.DataType, name: str) -> Any:
    """The value as the column holds such things; None for an empty one."""
    if pd.isna(value) is True or (isinstance(value, str) and not value):
        return None
    text, noun = str(value).strip(), f"{kind} values"
    try:
        if _is_text(kind) and isinstance(value, datetime.datetime) and value.time() == datetime.time():
            return value.date().isoformat()  # With a time of day, it would sort after its own date.
        if _is_text(kind):
            return str(value)
        if pa.types.is_boolean(kind):
            noun = "true or false"
            return _TRUTHS[text.lower()]
        if pa.types.is_integer(kind) or pa.types.is_floating(kind):
            noun = "numbers, written with a decimal point"
            number = value if isinstance(value, numbers.Real) else float(text)
            if pa.types.is_floating(kind):
                return pa.scalar(float(number), kind)
            return int(text) if text.lstrip("+-").isdecimal() and abs(int(text)) < 2**63 else float(number)
        if pa.types.is_timestamp(kind):
            moment = pd.Timestamp(value)
            return pa.scalar(moment if moment.tz or not kind.tz else moment.tz_localize(kind.tz), kind)
        return pa.scalar(text).cast(kind)
    except (KeyError, ValueError, TypeError, pa.ArrowException):
        raise OptionError(f'the column "{name}" holds {noun}, and "{value}" is not one') from None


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
