"""A vector of 32 floats for numba, with arithmetic, exp and softplus.

Numba calls the C library's exp and log1p one number at a time, and its vectoriser does badly on loops as short as a
row of channels. LLVM maps an explicit vector onto whatever registers the processor has. No operation here assumes
finite values, so NaN passes through.

Numba's disk cache watches only the file of the cached function: after an edit here, touch `numba_kernels.py`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 32
"""Two or more registers' worth: the series below are long chains, and the processor overlaps independent ones."""

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_LOG2_E = 1 / math.log(2)
# Adding this to a small float32 rounds it to an integer, and leaves that, with an exponent's bias, in the lowest bits.
_ROUNDER = 1.5 * 2**23 + 127
# Numba's annotation of this decorator counts the typing context among the caller's arguments.
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


_vector = _Vector()
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """A call's arguments as vectors: a scalar is rounded to float32 and copied to every lane."""

    def broadcast(value: Any, kind: Any) -> Any:
        scalar = context.cast(builder, value, kind, types.float32)
        first = builder.insert_element(_FLOATS(None), scalar, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INTEGERS([0] * LANES))

    pairs = zip(values, signature.args, strict=True)
    return [value if kind == _vector else broadcast(value, kind) for value, kind in pairs]


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    def infer(left: Any, right: Any) -> _Vector | None:
        return _vector if _vector in (left, right) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # "contract" allows fused multiply-adds and nothing else.
        return getattr(builder, instruction)(*_vectors(context, builder, signature, values), flags=["contract"])

    type_callable(function)(lambda context: infer)
    for kinds in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
        lower_builtin(function, *kinds)(lower)


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """A vector pointer to `array[index]`, a call's first two arguments."""
    array_kind, index_kinds = signature.args[:2]
    array = context.make_array(array_kind)(context, builder, values[0])
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), index_kinds, strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    return builder.bitcast(cgutils.get_item_pointer(context, builder, array_kind, array, index), _FLOATS.as_pointer())


@_intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Read the vector that starts at a tuple `index` of a C-contiguous float32 array. Bounds are not checked."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _vector(array, index), lower


@_intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector where `load` would read it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, index, _vector), lower


@_intrinsic
def add_to(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Add a vector to the one that `load` would read."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        builder.store(builder.fadd(builder.load(address, align=4), values[2], flags=["contract"]), address, align=4)

    return types.void(array, index, _vector), lower


@_intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to fetch what `load` would read. The processor cannot foresee a scan's order by itself."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        int32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        for line in range(0, 4 * LANES, 64):
            # For reading, into the second-level cache, as data.
            builder.call(function, [builder.gep(address, [int32(line)]), int32(0), int32(2), int32(1)])

    return types.void(array, index), lower


@_intrinsic
def splat(typing: Any, scalar: Any) -> Any:
    """Copy a scalar to every lane."""
    return _vector(scalar), lambda *call: _vectors(*call)[0]


@_intrinsic
def totals(typing: Any, first: Any, second: Any) -> Any:
    """Sum the lanes of each of two vectors, always in the same order. The two share the later shuffles."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def pick(left: Any, right: Any, lanes: list[int]) -> Any:
            return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), len(lanes))(lanes))

        half, quarter = LANES // 2, LANES // 4
        low, high = list(range(half)), list(range(half, LANES))
        one, two = [builder.fadd(pick(v, v, low), pick(v, v, high), flags=["contract"]) for v in values]
        both = [*low[:quarter], *high[:quarter]]
        sums = builder.fadd(pick(one, two, both), pick(one, two, [lane + quarter for lane in both]))
        distance = quarter
        while distance := distance // 2:
            sums = builder.fadd(sums, pick(sums, sums, [lane ^ distance for lane in low]))
        results = [builder.extract_element(sums, ir.IntType(32)(lane)) for lane in (0, quarter)]
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(types.float32, 2)(_vector, _vector), lower


@_intrinsic
def _multiply_add(typing: Any, x: Any, y: Any, z: Any) -> Any:
    """Compute x y + z in one instruction. Left to itself, LLVM does not fuse a product that is used twice."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(function, _vectors(context, builder, signature, values))

    return _vector(x, y, z), lower


@_intrinsic
def _if_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if left < right else otherwise`. NaN is not less than anything."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = _vectors(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered("<", *vectors[:2]), *vectors[2:])

    return _vector(left, right, then, otherwise), lower


@_intrinsic
def _power_of_two(typing: Any, rounded: Any) -> Any:
    """2^i from i + _ROUNDER, by moving i to the exponent's bits."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        biased = builder.bitcast(values[0], _INTEGERS)
        return builder.bitcast(builder.shl(biased, _INTEGERS([23] * LANES)), _FLOATS)

    return _vector(_vector), lower


@njit
def scratch(shape: tuple[int, ...]) -> np.ndarray:
    """Zeros that start on a cache line: numba aligns to 32 bytes, and a vector across two lines costs double."""
    size = np.prod(np.array(shape))
    memory = np.zeros(size + 16, np.float32)
    start = -np.int64(memory.ctypes.data) % 64 // 4
    return memory[start : start + size].reshape(shape)


@njit(forceinline=True)
def exp(steady: Any, x: Any) -> Any:
    """e^(steady x) for exponents below 88. Give the factor that is constant in a loop first.

    It is computed as 2^i 2^r with |r| ≤ 1/2. The polynomial is a minimax fit of 2^r, good to 1e-7.
    """
    rounded = _multiply_add(steady * _LOG2_E, x, _ROUNDER)
    r = _multiply_add(steady * _LOG2_E, x, _ROUNDER - rounded)
    series = 1 + r * (0.693146978 + r * (0.240222421 + r * (0.0555073374 + r * (0.00967151264 + r * 0.00132647272))))
    # Cutting off early keeps later products away from denormal numbers, which are very slow.
    return _if_less(rounded, _ROUNDER - 58, 0, series * _power_of_two(rounded))


@njit(forceinline=True)
def softplus(x: Any) -> tuple[Any, Any]:
    """log(1 + e^x) and its derivative, from max(x, 0) + log(1 + t) with t = e^-|x|."""
    t = exp(1, _if_less(x, 0, x, 0 - x))
    # log(1 + t) = 2 atanh(s), whose series converges quickly since s ≤ 1/3.
    s = t / (2 + t)
    q = s * s
    log1p = s * ((2 + q * (2 / 3)) + q * q * ((2 / 5 + q * (2 / 7)) + q * q * (2 / 9 + q * (2 / 11))))
    return _if_less(x, 0, 0, x) + log1p, _if_less(x, 0, t, 1) / (1 + t)
