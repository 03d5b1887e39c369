"""A SIMD vector for Numba kernels: sixteen int32 or float32 lanes, with Python's operators.

LLVM's loop vectoriser gives up on gathers and short loops, and it reorders a float sum only under
`fastmath`, whose results vary with the CPU. With explicit lanes the order of every operation is in
the source, and LLVM maps it to whatever the CPU has: SSE, AVX2, AVX-512 or NEON.

A scalar beside a vector is repeated in every lane. Offsets count elements from the start of a
C-contiguous array of any shape, and nothing is bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model, type_callable

LANES = 16

Vector = Any  # What a kernel sees: Numba infers the real type.
_INDEX = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


_INTEGERS, _FLOATS, _MASK = _Lanes(types.int32), _Lanes(types.float32), _Lanes(types.boolean)
_INTEGER_VECTOR = ir.VectorType(_INDEX, LANES)


def _shuffle(builder: Any, left: Any, right: Any, lanes: Any) -> Any:
    picks = list(lanes)
    return builder.shuffle_vector(left, right, ir.VectorType(_INDEX, len(picks))(picks))


def _spread(context: Any, builder: Any, value: Any, given: Any, wanted: _Lanes) -> Any:
    if isinstance(given, _Lanes):
        return value
    scalar = context.cast(builder, value, given, wanted.dtype)
    empty = context.get_value_type(wanted)(ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, scalar, _INDEX(0)), empty, [0] * LANES)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, offset: Any, count: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _require_contiguous(array: Any) -> None:
    if array.layout != "C":
        raise TypeError(f"lanes need a C-contiguous array, not {array}")


@intrinsic
def repeat(_: Any, value: Any) -> Any:
    """`value` in every lane."""
    result = _FLOATS if isinstance(value, types.Float) else _INTEGERS
    return result(value), lambda context, builder, _, args: _spread(context, builder, args[0], value, result)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, 2, ..."""
    return _INTEGERS(), lambda *_: _INTEGER_VECTOR(list(range(LANES)))


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The elements from `offset` on. Narrow integers are taken as unsigned and widened."""
    _require_contiguous(array)
    result = _FLOATS if array.dtype == types.float32 else _INTEGERS

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        values = builder.load(_pointer(context, builder, array, args[0], args[1], LANES), align=1)
        return builder.zext(values, _INTEGER_VECTOR) if array.dtype.bitwidth < 32 else values

    return result(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, values: Any) -> Any:
    """Write the lanes from `offset` on, keeping their low bits if the array is narrower."""
    _require_contiguous(array)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer = _pointer(context, builder, array, args[0], args[1], LANES)
        narrow = ir.VectorType(context.get_data_type(array.dtype), LANES)
        lanes = builder.trunc(args[2], narrow) if array.dtype.bitwidth < 32 else args[2]
        builder.store(lanes, pointer, align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, values), emit


@intrinsic
def gather_quads(_: Any, array: Any, offsets: Any) -> Any:
    """Four vectors: each lane's four consecutive 32-bit integers, from that lane's own offset."""
    _require_contiguous(array)
    result = types.UniTuple(_INTEGERS, 4)

    def interleave(builder: Any, left: Any, right: Any, picks: list[int]) -> Any:
        # The same four picks in every 128 bits, which is what one unpack instruction does.
        return _shuffle(builder, left, right, (q + p for q in range(0, LANES, 4) for p in picks))

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        starts = (builder.extract_element(args[1], _INDEX(lane)) for lane in range(LANES))
        wide = (builder.zext(start, cgutils.intp_t) for start in starts)
        quads = [builder.load(_pointer(context, builder, array, args[0], s, 4), align=1) for s in wide]
        while len(quads) > 4:  # Join quads 4 apart, so that a 4x4 transposition remains.
            size = 2 * quads[0].type.count
            pairs = [(i, i + 4) for base in range(0, len(quads), 8) for i in range(base, base + 4)]
            quads = [_shuffle(builder, quads[i], quads[j], range(size)) for i, j in pairs]
        columns = []
        for half in ([0, LANES, 1, LANES + 1], [2, LANES + 2, 3, LANES + 3]):
            upper, lower = (interleave(builder, quads[i], quads[i + 1], half) for i in (0, 2))
            columns += [
                interleave(builder, upper, lower, [i, i + 1, LANES + i, LANES + i + 1]) for i in (0, 2)
            ]
        return context.make_tuple(builder, result, columns)

    return result(array, offsets), emit


@intrinsic
def store_quads(_: Any, array: Any, offset: Any, vectors: Any) -> Any:
    """Write four integer vectors lane by lane, as `gather_quads` reads them."""
    _require_contiguous(array)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        a, b, c, d = cgutils.unpack_tuple(builder, args[2])
        upper, lower = (_shuffle(builder, x, y, range(2 * LANES)) for x, y in ((a, b), (c, d)))
        order = (lane + LANES * vector for lane in range(LANES) for vector in range(4))
        pointer = _pointer(context, builder, array, args[0], args[1], 4 * LANES)
        builder.store(_shuffle(builder, upper, lower, order), pointer, align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, vectors), emit


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where `mask` holds, `otherwise` in the rest."""
    result = next((kind for kind in (chosen, otherwise) if isinstance(kind, _Lanes)), _INTEGERS)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = _spread(context, builder, args[1], chosen, result)
        return builder.select(args[0], first, _spread(context, builder, args[2], otherwise, result))

    return result(mask, chosen, otherwise), emit


@intrinsic
def to_float(_: Any, values: Any) -> Any:
    """Integer lanes as float32."""
    return _FLOATS(values), lambda context, builder, _, args: builder.sitofp(
        args[0], context.get_value_type(_FLOATS)
    )


