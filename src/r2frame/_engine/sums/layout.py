"""Declare which sums a verb needs. Kernels accumulate, shift and merge them from these tables.

A *factor* is a number per row: a column, arithmetic on factors, or a factor less its group's
*anchor*, a value near the group's mean. A group's *record* holds its anchors and weighted sums
of products of factors.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from r2frame._engine.machine.jit import BLOCK, Array

# Every record starts with the fields that a plain score needs, in one cache line.
DROPPED, LIMIT, ANCHOR, USED, WEIGHT, Y_SUM, Y_SQUARES, ERROR_SQUARES = range(8)
# With `count_causes`, the dropped rows that miss y, and the others that miss something.
NO_TARGET, LACKING = 8, 9

SUBTRACT, ADD, MULTIPLY = range(3)
# The columns of `Program.centred`.
TARGET, SOURCE, ANCHOR_FIELD, SUM_FIELD, SQUARES_FIELD = range(5)


class Program(NamedTuple):
    arithmetic: Array
    """(target, a, b, operation) on factors that need no anchor."""
    centred: Array
    """(TARGET, SOURCE, ANCHOR_FIELD, SUM_FIELD, SQUARES_FIELD) of each centred factor, y first."""
    products: Array
    """(target, a, b, MULTIPLY), after centring."""
    sums: Array
    """(field, a, b) for each sum of a * b beyond the fields that every record has."""
    shifts: Array
    """(field, source field, centred factor): steps of field += distance * source field."""


class Layout:
    """The sums to take of y (factor 0) and other columns (factors 1, 2...).

    The weights, if any, are the last column.
    """

    def __init__(self, n_values: int, weighted: bool, count_causes: bool = False) -> None:
        self.n_columns = n_values + weighted
        self.weighted, self.count_causes = weighted, count_causes
        self.one = self.n_columns
        self.n_factors = self.n_columns + 1
        self.width = ERROR_SQUARES + 1
        self._spare: dict[str, list[int]] = {"anchors": [], "sums": []}
        for _ in (NO_TARGET, LACKING) if count_causes else ():
            self._new_field("anchors")
        self.doubt: Callable[[Array], Array] | None = None
        """Given records in float64, marks those that a verb needs more digits of."""
        self.anchors: dict[int, int] = {}
        """The field of each centred factor's anchor."""
        self._weight = (n_values,) if weighted else ()
        self._arithmetic: dict[tuple[int, int, int], int] = {}
        self._products: dict[tuple[int, ...], int] = {}
        self._sums: list[tuple[int, int, int]] = []

        self.y = self._new_factor()
        """y less its anchor."""
        self._centred = {0: self.y}
        self.anchors[self.y] = ANCHOR
        self._fields = {
            self._monomial((), 1): WEIGHT,
            self._monomial((self.y,), 1): Y_SUM,
            self._monomial((self.y, self.y), 1): Y_SQUARES,
        }

    def _new_factor(self) -> int:
        self.n_factors += 1
        return self.n_factors - 1

    def _new_field(self, kind: str) -> int:
        """Fields come in fours of one kind, since four sums are added in one instruction."""
        if not self._spare[kind]:
            self._spare[kind] += range(self.width, self.width + 4)
            self.width += 4
        return self._spare[kind].pop(0)

    def _monomial(self, factors: tuple[int, ...], weight_power: int) -> tuple[int, ...]:
        return tuple(sorted(self._weight * weight_power + factors))

    def combine(self, a: int, operation: int, b: int) -> int:
        """Arithmetic on two factors that are not centred."""
        if (a, b, operation) not in self._arithmetic:
            factor = self._arithmetic[a, b, operation] = self._new_factor()
            if (a, b, operation) == (1, 0, SUBTRACT):
                self._fields[self._monomial((factor, factor), 1)] = ERROR_SQUARES
        return self._arithmetic[a, b, operation]

    def error(self, column: int) -> int:
        """A column less y."""
        return self.combine(column, SUBTRACT, 0)

    def centre(self, factor: int) -> int:
        if factor not in self._centred:
            centred = self._centred[factor] = self._new_factor()
            self.anchors[centred] = self._new_field("anchors")
            self.add(centred, centred)
        return self._centred[factor]

    def add(self, *factors: int, weight_power: int = 1) -> None:
        """Take the sum of weight ** weight_power times the product of some factors."""
        monomial = self._monomial(factors, weight_power)
        if monomial in self._fields:
            return
        field = self._fields[monomial] = self._new_field("sums")
        half = (len(monomial) + 1) // 2
        self._sums.append((field, self._product(monomial[:half]), self._product(monomial[half:])))
        for at, factor in enumerate(factors):
            if factor in self.anchors:  # moving an anchor takes the sums of lower degree
                self.add(*factors[:at], *factors[at + 1 :], weight_power=weight_power)

    def field(self, *factors: int, weight_power: int = 1) -> int:
        return self._fields[self._monomial(factors, weight_power)]

    def _product(self, factors: tuple[int, ...]) -> int:
        if len(factors) < 2:
            return factors[0] if factors else self.one
        pair = (self._product(factors[:-1]), factors[-1])
        if pair not in self._products:
            self._products[pair] = self._new_factor()
        return self._products[pair]

    @cached_property
    def program(self) -> Program:
        centred = [
            (c, raw, self.anchors[c], self.field(c), self.field(c, c))
            for raw, c in self._centred.items()
        ]
        return Program(
            _table([(target, *step) for step, target in self._arithmetic.items()], 4),
            _table(centred, 5),
            _table([(target, *pair, MULTIPLY) for pair, target in self._products.items()], 4),
            _table(self._sums, 3),
            _table(self._shifts(), 3),
        )

    @cached_property
    def centring(self) -> Array:
        """The rows of `program.centred` whose factors are read by further sums."""
        program = self.program
        read = np.concatenate([program.products[:, 1:3], program.sums[:, 1:]])
        return program.centred[np.isin(program.centred[:, TARGET], read)]

    @cached_property
    def error_fields(self) -> Array:
        """The fields of each column's squared errors, if a plain score needs nothing else."""
        errors = [self._arithmetic.get((column, 0, SUBTRACT)) for column in range(1, self.one)]
        fields = [self._fields.get((error, error)) for error in errors if error is not None]
        plain = not self.weighted and len(self._sums) + 1 == len(errors) == len(fields) < BLOCK
        return np.array(fields if plain and None not in fields else [], np.int64)

    def _shifts(self) -> list[tuple[int, int, int]]:
        """Horner's scheme for expanding (d + distance) ** k, one centred factor at a time."""
        places = {factor: place for place, factor in enumerate(self._centred.values())}
        steps = []
        for monomial, field in self._fields.items():
            for factor in places.keys() & set(monomial):
                at, power = monomial.index(factor), monomial.count(factor)
                lower = self._fields[monomial[:at] + monomial[at + 1 :]]
                steps += [(places[factor], turn, -power, field, lower) for turn in range(power)]
        return [(field, lower, place) for place, _, _, field, lower in sorted(steps)]


def _table(rows: Sequence[tuple[int, ...]], width: int) -> Array:
    return np.array(rows, np.int64).reshape(-1, width)
