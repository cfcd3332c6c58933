"""Declare the sums that a verb needs. The kernels that take and merge them are written from this.

A `Factor` is a number per row, such as `column(1) - column(0)`. A `Sum` adds up a product of
factors and weights. A `Layout` is a frozen list of sums.
"""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from r2frame._engine.jit import Array

MOST_WRITTEN_OUT = 7
"""The cross-products of more columns than this are taken by a loop, not one by one."""


class Operation(IntEnum):
    COLUMN, ADD, SUBTRACT, MULTIPLY, ABSOLUTE, CENTRE = range(6)


class Factor(NamedTuple):
    operation: Operation
    operands: tuple[Any, ...]

    def __add__(self, other: "Factor") -> "Factor":  # type: ignore[override]
        return Factor(Operation.ADD, (self, other))

    def __sub__(self, other: "Factor") -> "Factor":
        return Factor(Operation.SUBTRACT, (self, other))

    def __mul__(self, other: "Factor") -> "Factor":  # type: ignore[override]
        return Factor(Operation.MULTIPLY, (self, other))

    def __abs__(self) -> "Factor":
        return Factor(Operation.ABSOLUTE, (self,))

    @property
    def degree(self) -> int:
        """The power of the data's unit that it is in."""
        if self.operation == Operation.COLUMN:
            return 1
        degrees: list[int] = [operand.degree for operand in self.operands]
        return sum(degrees) if self.operation == Operation.MULTIPLY else max(degrees)

    @property
    def columns(self) -> set[int]:
        if self.operation == Operation.COLUMN:
            return set(self.operands)
        return set().union(*(operand.columns for operand in self.operands))

    def renumbered(self, places: dict[int, int]) -> "Factor":
        if self.operation == Operation.COLUMN:
            return column(places[self.operands[0]])
        return Factor(self.operation, tuple(part.renumbered(places) for part in self.operands))


def column(place: int) -> Factor:
    """One of the columns of values. The first is y."""
    return Factor(Operation.COLUMN, (place,))


def centred(factor: Factor) -> Factor:
    """A factor less its group's weighted mean. No further arithmetic may be done on it."""
    return Factor(Operation.CENTRE, (factor,))


class Sum(NamedTuple):
    factors: tuple[Factor, ...]
    weight_power: int

    def renumbered(self, places: dict[int, int]) -> "Sum":
        factors = (factor.renumbered(places) for factor in self.factors)
        return total(*factors, weight_power=self.weight_power)


def total(*factors: Factor, weight_power: int = 1) -> Sum:
    """Σ w ** weight_power times the product of some factors, over a group's used rows."""
    return Sum(tuple(sorted(factors)), weight_power)


ROWS, WEIGHT = total(weight_power=0), total()


class Count(IntEnum):
    """The rows that are not used: all, those that miss y, and the others that miss something."""

    DROPPED, NO_TARGET, LACKING = range(3)


class Layout:
    """Some sums of `n_values` columns and, after them, any weights.

    A row is used if no column is missing and its weight is above zero. With `cross_products`, the
    co-moments of all those columns are taken too.

    A group's *fields* are these sums and the ones of lower degree that they need; the `Count`s;
    the mean of each centred factor; and the co-moments, if they are too many to list.
    """

    def __init__(
        self,
        n_values: int,
        weighted: bool,
        sums: Iterable[Sum] = (),
        count_causes: bool = False,
        cross_products: bool = False,
    ) -> None:
        self.n_values, self.weighted = n_values, weighted
        self.looped = cross_products and n_values > MOST_WRITTEN_OUT
        self.counts = list(Count)[: len(Count) if count_causes else 1]
        self.sums: dict[Sum, int] = {}
        """The field of each."""
        deviations = [centred(column(at)) for at in range(n_values if cross_products else 0)]
        pairs = [
            (a, b)
            for at, a in enumerate(deviations * (not self.looped))
            for b in deviations[: at + 1]
        ]
        for each in [ROWS, WEIGHT, *map(total, deviations), *(total(*p) for p in pairs), *sums]:
            self._add(each)
        found = [f for each in self.sums for f in each.factors if f.operation == Operation.CENTRE]
        self.centred = list(dict.fromkeys(found))
        for factor in self.centred:
            self._add(total(factor))
        self.first_count = len(self.sums)
        self.first_mean = self.first_count + len(self.counts)
        self.first_product = self.first_mean + len(self.centred)
        self.width = self.first_product + self.looped * n_values * (n_values + 1) // 2
        self._identity = (n_values, weighted, tuple(self.sums), count_causes, self.looped)
        self._hash = hash(self._identity)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self._identity == other._identity

    def __contains__(self, each: Sum) -> bool:
        return self.stored(each) in self.sums

    def stored(self, each: Sum) -> Sum:
        """Without weights, sums that differ only in their power are one."""
        return each if self.weighted else Sum(each.factors, 0)

    def _add(self, each: Sum) -> None:
        if self.stored(each) not in self.sums:
            for lower in _lowered(each).values():  # moving a mean takes the sums of lower degree
                self._add(lower)
            self.sums[self.stored(each)] = len(self.sums)

    def field(self, each: Sum) -> int:
        return self.sums[self.stored(each)]

    @cached_property
    def squares_weights(self) -> bool:
        return any(each.weight_power > 1 for each in self.sums)

    @cached_property
    def first_moments(self) -> list[int]:
        """The field of each centred factor's own sum."""
        return [self.field(total(factor)) for factor in self.centred]

    @cached_property
    def product_fields(self) -> Array:
        """With `cross_products`, the field of the co-moment of each two columns."""
        if not self.looped:
            own: Sequence[Factor] = self.centred[: self.n_values]
            return np.array([[self.field(total(a, b)) for b in own] for a in own])
        rows, columns = np.indices((self.n_values,) * 2)
        high, low = np.maximum(rows, columns), np.minimum(rows, columns)
        fields: Array = self.first_product + high * (high + 1) // 2 + low
        return fields

    @cached_property
    def shifting_steps(self) -> Array:
        """Rows of (field, source, factor), for field += source * what is added to that factor.

        This is Horner's scheme for (deviation + distance) ** k, one centred factor at a time.
        """
        places, steps = {factor: at for at, factor in enumerate(self.centred)}, []
        for each, field in self.sums.items():
            for factor, lower in _lowered(each).items():
                power, source = each.factors.count(factor), self.field(lower)
                steps += [(places[factor], turn, -power, field, source) for turn in range(power)]
        table = np.array(steps, np.int64).reshape(-1, 5)
        if self.looped:
            own, other = np.indices((self.n_values,) * 2).reshape(2, -1)
            fields, sources = self.product_fields.ravel(), np.array(self.first_moments)[other]
            pairs = np.column_stack([own, 0 * own, 0 * own - 2, fields, sources])
            table = np.concatenate([table, pairs, pairs[own == other] + [0, 1, 0, 0, 0]])
        return np.ascontiguousarray(table[np.lexsort(table.T[::-1])][:, [3, 4, 0]])


def _lowered(each: Sum) -> dict[Factor, Sum]:
    """A sum without one of its centred factors, for each of them."""
    return {
        factor: Sum(each.factors[:at] + each.factors[at + 1 :], each.weight_power)
        for at, factor in enumerate(each.factors)
        if factor.operation == Operation.CENTRE
    }