@intrinsic
def magnitude(_: Any, values: Any) -> Any:
    """The absolute value of float lanes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], _INTEGER_VECTOR)
        unsigned = builder.and_(bits, _INTEGER_VECTOR([0x7FFFFFFF] * LANES))
        return builder.bitcast(unsigned, args[0].type)

    return _FLOATS(values), emit


@intrinsic
def total(_: Any, values: Any) -> Any:
    """The sum of the lanes, halving the vector each time."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        sums = args[0]
        while half := sums.type.count // 2:
            halves = (_shuffle(builder, sums, sums, range(i, i + half)) for i in (0, half))
            sums = (builder.fadd if values == _FLOATS else builder.add)(*halves)
        return builder.extract_element(sums, _INDEX(0))

    return values.dtype(values), emit


@intrinsic
def as_bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, with the first lane in the lowest bit."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def squared_gaps(_: Any, levels: Any, offset: Any, others: Any, other_offset: Any) -> Any:
    """Between 32 bytes and 32 int16 values, with two squares summed in each lane: one x86 instruction."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        left = builder.load(_pointer(context, builder, levels, args[0], args[1], 2 * LANES), align=1)
        right = builder.load(_pointer(context, builder, others, args[2], args[3], 2 * LANES), align=1)
        gaps = builder.sub(builder.zext(left, right.type), right)
        wide = builder.sext(gaps, ir.VectorType(_INDEX, 2 * LANES))
        squares = builder.mul(wide, wide)
        return builder.add(*(_shuffle(builder, squares, squares, range(at, 2 * LANES, 2)) for at in (0, 1)))

    return _INTEGERS(levels, types.intp, others, types.intp), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for an element's cache line ahead of its use."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = builder.bitcast(_pointer(context, builder, array, args[0], args[1], 1), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])  # Read, keep, data.
        return context.get_dummy_value()

    return types.none(array, types.intp), emit


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    """The set bits of one 64-bit word."""
    return types.int64(word), lambda context, builder, _, args: builder.ctpop(args[0])


@register_jitable
def lanes_left(first: int, count: int) -> int:
    """As bits, the lanes from `first` on that come before `count`."""
    return (1 << min(count - first, LANES)) - 1


@register_jitable
def lowest_lane(bits: int) -> int:
    return count_ones(~bits & bits - 1)


def _define(function: Callable[..., Any], instruction: Callable[..., Any], result: Any = None) -> None:
    """Make `function` work on lanes. `instruction(builder, is_float, left, right)` emits it.

    Not with `overload`, which compiles a function for every pair of operand types.
    """

    @type_callable(function)
    def infer(_: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            kinds = {kind for kind in (left, right) if isinstance(kind, _Lanes)}
            return result or kinds.pop() if len(kinds) == 1 else None

        return typer

    @lower_builtin(function, _Lanes, _Lanes)
    @lower_builtin(function, _Lanes, types.Number)
    @lower_builtin(function, types.Number, _Lanes)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = next(kind for kind in signature.args if isinstance(kind, _Lanes))
        operands = [
            _spread(context, builder, *pair, lanes) for pair in zip(args, signature.args, strict=True)
        ]
        return instruction(builder, lanes == _FLOATS, *operands)


def _arithmetic(on_integers: str, on_floats: str = "") -> Callable[..., Any]:
    return lambda builder, real, *pair: getattr(builder, on_floats if real else on_integers)(*pair)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, real, *pair: (builder.fcmp_ordered if real else builder.icmp_signed)(symbol, *pair)


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda builder, real, *pair: builder.select(_comparison(symbol)(builder, real, *pair), *pair)


def quotient(dividend: Vector, divisor: Vector) -> Vector:
    """Integer division, rounded toward zero. Exact while the dividend is under 2**24."""
    raise NotImplementedError("only kernels can call this")


def _quotient(builder: Any, _: bool, *pair: Any) -> Any:
    # No CPU divides integer vectors. A float32 quotient of such numbers is correctly rounded, and
    # never so near the next integer that it rounds to it.
    floats = (builder.sitofp(lanes, ir.VectorType(ir.FloatType(), LANES)) for lanes in pair)
    return builder.fptosi(builder.fdiv(*floats), _INTEGER_VECTOR)


def bytewise_min(left: Vector, right: Vector) -> Vector:
    """The smaller of each of a lane's four bytes: all the channels of a pixel at once."""
    raise NotImplementedError("only kernels can call this")


def bytewise_max(left: Vector, right: Vector) -> Vector:
    raise NotImplementedError("only kernels can call this")


def _bytewise(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, _: bool, *pair: Any) -> Any:
        left, right = (builder.bitcast(lanes, ir.VectorType(ir.IntType(8), 4 * LANES)) for lanes in pair)
        return builder.bitcast(
            builder.select(builder.icmp_unsigned(symbol, left, right), left, right), _INTEGER_VECTOR
        )

    return emit


for _add in (operator.add, operator.iadd):
    _define(_add, _arithmetic("add", "fadd"))
for _or in (operator.or_, operator.ior):
    _define(_or, _arithmetic("or_"))
_define(operator.sub, _arithmetic("sub", "fsub"))
_define(operator.mul, _arithmetic("mul", "fmul"))
_define(operator.truediv, _arithmetic("", "fdiv"))
_define(operator.and_, _arithmetic("and_"))
_define(operator.lshift, _arithmetic("shl"))
_define(operator.rshift, _arithmetic("ashr"))
_define(min, _extreme("<"))
_define(max, _extreme(">"))
_define(bytewise_min, _bytewise("<"))
_define(bytewise_max, _bytewise(">"))
_define(quotient, _quotient)
_define(operator.lt, _comparison("<"), _MASK)
_define(operator.ge, _comparison(">="), _MASK)
