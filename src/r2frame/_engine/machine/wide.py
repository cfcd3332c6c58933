"""Wide numbers: 32 digits and an unbounded exponent, for what float64 would get wrong.

A wide number is (high + low) * 2 ** exponent. In kernels it has the usual operators, so one
function serves both float64 and wide arrays, and numba compiles it for whichever it is given.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.typeconv import Conversion
from numba.extending import (
    lower_cast,
    make_attribute_wrapper,
    models,
    overload,
    register_model,
)

from r2frame._engine.machine.jit import Array, inlined
from r2frame._engine.machine.primitives import build_array, fused_multiply_add, primitive

WIDE = np.dtype([("high", np.float64), ("low", np.float64), ("exponent", np.int64)])

_LEAST, _MOST = 2.0**-200, 2.0**200


def widen(values: Array) -> Array:
    wide = np.zeros(values.shape, WIDE)
    wide["high"], wide["exponent"] = np.frexp(values)
    return wide


class _WideType(types.Type):  # type: ignore[misc]
    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == types.float64 else None


class _WideModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        members = [("high", types.float64), ("low", types.float64), ("exponent", types.int64)]
        super().__init__(manager, kind, members)


_wide = _WideType("r2frame.wide")
register_model(_WideType)(_WideModel)
for _member in ("high", "low", "exponent"):
    make_attribute_wrapper(_WideType, _member, _member)


@primitive
def _pack(_: Any, high: Any, low: Any, exponent: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, args)

    return _wide(types.float64, types.float64, types.int64), emit


@primitive
def _promote(_: Any, value: Any) -> Any:
    return _wide(_wide), lambda context, builder, signature, args: args[0]


@primitive
def numbers(_: Any, array: Any) -> Any:
    """A float64 array as it is, or a `WIDE` array as one of wide numbers."""
    result = array if array.dtype == types.float64 else array.copy(dtype=_wide)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        return build_array(context, builder, result, source.data, source.shape, source.strides)

    return result(array), emit


@inlined
def _normal(high: float, low: float, exponent: int) -> Any:
    """Keep `high` far from overflow and underflow. Ordinary numbers keep exponent 0."""
    if _LEAST < abs(high) < _MOST or high == 0 or not math.isfinite(high):
        return _pack(high, low, exponent)
    fraction, power = math.frexp(high)
    return _pack(fraction, math.ldexp(low, -power), exponent + power)


def _convert(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return context.compile_internal(builder, lambda x: _normal(x, 0.0, 0), _wide(source), [value])


lower_cast(types.float64, _wide)(_convert)


@inlined
def _two_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@inlined
def _settle(high: float, low: float, exponent: int) -> Any:
    total = high + low
    return _normal(total, low - (total - high), exponent)


@inlined
def _add(a: Any, b: Any) -> Any:
    if a.exponent != b.exponent:
        if a.high == 0 or (b.high != 0 and a.exponent < b.exponent):
            a, b = b, a
        gap = b.exponent - a.exponent
        b = _pack(math.ldexp(b.high, gap), math.ldexp(b.low, gap), a.exponent)
    high, carry = _two_sum(a.high, b.high)
    low, rest = _two_sum(a.low, b.low)
    high, carry = _two_sum(high, carry + low)
    return _settle(high, carry + rest, a.exponent)


@inlined
def _subtract(a: Any, b: Any) -> Any:
    return _add(a, _pack(-b.high, -b.low, b.exponent))


@inlined
def _multiply(a: Any, b: Any) -> Any:
    high = a.high * b.high
    low = fused_multiply_add(a.high, b.high, -high) + (a.high * b.low + a.low * b.high)
    return _settle(high, low, a.exponent + b.exponent)


@inlined
def _divide(a: Any, b: Any) -> Any:
    high = a.high / b.high
    if b.high == 0:
        return _pack(high, 0.0, 0)
    rest = fused_multiply_add(-high, b.high, a.high) + (a.low - high * b.low)
    return _settle(high, rest / b.high, a.exponent - b.exponent)


@inlined
def _exceeds(a: Any, b: Any) -> Any:
    return _subtract(a, b).high > 0


@inlined
def _is_under(a: Any, b: Any) -> Any:
    return _exceeds(b, a)


def _define(operators: list[Any], function: Callable[[Any, Any], Any]) -> None:
    def promoted(a: Any, b: Any) -> Any:
        return function(_promote(a), _promote(b))

    # numba tells functions of one name apart only by a counter of each process, so code cached
    # by another process could link one operator in place of another.
    promoted.__qualname__ += function.__name__

    def choose(a: Any, b: Any) -> Any:
        return promoted if _wide in (a, b) else None

    for each in operators:
        overload(each, strict=False)(choose)


_define([operator.add, operator.iadd], _add)
_define([operator.sub, operator.isub], _subtract)
_define([operator.mul, operator.imul], _multiply)
_define([operator.truediv], _divide)
_define([operator.gt], _exceeds)
_define([operator.lt], _is_under)


def real(number: Any) -> float:
    """In kernels, the nearest float64."""
    raise TypeError("real() exists only in kernels")


def root(number: Any) -> float:
    """In kernels, the square root as a float64, which fits even where the number does not."""
    raise TypeError("root() exists only in kernels")


def _choose_real(number: Any) -> Any:
    if number == _wide:
        return lambda number: math.ldexp(number.high, number.exponent)
    return lambda number: number


def _choose_root(number: Any) -> Any:
    if number == _wide:
        return lambda number: math.ldexp(
            np.sqrt(number.high * (1 + (number.exponent & 1))), number.exponent >> 1
        )
    return lambda number: np.sqrt(number)


overload(real, strict=False)(_choose_real)
overload(root, strict=False)(_choose_root)
