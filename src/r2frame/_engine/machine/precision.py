"""Numbers for what float64 would get wrong: `DoubleDouble` has 32 digits, `Extended` any range.

Their parts are a kernel's values or numpy arrays. They have the usual operators and answer numpy's
functions, so a kernel or a formula is written once for all three precisions. A precision is the
number of parts.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np

from r2frame._engine.jit import Array, Buffer, Value, where
from r2frame._engine.jit.values import writing

Number = Any
"""float64, `DoubleDouble` or `Extended`: one, a vector or an array."""


class Precision(IntEnum):
    FLOAT = 1
    DOUBLE_DOUBLE = 2
    EXTENDED = 3


def two_sum(a: Number, b: Number) -> tuple[Number, Number]:
    """A sum, and what rounding took from it."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def two_product(a: Any, b: Any) -> tuple[Any, Any]:
    """A product, and what rounding took from it (Dekker)."""
    product = a * b
    if isinstance(product, Value) and writing.has_fma:
        return product, Value.of(a).fma(Value.of(b), -product)
    x, y = (v * 134217729.0 - (v * 134217729.0 - v) for v in (a, b))  # the upper 26 bits
    return product, ((x * y - product) + x * (b - y) + (a - x) * y) + (a - x) * (b - y)


def multiply_add(a: Number, b: Number, c: Number) -> Number:
    """a * b + c, which may round only once."""
    is_plain = all(isinstance(number, Value) for number in (a, b, c))
    return a.fma(b, c) if is_plain and writing.has_fma else a * b + c


def _binary(name: str, swap: bool = False) -> Callable[..., Any]:
    def apply(a: Number, b: Number) -> Number:
        precision = max(precision_of(a), precision_of(b))
        a, b = promote(a, precision), promote(b, precision)
        return getattr(b, name)(a) if swap else getattr(a, name)(b)

    return apply


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda a, b: compare((a - b).parts[0], 0.0)


class DoubleDouble:
    """high + low."""

    __slots__ = ("parts",)

    def __init__(self, *parts: Any) -> None:
        self.parts = parts

    def add(self, other: Self) -> "DoubleDouble":
        high, low = two_sum(self.parts[0], other.parts[0])
        low = low + (self.parts[1] + other.parts[1])
        total = high + low
        return DoubleDouble(total, low - (total - high))

    def subtract(self, other: Self) -> "DoubleDouble":
        return self.add(-other)

    def multiply(self, other: Self) -> "DoubleDouble":
        (a, a_low), (b, b_low) = self.parts[:2], other.parts[:2]
        high, low = two_product(a, b)
        return DoubleDouble(high, low + (a * b_low + a_low * b))

    def divide(self, other: Self) -> "DoubleDouble":
        (a, a_low), (b, b_low) = self.parts[:2], other.parts[:2]
        high = a / b
        product, rest = two_product(high, b)
        low = (((a - product) - rest) + (a_low - high * b_low)) / b
        return DoubleDouble(high, where(low == low, low, 0.0))

    __add__, __radd__ = _binary("add"), _binary("add", swap=True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", swap=True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", swap=True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", swap=True)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)

    def __neg__(self) -> Self:
        return type(self)(-self.parts[0], -self.parts[1], *self.parts[2:])

    def __abs__(self) -> Number:
        return select(self.parts[0] < 0, -self, self)

    def rounded(self) -> Any:
        return self.parts[0] + self.parts[1]

    # The rest is for arrays.

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(part[index] for part in self.parts))

    def __setitem__(self, index: Any, value: Number) -> None:
        for part, new in zip(self.parts, parts_of(value, len(self.parts)), strict=True):
            part[index] = new

    def __pow__(self, power: int) -> Number:
        return self * self ** (power - 1) if power else 1.0

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.rounded(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        """Functions that are not arithmetic see the nearest floats."""
        if method == "__call__" and not options and ufunc.__name__ in _UFUNCS:
            first = promote(inputs[0], max(map(precision_of, inputs)))
            return _UFUNCS[ufunc.__name__](first, *inputs[1:])
        return getattr(ufunc, method)(*map(np.asarray, inputs), **options)

    def sqrt(self) -> Number:
        return np.sqrt(self.rounded())

    def sum(self, axis: int | None = 0, keepdims: bool = False, **_: Any) -> Number:
        rest = apply(lambda part: np.moveaxis(part, axis or 0, 0), self)
        total = apply(lambda part: np.zeros(part.shape[1:]), rest)
        while len(rest):
            half = len(rest) // 2
            total = total + rest[-1] if len(rest) % 2 else total
            rest = rest[:half] + rest[half : 2 * half]
        return apply(lambda part: np.expand_dims(part, axis or 0), total) if keepdims else total


_UFUNCS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "absolute": abs,
    "negative": operator.neg,
    "sqrt": lambda number: number.sqrt(),
    "isfinite": lambda number: np.isfinite(number.parts[0]),
    "isnan": lambda number: np.isnan(number.parts[0]),
}


