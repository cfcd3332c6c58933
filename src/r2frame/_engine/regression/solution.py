"""Every group's fitted model, as plain arrays.

A group's terms are numbered from 0, the constant, which has a place even without an intercept.
A row's *coordinates* are 1, each numeric predictor less its centre and over its unit, and the
dummies. Its fitted value is y's centre plus y's unit times the sum of coordinates times slopes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from r2frame._engine.jit import Array
from r2frame._engine.keys.segments import offsets

OVERRUN = 16
"""Floats after the last matrix, so that kernels can read its rows as whole vectors."""


@dataclass
class Solution:
    sizes: Array
    """Each group's number of terms."""
    places: Array
    """[numeric predictor, group]: its term."""
    centres: Array
    """[y or a numeric predictor, group]"""
    units: Array
    """Likewise. They are 1, unless that would let a slope leave float64."""

    # By group. Norms are the roots of sums of squares, and cannot overflow.
    residual_norm: Array
    total_norm: Array
    unexplained: Array
    """SSres / SStot."""
    unexplained_uncentred: Array
    f_ratio: Array
    """The explained squares over SSres."""
    scale: Array
    """Turns a residual in y's unit into a multiple of the total norm or, if that is 0, another."""
    rounding: Array
    """How far float64 can put a row's leverage, or the norm of the scaled residuals, out: the
    second as a share of that norm, where it is over 1."""

    # By term, group after group.
    slopes: Array
    estimates: Array
    effects: Array
    """The slopes for whitened coordinates, times `scale`."""
    kept: Array
    """False for a term that is collinear with those before it."""

    whiteners: Array
    """A matrix per group, laid out as `blocks` has it. A row's coordinates times this are
    *whitened*: those of kept terms have squares that sum to its leverage per unit of weight, and
    the others have squares that sum to under 1 if the fit can estimate the row."""

    @classmethod
    def undefined(cls, sizes: Array, places: Array) -> "Solution":
        count, terms, columns = len(sizes), int(sizes.sum()), len(places) + 1
        arrays = [sizes, places, np.zeros((columns, count)), np.ones((columns, count))]
        arrays += [np.full(size, np.nan) for size in [count] * 7 + [terms] * 3]
        arrays += [np.zeros(terms, np.bool_), np.zeros(int((sizes**2).sum()) + OVERRUN)]
        return cls(*arrays)

    @cached_property
    def term_starts(self) -> Array:
        return offsets(self.sizes)

    @cached_property
    def matrix_starts(self) -> Array:
        order, starts = self.sizes.argsort(kind="stable"), np.empty_like(self.sizes)
        starts[order] = offsets(self.sizes[order] ** 2)[:-1]
        return starts

    @cached_property
    def rank(self) -> Array:
        return np.diff(offsets(self.kept)[self.term_starts])

    @cached_property
    def blocks(self) -> list[tuple[Array, Array]]:
        """The groups of each size, and their terms' numbers, indexed [group, term]."""
        found = []
        for size in np.flatnonzero(np.bincount(self.sizes)):
            groups = np.flatnonzero(self.sizes == size)
            terms = self.term_starts[groups] + np.arange(size)[:, None]
            found.append((groups, np.ascontiguousarray(terms.T)))
        return found

    def matrices(self, flat: Array, groups: Array) -> Array:
        """A view, indexed [group, row, column], of a block's part of an array like `whiteners`."""
        size, start = self.sizes[groups[0]], self.matrix_starts[groups[0]]
        return flat[start : start + len(groups) * size**2].reshape(-1, size, size)
