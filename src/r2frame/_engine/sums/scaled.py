"""Arrays of floats with their own exponents, so that formulas hold where sums overflow."""

from collections.abc import Callable

import numpy as np

from r2frame._engine.machine.jit import Array

_ZERO_EXPONENT = -(1 << 20)


class Scaled:
    """fraction * 2 ** exponent. On ordinary data there is no exponent, and this is plain numpy."""

    __slots__ = ("exponent", "fraction")

    def __init__(self, fraction: Array, exponent: Array | None = None) -> None:
        if exponent is not None:
            fraction, power = np.frexp(fraction)
            exponent = np.where(fraction == 0, _ZERO_EXPONENT, exponent + power).astype(np.int32)
        self.fraction, self.exponent = fraction, exponent

    def _parts(self) -> tuple[Array, Array]:
        if self.exponent is None:
            return Scaled(self.fraction, np.zeros(1, np.int32))._parts()
        return self.fraction, self.exponent

    def _aligned(self, other: "Scaled", operation: Callable[[Array, Array], Array]) -> "Scaled":
        if self.exponent is None and other.exponent is None:
            return Scaled(operation(self.fraction, other.fraction))
        (a, a_power), (b, b_power) = self._parts(), other._parts()
        power = np.maximum(a_power, b_power)
        return Scaled(operation(np.ldexp(a, a_power - power), np.ldexp(b, b_power - power)), power)

    def __add__(self, other: "Scaled") -> "Scaled":
        return self._aligned(other, np.add)

    def __sub__(self, other: "Scaled") -> "Scaled":
        return self._aligned(other, np.subtract)

    def __mul__(self, other: "Scaled") -> "Scaled":
        if self.exponent is None and other.exponent is None:
            return Scaled(self.fraction * other.fraction)
        (a, a_power), (b, b_power) = self._parts(), other._parts()
        return Scaled(a * b, a_power + b_power)

    def __truediv__(self, other: "Scaled") -> "Scaled":
        if self.exponent is None and other.exponent is None:
            return Scaled(self.fraction / other.fraction)
        (a, a_power), (b, b_power) = self._parts(), other._parts()
        return Scaled(a / b, a_power - b_power)

    def __getitem__(self, index: Array | slice) -> "Scaled":
        return Scaled(self.fraction[index], None if self.exponent is None else self.exponent[index])

    def over(self, other: "Scaled") -> Array:
        """The ratio to another, as floats."""
        return (self / other).floats()

    def floats(self) -> Array:
        return self.fraction if self.exponent is None else np.ldexp(self.fraction, self.exponent)

    def root(self) -> Array:
        fraction, power = self._parts()
        roots: Array = np.ldexp(np.sqrt(np.ldexp(fraction, power & 1)), power >> 1)
        return roots

    def where(self, keep: Array) -> "Scaled":
        """Zero where `keep` is false."""
        return Scaled(np.where(keep, self.fraction, 0.0), self.exponent)

    def total(self) -> "Scaled":
        if self.exponent is None:
            return Scaled(self.fraction.sum(keepdims=True))
        power = self.exponent.max(keepdims=True, initial=_ZERO_EXPONENT)
        return Scaled(np.ldexp(self.fraction, self.exponent - power).sum(keepdims=True), power)