def _clip(value: Any, bound: float) -> Any:
    return where(value < -bound, -bound, where(value > bound, bound, value))


def _power_of_two(exponent: Any) -> Any:
    exponent = _clip(exponent, 1022.0)
    if isinstance(exponent, Value):
        return ((exponent.to_int() + 1023) << 52).recast()
    return np.ldexp(1.0, exponent.astype(np.int32))


class Extended(DoubleDouble):
    """(high + low) * 2 ** exponent, with high near 1."""

    __slots__ = ()

    @staticmethod
    def scaled(number: DoubleDouble, exponent: Any) -> "Extended":
        high, low = number.parts
        if isinstance(high, Value):
            power = _clip((((high.recast() >> 52) & 0x7FF) - 1023).to_float(), 1000.0)
        else:
            power = _clip(np.frexp(high)[1] - 1.0, 1000.0)
        scale = _power_of_two(-power)
        return Extended(high * scale, low * scale, where(high == 0, 0.0, exponent + power))

    def in_units(self, exponent: Any) -> DoubleDouble:
        """This over 2 ** exponent. What is too small to matter stays just above zero."""
        scale = _power_of_two(self.parts[2] - exponent)
        return DoubleDouble(self.parts[0] * scale, self.parts[1] * scale)

    def add(self, other: Self) -> "Extended":
        (a, _, a_power), (b, _, b_power) = self.parts, other.parts
        power = where((b == 0) | ((a != 0) & (a_power > b_power)), a_power, b_power)
        return Extended.scaled(self.in_units(power).add(other.in_units(power)), power)

    def multiply(self, other: Self) -> "Extended":
        return Extended(*super().multiply(other).parts, self.parts[2] + other.parts[2])

    def divide(self, other: Self) -> "Extended":
        return Extended(*super().divide(other).parts, self.parts[2] - other.parts[2])

    def rounded(self) -> Any:
        first = _clip(self.parts[2], 1000.0)
        return super().rounded() * _power_of_two(first) * _power_of_two(self.parts[2] - first)

    def sqrt(self) -> "Extended":
        half, odd = np.divmod(self.parts[2], 2)
        root = np.sqrt(super().rounded() * (1 + odd))
        return Extended(root, np.zeros_like(root), half)


def precision_of(number: Number) -> Precision:
    return Precision(len(number.parts)) if isinstance(number, DoubleDouble) else Precision.FLOAT


def compose(parts: Sequence[Any] | Array) -> Number:
    return parts[0] if len(parts) == 1 else (DoubleDouble, Extended)[len(parts) - 2](*parts)


def promote(number: Number, precision: int) -> Number:
    """A number in at least some precision."""
    if precision > Precision.FLOAT and not isinstance(number, DoubleDouble):
        if isinstance(number, Value):
            number = DoubleDouble(number, Value(0.0).spread(number.lanes))
        elif isinstance(number, int | float):
            number = DoubleDouble(float(number), 0.0)
        else:
            number = DoubleDouble(np.asarray(number, np.float64), np.zeros(np.shape(number)))
    if precision == Precision.EXTENDED and not isinstance(number, Extended):
        parts = Extended.scaled(number, 0.0).parts
        return Extended(*(map(float, parts) if type(number.parts[0]) is float else parts))
    return number


def parts_of(number: Number, precision: int) -> tuple[Any, ...]:
    number = promote(number, precision)
    return number.parts if isinstance(number, DoubleDouble) else (number,)


def rounded(number: Number) -> Any:
    """The nearest float64."""
    return number.rounded() if isinstance(number, DoubleDouble) else number


def apply(function: Callable[..., Any], *numbers: Number) -> Number:
    """Move, pick or reshape numbers, by doing that to each of their parts."""
    precision = max(map(precision_of, numbers))
    if precision == Precision.FLOAT:
        return function(*numbers)
    return compose(list(map(function, *(parts_of(number, precision) for number in numbers))))


def select(condition: Any, a: Number, b: Number) -> Number:
    """`np.where` that keeps all digits and range."""
    return apply(lambda x, y: where(condition, x, y), a, b)


@dataclass(frozen=True, slots=True)
class Numbers:
    """A kernel's buffer of numbers, whose parts lie `gap` items apart."""

    buffer: Buffer
    precision: int
    gap: Any

    @staticmethod
    def local(size: int, precision: int) -> "Numbers":
        return Numbers(Buffer.local(size * precision), precision, size)

    def after(self, index: Any) -> "Numbers":
        return Numbers(self.buffer.after(index), self.precision, self.gap)

    def load(self, index: Any, lanes: int = 1) -> Number:
        places = (index + self.gap * part if part else index for part in range(self.precision))
        return compose([self.buffer.load(place, lanes) for place in places])

    __getitem__ = load

    def __setitem__(self, index: Any, number: Number) -> None:
        for part, value in enumerate(parts_of(number, self.precision)):
            self.buffer[index + self.gap * part if part else index] = value
