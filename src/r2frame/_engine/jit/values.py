"""Numbers that are known only when a kernel runs. Each operation on one writes an instruction."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir

LANES = 4
"""The numbers in a vector."""
INT, FLOAT, BOOL = ir.IntType(64), ir.DoubleType(), ir.IntType(1)
POINTER, _LANE = ir.PointerType(), ir.IntType(32)

writing: Any = SimpleNamespace(code=None, checked=False, has_fma=False)
"""The kernel that is being written. The compiler's lock lets there be only one."""


def _operator(on_ints: str, on_floats: str = "", swap: bool = False) -> Callable[..., "Value"]:
    def apply(a: "Value", b: Any) -> Any:
        if not isinstance(b, Value | int | float):
            return NotImplemented
        x, y = _alike(b, a) if swap else _alike(a, b)
        return Value(getattr(writing.code, on_floats if a.is_float else on_ints)(x, y))

    return apply


def _comparison(symbol: str) -> Callable[..., Any]:
    def apply(a: "Value", b: Any) -> Any:
        if not isinstance(b, Value | int | float):
            return NotImplemented
        on_floats = writing.code.fcmp_unordered if symbol == "!=" else writing.code.fcmp_ordered
        return Value((on_floats if a.is_float else writing.code.icmp_signed)(symbol, *_alike(a, b)))

    return apply


