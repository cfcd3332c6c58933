"""Sums over independent units, rows or clusters, from which standard errors follow.

Each unit has a share T of its group's SStot, and an amount U of something else: its squared
error, or one model's gain over another. Standard errors need only ΣU², ΣUT and ΣT².
"""

from math import comb

import numpy as np

from r2frame._engine.machine.jit import Array
from r2frame._engine.sums import moments as engine
from r2frame._engine.sums.layout import USED, Layout
from r2frame._engine.sums.scaled import Scaled
from r2frame._verbs.query import Groups, Query
from r2frame._verbs.score import Scores, squared_errors

Amount = tuple[int, ...]
"""The factors whose product is a row's U before weighting."""


def _deviation(layout: Layout, baseline: bool) -> int:
    return layout.error(layout.n_columns - layout.weighted - 1) if baseline else layout.y


def add_unit_sums(layout: Layout, amount: Amount, baseline: bool, clustered: bool) -> None:
    layout.add(*amount)
    if not clustered:
        share = (_deviation(layout, baseline),) * 2
        for factors in (amount + amount, amount + share, share + share):
            layout.add(*factors, weight_power=2)


class Units:
    """The groups of a state whose last key may be a cluster, and sums over their units."""

    def __init__(self, query: Query, state: Groups) -> None:
        self._baseline, self._clustered = query.has_baseline, bool(query.names["cluster"])
        if not self._clustered:
            self.keys, self.scores = state.keys, Scores(query, state.moments)
            self.count, self._tt = self.scores.n, self._row_sum((), 2, self.scores.ss_tot)
            return
        self._cells = cells = state.moments
        segments = query.segments(state.keys[:-1], len(cells))
        self.keys = query.take(state.keys[:-1], segments.firsts()) if state.keys[:-1] else []
        self.scores = Scores(query, engine.merge([cells], segments))
        self._group, used, y = segments.group_of_item(), cells.plain[USED] > 0, cells.layout.y
        if self._baseline:
            totals = squared_errors(cells, query.n_models + 1)
        else:
            gap = cells.mean_less(y, self.scores.moments, self._group)
            totals = (cells.spread(y, y) + cells.sum() * gap * gap).where(used)
        self._shares = totals.over(self.scores.ss_tot[self._group])
        self.count, self._tt = self._cell_sum(used), self._cell_sum(self._shares**2)

    def _cell_sum(self, values: Array) -> Array:
        return np.bincount(self._group, values, len(self.scores.n))

    def _row_sum(self, factors: Amount, shares: int, scale: Scaled) -> Array:
        """Σ w² · factors · (a row's squared deviation) ** shares, over scale · SStot."""
        moments = self.scores.moments
        deviation, power = _deviation(moments.layout, self._baseline), 2 * shares

        def stored(degree: int) -> Scaled:
            return moments.sum(*factors, *[deviation] * degree, weight_power=2)

        total = stored(power)
        if not self._baseline:  # the binomial expansion, from the anchor to the mean
            offset = moments.offset(deviation)
            total = stored(0)
            for degree in range(1, power + 1):
                total = Scaled(np.full(1, comb(power, degree))) * stored(degree) - total * offset
        return total.over(scale * self.scores.ss_tot)

    def sums(self, amount: Amount, scale: Scaled) -> tuple[Array, Array, Array]:
        """ΣU², ΣUT and ΣT² in each group, with U in multiples of `scale`."""
        if self._clustered:
            amounts = self._cells.sum(*amount).over(scale[self._group])
            return self._cell_sum(amounts**2), self._cell_sum(amounts * self._shares), self._tt
        squares = self.scores.moments.sum(*amount, *amount, weight_power=2)
        return squares.over(scale * scale), self._row_sum(amount, 1, scale), self._tt

    def standard_error(self, sums: tuple[Array, Array, Array], ratio: Array | float) -> Array:
        """The square root of G / (G - 1) · Σ(U - ratio · T)²."""
        uu, ut, tt = sums
        squares = np.maximum(uu - 2 * ratio * ut + ratio**2 * tt, 0)
        return np.where(self.count > 1, np.sqrt(self.count / (self.count - 1) * squares), np.nan)
