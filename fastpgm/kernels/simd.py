"""Vectors of 16 numbers, as values inside kernels.

LLVM's own vectoriser leaves most of a short row to a scalar loop, and has no logarithm. With
these, a kernel says which lanes it wants and LLVM maps them to whatever the CPU has.
Arithmetic and comparisons work lane by lane, and a scalar operand takes the vector's type.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16


class Vector(types.Type):
    """The Numba type of 16 values of one dtype."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, LANES))


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    """Convert a scalar or a vector to a vector of `dtype`."""
    target = context.get_value_type(Vector(dtype))
    if not isinstance(kind, Vector):
        lane = context.cast(builder, value, kind, dtype)
        one = builder.insert_element(target(ir.Undefined), lane, ir.IntType(32)(0))
        return _shuffle(builder, one, one, [0] * LANES)
    if kind.dtype == dtype:
        return value
    if isinstance(kind.dtype, types.Integer):
        return builder.sitofp(value, target)
    return (builder.fpext if dtype == types.float64 else builder.fptrunc)(value, target)


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    """Call one of LLVM's lane-wise intrinsics."""
    kind = arguments[0].type
    signature = ir.FunctionType(kind, [kind] * len(arguments))
    name = f"llvm.{name}.v{LANES}{kind.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _define(operation: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    def dtype_of(left: Any, right: Any) -> Any:
        return next((kind.dtype for kind in (left, right) if isinstance(kind, Vector)), None)

    def result(left: Any, right: Any) -> Any:
        dtype = dtype_of(left, right)
        return dtype and Vector(types.boolean if compares else dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = dtype_of(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, dtype, *(_as_vector(context, builder, *pair, dtype) for pair in pairs))

    type_callable(operation)(lambda _: result)
    for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(operation, *operands)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if not isinstance(dtype, types.Float):
            return getattr(builder, name)(left, right)
        # Fusing a multiply with an add depends on the CPU, so float64 must never do it.
        flags = ["contract"] if dtype == types.float32 else []
        return getattr(builder, f"f{name}")(left, right, flags=flags)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, _, left, right: builder.fcmp_ordered(symbol, left, right)


for _name in "add", "sub", "mul", "and_", "or_":
    _define(getattr(operator, _name), _arithmetic(_name))
for _name, _symbol in ("gt", ">"), ("lt", "<"), ("eq", "=="):
    _define(getattr(operator, _name), _comparison(_symbol), compares=True)


def _address(context: Any, builder: Any, kind: Any, array: Any, indices: list[Any]) -> Any:
    """Point at the 16 elements from ``array[indices]`` on, along the last axis."""
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        last = [*indices[:-1], builder.add(indices[-1], indices[-1].type(LANES - 1))]
        cgutils.get_item_pointer(context, builder, kind, view, last, boundscheck=True)
    first = cgutils.get_item_pointer(context, builder, kind, view, indices)
    return builder.bitcast(first, context.get_value_type(Vector(kind.dtype)).as_pointer())


def _indices(context: Any, builder: Any, kind: Any, index: Any) -> list[Any]:
    if not isinstance(kind, types.BaseTuple):
        return [context.cast(builder, index, kind, types.intp)]
    pairs = zip(cgutils.unpack_tuple(builder, index), kind, strict=True)
    return [context.cast(builder, *pair, types.intp) for pair in pairs]


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Return the 16 elements from ``array[index]`` on."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        at = _indices(context, builder, index, values[1])
        return builder.load(_address(context, builder, array, values[0], at), align=1)

    return Vector(array.dtype)(array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector, or one scalar 16 times, from ``array[index]`` on."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        at = _indices(context, builder, index, values[1])
        vector = _as_vector(context, builder, values[2], value, array.dtype)
        builder.store(vector, _address(context, builder, array, values[0], at), align=1)

    return types.void(array, index, value), emit


@intrinsic
def like(_: Any, array: Any, value: Any) -> Any:
    """Return a scalar or a vector as a vector of the array's dtype."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[1], value, array.dtype)

    return Vector(array.dtype)(array, value), emit


@intrinsic
def lane_numbers(_: Any) -> Any:
    """Return 0, 1, ..., 15."""
    numbers = ir.VectorType(ir.IntType(32), LANES)(list(range(LANES)))
    return Vector(types.int32)(), lambda *_: numbers


@intrinsic
def lanes_of(_: Any, bits: Any) -> Any:
    """Return a uint16's bits as 16 truth values, lowest first."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    return Vector(types.boolean)(types.uint16), emit


@intrinsic
def where(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """Choose lane by lane."""
    dtype = next((kind.dtype for kind in (yes, no) if isinstance(kind, Vector)), yes)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = _as_vector(context, builder, values[1], yes, dtype)
        return builder.select(values[0], first, _as_vector(context, builder, values[2], no, dtype))

    return Vector(dtype)(condition, yes, no), emit


@intrinsic
def popcount(_: Any, words: Any) -> Any:
    """Count the set bits of each lane."""
    return words(words), lambda _, builder, __, values: _call(builder, "ctpop", values[0])


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """Return the position of a non-zero scalar's lowest set bit."""
    return word(word), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(1))


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def reduce(_: Any, vector: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
            value = values[0]
            for half in 8, 4, 2, 1:
                low = _shuffle(builder, value, value, list(range(half)))
                high = _shuffle(builder, value, value, list(range(half, 2 * half)))
                value = combine(builder, low, high)
            return builder.extract_element(value, ir.IntType(32)(0))

        return vector.dtype(vector), emit

    return intrinsic(reduce)


lane_sum = _reduction(lambda b, x, y: b.fadd(x, y))
lane_max = _reduction(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
lane_min = _reduction(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))


@intrinsic
def log(_: Any, vector: Any) -> Any:
    """Return the logarithm of each lane, taking anything below 1e-30 as 1e-30.

    With x = m 2^e and m near 1, log x = e log 2 + 2 (s + s^3/3 + ...) for s = (m - 1) / (m + 1).
    """
    width = vector.dtype.bitwidth
    fraction_bits, n_terms = {32: (23, 4), 64: (52, 10)}[width]
    root_half = int(np.array(math.sqrt(0.5), f"float{width}").view(f"int{width}"))
    add, multiply = _arithmetic("add"), _arithmetic("mul")

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        floats, integers = values[0].type, ir.VectorType(ir.IntType(width), LANES)

        def real(number: float) -> Any:
            return floats([number] * LANES)

        def whole(number: int) -> Any:
            return integers([number] * LANES)

        def times_plus(a: Any, b: Any, c: Any) -> Any:
            return add(builder, vector.dtype, multiply(builder, vector.dtype, a, b), c)

        x = builder.select(
            builder.fcmp_ordered(">", values[0], real(1e-30)), values[0], real(1e-30)
        )
        bits = builder.sub(builder.bitcast(x, integers), whole(root_half))
        exponent = builder.sitofp(builder.ashr(bits, whole(fraction_bits)), floats)
        fraction = builder.and_(bits, whole(2**fraction_bits - 1))
        m = builder.bitcast(builder.add(fraction, whole(root_half)), floats)
        s = builder.fdiv(builder.fsub(m, real(1)), builder.fadd(m, real(1)))
        square, series = builder.fmul(s, s), real(2 / (2 * n_terms - 1))
        for term in reversed(range(n_terms - 1)):
            series = times_plus(series, square, real(2 / (2 * term + 1)))
        return times_plus(s, series, builder.fmul(exponent, real(math.log(2))))

    return vector(vector), emit


@intrinsic
def mirror(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Copy the 16 by 16 tile at (row, column), transposed, to (column, row)."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        def line(first: Any, k: int, second: Any) -> Any:
            at = [builder.add(first, first.type(k)), second]
            return _address(context, builder, matrix, values[0], at)

        half = LANES // 2
        tile = [builder.load(line(values[1], k, values[2]), align=1) for k in range(LANES)]
        zips = [[start + k // 2 + k % 2 * LANES for k in range(LANES)] for start in (0, half)]
        for _ in range(4):  # four perfect shuffles transpose 16 lines
            tile = [
                _shuffle(builder, tile[k], tile[k + half], z) for k in range(half) for z in zips
            ]
        for k, vector in enumerate(tile):
            builder.store(vector, line(values[2], k, values[1]), align=1)

    return types.void(matrix, types.intp, types.intp), emit
