"""A 16-lane vector value for kernels.

Populations of 50 are too short for the compiler's own vectoriser, and SSIM needs lane shifts that it never
finds. Lanes support arithmetic, comparisons and bit operations, and a scalar operand is broadcast. LLVM maps
them to whatever the processor has, and every operation is exactly rounded, so all processors agree.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from segsweep.core.arrays import Array
from segsweep.core.kernel import OPTIONS, inline

WIDTH = 16
Lanes: TypeAlias = Any

_LN2 = math.log(2)
_INDEX = ir.IntType(32)
_lowered: Callable[[Callable[..., Any]], Any] = intrinsic


def padded(count: int) -> int:
    """`count` rounded up to whole vectors."""
    return -(-count // WIDTH) * WIDTH


def aligned(shape: tuple[int, ...], dtype: type = np.float32, allocate: Callable[..., Array] = np.zeros) -> Array:
    """An array that starts on a cache line. A vector that straddles two lines loads at half speed."""
    block = allocate(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, block, -ctypes.addressof(ctypes.c_char.from_buffer(block.data)) % 64)


def canvas(shape: tuple[int, ...], dtype: type = np.uint8, allocate: Callable[..., Array] = np.zeros) -> Array:
    """An array with room behind it, for a kernel whose last vectors reach past the end of the last row."""
    size = math.prod(shape)
    return aligned((size + 4 * WIDTH,), dtype, allocate)[:size].reshape(shape)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


def _model(manager: Any, lanes: _LanesType) -> Any:
    element = manager.lookup(lanes.dtype).get_value_type()
    return models.PrimitiveModel(manager, lanes, ir.VectorType(element, WIDTH))


register_model(_LanesType)(_model)


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, WIDTH), list(picks)))


def _vectors(context: Any, builder: Any, values: Any, kinds: Any, lanes: _LanesType) -> list[Any]:
    """The operands as vectors of `lanes`, with scalars cast and broadcast."""

    def vector(value: Any, kind: Any) -> Any:
        if isinstance(kind, _LanesType):
            return value
        empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
        first = builder.insert_element(empty, context.cast(builder, value, kind, lanes.dtype), _INDEX(0))
        return _shuffle(builder, first, empty, [0] * WIDTH)

    return [vector(value, kind) for value, kind in zip(values, kinds, strict=True)]


def _common(*kinds: Any) -> _LanesType | None:
    found = {kind for kind in kinds if isinstance(kind, _LanesType)}
    return found.pop() if len(found) == 1 else None


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = context.get_value_type(_LanesType(kind.dtype))
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer()), vector


@_lowered
def load(_: Any, array: Any, offset: Any) -> Any:
    """The 16 elements from `offset` in a contiguous array of any shape. Bounds are not checked."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer, vector = _address(context, builder, array, *args)
        return builder.load(pointer, align=1, typ=vector)

    return _LanesType(array.dtype)(array, types.intp), emit


