"""What one row, or a vector of rows, adds to each of a layout's sums."""

import operator
from collections.abc import Callable, Sequence

from r2frame._engine.data.reading import difference, is_used, leading, settled
from r2frame._engine.jit import Value
from r2frame._engine.machine.precision import Number, select
from r2frame._engine.sums.layout import Factor, Operation
from r2frame._engine.sums.records import Shape

_ARITHMETIC: dict[Operation, Callable[..., Number]] = {
    Operation.ADD: operator.add,
    Operation.MULTIPLY: operator.mul,
    Operation.DIVIDE: operator.truediv,
    Operation.ABSOLUTE: abs,
}


class Rows:
    def __init__(self, shape: Shape, values: Sequence[Number], used: Value) -> None:
        self._layout, self._precision = shape.layout, shape.precision
        self._values, self.used = values, used
        self.weight = leading(self._values[-1]) if self._layout.weighted else Value(1.0)

    def counts(self) -> list[Value]:
        """What they add to each of the layout's counts."""
        has_target = is_used(self._values[:1], weighted=False)
        is_complete = is_used(self._values, weighted=False)
        found = [~self.used, ~has_target, has_target & ~is_complete]
        return [found[count].to_float() for count in self._layout.counts]

    def exact(self, factor: Factor) -> Number:
        """A factor that is not centred. A bare column of 64-bit integers is not yet rounded."""
        operation, operands = factor
        if operation == Operation.COLUMN:
            return self._values[operands[0]]
        if operation == Operation.SUBTRACT:
            return difference(self.exact(operands[0]), self.exact(operands[1]), self._precision)
        if operation not in _ARITHMETIC:
            raise ValueError(f"No arithmetic can be done on a factor made by {operation!r}.")
        numbers = (settled(self.exact(operand), self._precision) for operand in operands)
        return _ARITHMETIC[operation](*numbers)

    def _value(self, factor: Factor, shifts: Sequence[Number]) -> Number:
        if factor.operation != Operation.CENTRE:
            return settled(self.exact(factor), self._precision)
        shift = shifts[self._layout.centred.index(factor)]
        return difference(self.exact(factor.operands[0]), shift, self._precision)

    def terms(self, shifts: Sequence[Number], masked: bool) -> list[Number]:
        """What they add to each sum. If `masked`, rows that are not used add zero."""
        known: dict[tuple[tuple[Factor, ...], int], Number] = {}

        def product(factors: tuple[Factor, ...], weight_power: int) -> Number:
            if (factors, weight_power) in known:
                return known[factors, weight_power]
            if len(factors) + weight_power <= 1:
                weight = settled(self._values[-1] if weight_power else Value(1.0), self._precision)
                found = self._value(factors[0], shifts) if factors else weight
                found = select(self.used, found, 0.0) if masked else found
            elif weight_power == 2 or len(factors) > 2:  # a weight in each half keeps both in range
                half, half_power = len(factors) // 2, weight_power // 2
                found = product(factors[:half], half_power)
                found = found * product(factors[half:], weight_power - half_power)
            else:
                found = product(factors[:-1], weight_power) * product(factors[-1:], 0)
            known[factors, weight_power] = found
            return found

        return [product(each.factors, each.weight_power) for each in self._layout.sums]
