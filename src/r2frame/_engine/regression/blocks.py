"""The normal equations of some groups that have equally many terms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from r2frame._engine.jit import Array
from r2frame._engine.keys.segments import offsets
from r2frame._engine.machine.extremes import is_extreme
from r2frame._engine.machine.precision import (
    Extended,
    Number,
    Precision,
    apply,
    compose,
    promote,
    rounded,
)
from r2frame._engine.regression.solution import Solution
from r2frame._engine.sums.layout import column
from r2frame._engine.sums.sums import Sums


class Entries(NamedTuple):
    """Cross-products of dummies with other terms, or with y, which comes after the last term."""

    groups: Array
    """In order."""
    rows: Array
    columns: Array
    values: Number


def _narrowed(number: Number, precision: Precision) -> Number:
    """A number that has been brought within range, in exactly some precision."""
    if precision == Precision.FLOAT:
        return rounded(number)
    return number.in_units(0.0) if isinstance(number, Extended) else promote(number, precision)


def _zeros(precision: int, *shape: int) -> Number:
    return compose(np.zeros((precision, *shape)))


class Block:
    """Arrays have the group as their last index. y comes after the last term."""

    def __init__(self, solution: Solution, sums: Sums, groups: Array, precision: Precision) -> None:
        self.groups, self.precision, self._each = groups, precision, np.arange(len(groups))
        self.y = int(solution.sizes[groups[0]])
        self._sums = sums = sums.take(groups)
        self._products, self._count = sums.cross_products(), len(solution.centres)
        self.places = np.vstack([np.full(len(groups), self.y), solution.places[:, groups]])
        parts = [sums.mean_parts(column(at)) for at in range(self._count)]
        high, low = (
            apply(lambda *rows: np.stack(rows), *part) for part in zip(*parts, strict=True)
        )
        self.centres = rounded(high)
        diagonal = np.arange(self._count)
        spread = rounded(np.sqrt(self._products[diagonal, diagonal] / sums.weight))
        size = np.where(spread > 0, spread, np.abs(self.centres))
        self.units = np.where(is_extreme(size), np.ldexp(0.5, np.frexp(size)[1]), 1.0)
        self.term_units = np.ones((self.y + 1, len(groups)))
        self.term_units[self.places, self._each] = self.units
        self.offsets = _narrowed(((high - self.centres) + low) / self.units, precision)
        """From each centre to its mean."""
        self.means = self.offsets + self.centres / self.units

    def _among(self, entries: Entries) -> tuple[Array, Array]:
        """The entries of these groups, and the place of each one's group."""
        first, stop = (entries.groups.searchsorted(self.groups, side) for side in ("left", "right"))
        groups = self._each.repeat(stop - first)
        return np.arange(len(groups)) + (first - offsets(stop - first)[:-1])[groups], groups

    def move_offset(self, residual: Number, levels: Entries) -> None:
        """Where every row has one of some levels, move what their slopes share to the constant."""
        picked, groups = self._among(levels)
        terms = levels.rows[picked]
        shared = residual[terms[groups.searchsorted(self._each)], self._each]
        residual[terms, groups] = residual[terms, groups] - shared[groups]
        residual[0] = residual[0] + shared

    def covariances(self, dummies: Sequence[Entries]) -> Number:
        """The mean products of the terms and y, with numeric ones about their means."""
        matrix = _zeros(self._sums.precision, self.y + 1, self.y + 1, len(self.groups))
        matrix[self.places[:, None], self.places, self._each] = self._products
        matrix[0, 0] = self._sums.weight
        for entries in dummies:
            picked, groups = self._among(entries)
            i, j = entries.rows[picked], entries.columns[picked]
            matrix[i, j, groups] = matrix[j, i, groups] = entries.values[picked]
        if (self.units != 1).any():
            matrix = matrix / self.term_units / self.term_units[:, None]
        if self._sums.precision == Precision.FLOAT:
            return _narrowed(matrix / self._sums.weight, self.precision)
        return _narrowed(matrix * (1 / self._sums.weight), self.precision)

    def by_term(self, values: Number) -> Number:
        """Values for y and the numeric predictors, with zeros for the other terms."""
        out = _zeros(self.precision, self.y + 1, len(self.groups))
        out[self.places, self._each] = values
        return out

    def combined(self, rows: Number, values: Number) -> Number:
        """Each row of a matrix times `by_term(values)`."""
        return (rows[:, self.places, self._each] * values).sum(axis=1)

    @property
    def root_weight(self) -> Array:
        root: Array = rounded(np.sqrt(self._sums.weight))
        return root