@_lowered
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """The reverse of `load`. A scalar is broadcast."""
    lanes = _LanesType(array.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer, _ = _address(context, builder, array, *args[:2])
        builder.store(_vectors(context, builder, args[2:], [value], lanes)[0], pointer, align=1)

    return (types.none(array, types.intp, value), emit) if _common(lanes, value) else None


@_lowered
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring that element's cache line near. It may lie outside the array."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer = builder.bitcast(_address(context, builder, array, *args)[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INDEX(0), _INDEX(2), _INDEX(1)])  # to read, into level 2, as data

    return types.none(array, types.intp), emit


@_lowered
def lane_numbers(_: Any) -> Any:
    """0 to 15, as uint32."""
    return _LanesType(types.uint32)(), lambda *_: ir.Constant(ir.VectorType(_INDEX, WIDTH), list(range(WIDTH)))


@_lowered
def convert(_: Any, value: Any, dtype: Any) -> Any:
    """Like `astype`: floats are truncated towards zero and integers wrap."""
    source, target = value.dtype, dtype.instance_type

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wider = target.bitwidth > source.bitwidth
        if isinstance(source, types.Float):
            name = ("fpext" if wider else "fptrunc") if isinstance(target, types.Float) else "fptosi"
        elif isinstance(target, types.Float):
            name = "sitofp" if source.signed else "uitofp"
        else:
            name = ("sext" if source.signed else "zext") if wider else "trunc"
        return getattr(builder, name)(args[0], context.get_value_type(signature.return_type))

    return _LanesType(target)(value, dtype), emit


@_lowered
def reinterpret(_: Any, value: Any, dtype: Any) -> Any:
    """The same bits as another type of the same size."""
    lanes = _LanesType(dtype.instance_type)
    return lanes(value, dtype), lambda c, builder, _, args: builder.bitcast(args[0], c.get_value_type(lanes))


@_lowered
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    """Lanes of `yes` where `mask` holds, else of `no`. Two scalars give lanes of the type of `yes`."""
    lanes = _common(yes, no) or _LanesType(types.unliteral(yes))

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(args[0], *_vectors(context, builder, args[1:], [yes, no], lanes))

    return lanes(mask, yes, no), emit


@_lowered
def any_lane(_: Any, mask: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return cgutils.is_not_null(builder, builder.bitcast(args[0], ir.IntType(WIDTH)))

    return types.boolean(mask), emit


@_lowered
def lane_sum(_: Any, value: Any) -> Any:
    """The sum of float lanes, in a fixed order."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        total = args[0]
        for step in (8, 4, 2, 1):
            total = builder.fadd(total, _shuffle(builder, total, total, [i ^ step for i in range(WIDTH)]))
        return builder.extract_element(total, _INDEX(0))

    return value.dtype(value), emit


@_lowered
def slides(_: Any, low: Any, high: Any) -> Any:
    """The 16 windows on the 32 lanes of `low` and `high`; the compiler drops those that go unused."""
    windows = types.UniTuple(low, WIDTH)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        shifted = [_shuffle(builder, args[0], args[1], range(i, i + WIDTH)) for i in range(WIDTH)]
        return context.make_tuple(builder, windows, shifted)

    return windows(low, high), emit


def _call(builder: Any, name: str, lanes: _LanesType, operands: list[Any]) -> Any:
    kind = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
    symbol = f"llvm.{name}.v{WIDTH}f{lanes.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), operands)


@_lowered
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    lanes = _common(a, b, c)
    assert lanes

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _call(builder, "fma", lanes, _vectors(context, builder, args, [a, b, c], lanes))

    return lanes(a, b, c), emit


@_lowered
def sqrt(_: Any, value: Any) -> Any:
    return value(value), lambda _, builder, __, args: _call(builder, "sqrt", value, list(args))


def lesser(a: Lanes, b: Lanes) -> Lanes:
    """The minimum of each lane; `b` where `a` is NaN."""
    return np.fmin(a, b)


def greater(a: Lanes, b: Lanes) -> Lanes:
    """The maximum of each lane; `b` where `a` is NaN."""
    return np.fmax(a, b)


@inline
def clip(value: Lanes, low: float, high: float) -> Lanes:
    return lesser(greater(value, low), high)


@inline
def small_expm1(t: Lanes) -> Lanes:
    """exp(t) - 1 for float32 lanes in [0, 1]."""
    series = fma(fma(fma(t, 1 / 5040, 1 / 720), t, 1 / 120), t, 1 / 24)
    return fma(fma(fma(series, t, 1 / 6), t, 0.5), t, 1) * t


@inline
def expm1(t: Lanes) -> Lanes:
    """exp(t) - 1 for float32 lanes of t >= 0, with t capped at 50."""
    t = lesser(t, 50.0)
    doublings = convert(t * (1 / _LN2), np.int32)
    power = reinterpret((doublings + 127) * 2**23, np.float32)
    return fma(small_expm1(fma(convert(doublings, np.float32), -_LN2, t)), power, power - 1)


@inline
def log(value: Lanes) -> Lanes:
    """The natural logarithm of positive float64 lanes, to about one unit in the last place."""
    # Split off the power of two that leaves a mantissa between sqrt(1/2) and sqrt(2).
    bits = reinterpret(value, np.int64) + (0x3FF0000000000000 - 0x3FE6A09E667F3BCD)
    exponent = convert(convert(bits >> 52, np.int32) - 1023, np.float64)
    mantissa = reinterpret((bits & 0xFFFFFFFFFFFFF) + 0x3FE6A09E667F3BCD, np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = fma(square, 2 / 19, 2 / 17)
    for term in (2 / 15, 2 / 13, 2 / 11, 2 / 9, 2 / 7, 2 / 5, 2 / 3, 2.0):
        series = fma(series, square, term)
    return fma(exponent, _LN2, ratio * series)


def _compare(builder: Any, symbol: str, dtype: Any, a: Any, b: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(symbol, a, b)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, a, b)


def _define(function: Any, operation: Callable[..., Any], gives_mask: bool = False) -> None:
    """Give lanes a binary operator, emitted by `operation(builder, dtype, a, b)`."""

    @_lowered
    def apply(_: Any, a: Any, b: Any) -> Any:
        lanes = _common(a, b)
        assert lanes

        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return operation(builder, lanes.dtype, *_vectors(context, builder, args, [a, b], lanes))

        return (_LanesType(types.boolean) if gives_mask else lanes)(a, b), emit

    def choose(a, b):  # type: ignore[no-untyped-def]  # numba compares annotations with the lambda's
        return (lambda a, b: apply(a, b)) if _common(a, b) else None

    overload(function, jit_options={**OPTIONS, "forceinline": True})(choose)


def _instruction(on_floats: str, on_integers: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        return getattr(builder, on_floats if isinstance(dtype, types.Float) else on_integers)(a, b)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: _compare(builder, symbol, dtype, a, b)


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: builder.select(_compare(builder, symbol, dtype, a, b), a, b)


_define(operator.add, _instruction("fadd", "add"))
_define(operator.sub, _instruction("fsub", "sub"))
_define(operator.mul, _instruction("fmul", "mul"))
_define(operator.truediv, _instruction("fdiv", ""))
_define(operator.and_, _instruction("", "and_"))
_define(operator.or_, _instruction("", "or_"))
_define(operator.xor, _instruction("", "xor"))
_define(operator.rshift, _instruction("", "lshr"))
_define(operator.lt, _comparison("<"), gives_mask=True)
_define(operator.gt, _comparison(">"), gives_mask=True)
_define(operator.ge, _comparison(">="), gives_mask=True)
_define(lesser, _extreme("<"))
_define(greater, _extreme(">"))
