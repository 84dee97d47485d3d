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

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

__all__ = ["LANES", "add_to", "exp", "load", "softplus", "splat", "store", "total"]

LANES = 32
"""Two or more registers' worth: the series below are long chains, and the processor overlaps independent ones."""

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_LOG2_E, _LN_2 = 1 / math.log(2), math.log(2)
# Adding this to a small float32 rounds it to an integer, and leaves that integer in the lowest bits.
_ROUNDER = 1.5 * 2**23


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


_vector = _Vector()
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(_INTEGERS, lanes))


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """A call's arguments as vectors: a scalar is rounded to float32 and copied to every lane."""

    def broadcast(value: Any, kind: Any) -> Any:
        scalar = context.cast(builder, value, kind, types.float32)
        return _shuffle(builder, builder.insert_element(_FLOATS(None), scalar, ir.IntType(32)(0)), [0] * LANES)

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


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Read the vector that starts at a tuple `index` of a C-contiguous float32 array. Bounds are not checked."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _vector(array, index), lower


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector where `load` would read it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, index, _vector), lower


@intrinsic
def add_to(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Add a vector to the one that `load` would read."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        builder.store(builder.fadd(builder.load(address, align=4), values[2], flags=["contract"]), address, align=4)

    return types.void(array, index, _vector), lower


@intrinsic
def splat(typing: Any, scalar: Any) -> Any:
    """Copy a scalar to every lane."""
    return _vector(scalar), lambda *call: _vectors(*call)[0]


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """Sum the lanes, always in the same order."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, distance = values[0], LANES
        while distance := distance // 2:
            sums = builder.fadd(sums, _shuffle(builder, sums, [lane ^ distance for lane in range(LANES)]))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(_vector), lower


@intrinsic
def _if_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if left < right else otherwise`. NaN is not less than anything."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = _vectors(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered("<", *vectors[:2]), *vectors[2:])

    return _vector(left, right, then, otherwise), lower


@intrinsic
def _power_of_two(typing: Any, rounded: Any) -> Any:
    """2^i from i + _ROUNDER, by moving i to the exponent's bits."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        biased = builder.add(builder.bitcast(values[0], _INTEGERS), _INTEGERS([127] * LANES))
        return builder.bitcast(builder.shl(biased, _INTEGERS([23] * LANES)), _FLOATS)

    return _vector(_vector), lower


@njit(forceinline=True)
def exp(x: Any) -> Any:
    """e^x for x < 88, as 2^i e^r with |r| ≤ ln(2)/2 and Taylor's series for e^r."""
    rounded = x * _LOG2_E + _ROUNDER
    r = x - (rounded - _ROUNDER) * _LN_2
    q = r * r
    series = 1 + (r + q * ((1 / 2 + r * (1 / 6)) + q * ((1 / 24 + r * (1 / 120)) + q * (1 / 720))))
    # Cutting off early keeps later products away from denormal numbers, which are very slow.
    return _if_less(x, -40, 0, series * _power_of_two(rounded))


@njit(forceinline=True)
def softplus(x: Any) -> tuple[Any, Any]:
    """log(1 + e^x) and its derivative, from max(x, 0) + log(1 + t) with t = e^-|x|."""
    t = exp(_if_less(x, 0, x, 0 - x))
    # log(1 + t) = 2 atanh(s), whose series converges quickly since s ≤ 1/3.
    s = t / (2 + t)
    q = s * s
    log1p = s * ((2 + q * (2 / 3)) + q * q * ((2 / 5 + q * (2 / 7)) + q * q * (2 / 9 + q * (2 / 11))))
    return _if_less(x, 0, 0, x) + log1p, _if_less(x, 0, t, 1) / (1 + t)