class Value:
    """A 64-bit integer, a float64 or a boolean, or a vector of them.

    Integers wrap around, and `>>` shifts in zeros. Floats round as written, never fused or
    reordered, so equal inputs give equal bits.
    """

    __slots__ = ("ir",)

    def __init__(self, value: Any) -> None:
        if isinstance(value, int | float):
            value = {bool: BOOL, int: INT, float: FLOAT}[type(value)](value)
        self.ir = value

    @staticmethod
    def of(value: Any) -> "Value":
        return value if isinstance(value, Value) else Value(value)

    @property
    def lanes(self) -> int:
        return getattr(self.ir.type, "count", 1)

    @property
    def item(self) -> Any:
        return getattr(self.ir.type, "element", self.ir.type)

    @property
    def is_float(self) -> bool:
        return self.item is FLOAT

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", swap=True)
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", swap=True)
    __and__ = __rand__ = _operator("and_")
    __or__ = __ror__ = _operator("or_")
    __xor__ = __rxor__ = _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

    def __bool__(self) -> bool:
        raise TypeError("This value is not known until the kernel runs. Use `with when(...)`.")

    def __invert__(self) -> "Value":
        return self ^ -1

    def __neg__(self) -> "Value":
        return -0.0 - self if self.is_float else 0 - self

    def __abs__(self) -> "Value":
        return self._intrinsic("fabs")

    def __getitem__(self, lane: int) -> "Value":
        return Value(writing.code.extract_element(self.ir, _LANE(lane))) if self.lanes > 1 else self

    def sqrt(self) -> "Value":
        return self._intrinsic("sqrt")

    def fma(self, factor: "Value", addend: "Value") -> "Value":
        """self * factor + addend with one rounding, where `writing.has_fma`."""
        return self._intrinsic("fma", factor, addend)

    def byte_swap(self) -> "Value":
        return self._intrinsic("bswap")

    def below(self, bound: Any) -> "Value":
        """Whether it is less, with both read as unsigned: so, whether 0 <= self < bound."""
        return Value(writing.code.icmp_unsigned("<", *_alike(self, bound)))

    def fold(self, other: Any) -> "Value":
        """The two halves of a 128-bit product, joined by xor: the step of a hash."""
        code, long = writing.code, ir.IntType(128)
        product = code.mul(*(code.zext(half, long) for half in _alike(self, other)))
        return Value(code.trunc(code.xor(product, code.lshr(product, long(64))), INT))

    def all(self) -> "Value":
        return Value(writing.code.bitcast(self.ir, ir.IntType(self.lanes))) == -1  # type: ignore[no-any-return]

    def total(self) -> "Value":
        """The sum of a vector's lanes."""
        if (half := self.lanes // 2) == 1:
            return self[0] + self[1]
        low, high = (_shuffle(self, self, list(range(at, at + half))) for at in (0, half))
        return (low + high).total()

    def spread(self, lanes: int) -> "Value":
        """The same number in every lane."""
        if lanes == self.lanes:
            return self
        first = writing.code.insert_element(shaped(self.item, lanes)(None), self.ir, _LANE(0))
        return _shuffle(Value(first), Value(first), [0] * lanes)

    def convert(self, instruction: str, item: Any) -> "Value":
        return Value(getattr(writing.code, instruction)(self.ir, shaped(item, self.lanes)))

    def to_float(self) -> "Value":
        return where(self, 1.0, 0.0) if self.item is BOOL else self.convert("sitofp", FLOAT)

    def to_int(self) -> "Value":
        return self.convert("fptosi" if self.is_float else "zext", INT)

    def recast(self) -> "Value":
        """A float's bits as an integer, or the reverse."""
        return self.convert("bitcast", INT if self.is_float else FLOAT)

    def _intrinsic(self, name: str, *others: "Value") -> "Value":
        arguments = _alike(self, *others)
        kind, lanes = arguments[0].type, Value(arguments[0]).lanes
        item = "f64" if self.is_float else "i64"
        suffix = f"v{lanes}{item}" if lanes > 1 else item
        return Value(declared_call(f"llvm.{name}.{suffix}", kind, arguments))


def shaped(item: Any, lanes: int) -> Any:
    return ir.VectorType(item, lanes) if lanes > 1 else item


def declared_call(name: str, result: Any, arguments: Sequence[Any]) -> Any:
    module = writing.code.module
    if name not in module.globals:
        ir.Function(module, ir.FunctionType(result, [a.type for a in arguments]), name)
    return writing.code.call(module.globals[name], arguments)


def _alike(*values: Any, lanes: int = 1) -> list[Any]:
    """Python numbers take the others' type, and single numbers fill a vector."""
    staged = [value for value in values if isinstance(value, Value)] or [Value(values[0])]
    lanes, item = max(lanes, *(value.lanes for value in staged)), staged[0].item
    number = float if item is FLOAT else int
    return [
        value.spread(lanes).ir if isinstance(value, Value) else shaped(item, lanes)(number(value))
        for value in values
    ]


def _shuffle(a: Value, b: Value, lanes: list[int]) -> Value:
    return Value(writing.code.shuffle_vector(a.ir, b.ir, shaped(_LANE, len(lanes))(lanes)))


def where(condition: Any, a: Any, b: Any) -> Any:
    """As `np.where`, in a kernel or outside."""
    if not isinstance(condition, Value):
        return np.where(condition, a, b)
    return Value(writing.code.select(condition.ir, *_alike(a, b, lanes=condition.lanes)))


def vector(values: Sequence[Any]) -> Value:
    items = _alike(*values)
    if len(items) == 1:
        return Value(items[0])
    packed = shaped(items[0].type, len(items))(None)
    for lane, item in enumerate(items):
        packed = writing.code.insert_element(packed, item, _LANE(lane))
    return Value(packed)


def transpose(rows: Sequence[Any]) -> list[Value]:
    """The columns of four vectors."""
    a, b, c, d = (Value(row) for row in _alike(*rows, lanes=LANES))
    pairs = [(_shuffle(a, b, at), _shuffle(c, d, at)) for at in ([0, 4, 2, 6], [1, 5, 3, 7])]
    return [_shuffle(*pair, at) for at in ([0, 1, 4, 5], [2, 3, 6, 7]) for pair in pairs]


def padded(size: Any) -> Any:
    """Rounded up to whole vectors."""
    return (size + (LANES - 1)) & -LANES
