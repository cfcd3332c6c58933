"""Sums over independent units, rows or clusters, from which standard errors follow.

Each unit has a share T of its group's SStot, and an amount U of something else: its squared
error, or one model's gain over another. Standard errors need only ΣU², ΣUT and ΣT².
"""

from typing import NamedTuple

import numpy as np

from r2frame._engine import Array, Factor, Number, Sum, rounded, select, total
from r2frame._query.query import Query
from r2frame._query.state import State
from r2frame._statistics.scores import Scores, Y, squares


class Shares(NamedTuple):
    uu: Array
    ut: Array
    tt: Array


def by_row(a: Sum, b: Sum) -> Sum:
    """The sum of the products of what each row adds to two sums."""
    return total(*a.factors, *b.factors, weight_power=2)


def unit_sums(amount: Sum, deviation: Factor, clustered: bool) -> list[Sum]:
    """What a layout needs for `Units.shares` of an amount."""
    share = squares(deviation)
    pairs = [] if clustered else [(amount, amount), (amount, share), (share, share)]
    return [amount, *(by_row(*pair) for pair in pairs)]


class Units:
    """The groups of a state whose last key may be a cluster, and sums over their units."""

    def __init__(self, query: Query, state: State) -> None:
        self._cells = cells = state.sums if query.clustered else None
        if cells is not None:
            state, members = state.roll_up(range(len(state.keys) - 1))
            self._group = members.group_of_item()
        self.state, self.keys, self.scores = state, state.keys, Scores(query, state.sums)
        self._share, ss_tot = squares(self.scores.deviation), self.scores.ss_tot
        if cells is None:
            self.count = self.scores.n
            self._tt = rounded(state.sums[by_row(self._share, self._share)] / (ss_tot * ss_tot))
            return
        used, totals = cells.n > 0, cells[self._share]
        if not query.has_baseline:
            gap = cells.mean_less(Y, state.sums, self._group)
            totals = select(used, totals + cells.weight * gap * gap, 0.0)
        self._t = rounded(totals / ss_tot[self._group])
        self.count, self._tt = self._cell_sum(used), self._cell_sum(self._t**2)

    def of_cells(self, values: Array) -> Array:
        """Each group's value, for each row of the state that this was made from."""
        return values if self._cells is None else values[self._group]

    def _cell_sum(self, values: Array) -> Array:
        return np.bincount(self._group, values, len(self.state))

    def size(self, amount: Sum, bound: Number) -> Number:
        """A positive scale for the units' amounts, which may be far under the `bound` on them."""
        if self._cells is None:
            size = np.sqrt(self.state.sums[by_row(amount, amount)])
        else:
            size = bound * self._cell_sum(np.abs(rounded(self._cells[amount] / bound[self._group])))
        return select(size > 0, size, 1.0)

    def shares(self, amount: Sum, scale: Number) -> Shares:
        """ΣU², ΣUT and ΣT² in each group, with U in multiples of `scale`."""
        if self._cells is not None:
            u = rounded(self._cells[amount] / scale[self._group])
            return Shares(self._cell_sum(u**2), self._cell_sum(u * self._t), self._tt)
        sums = self.state.sums
        uu = sums[by_row(amount, amount)] / (scale * scale)
        ut = sums[by_row(amount, self._share)] / (scale * self.scores.ss_tot)
        return Shares(rounded(uu), rounded(ut), self._tt)

    def standard_error(self, shares: Shares, ratio: Array | float) -> Array:
        """The square root of G / (G - 1) · Σ(U - ratio · T)²."""
        spread = np.maximum(shares.uu - 2 * ratio * shares.ut + ratio**2 * shares.tt, 0)
        return np.where(self.count > 1, np.sqrt(self.count / (self.count - 1) * spread), np.nan)
