"""The first pass: the cross-products of each group's terms and y.

Dummies are never written out. Their products come from a state by group and level for each text
predictor, with the means of the numeric columns, and from one by two levels for each pair.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np

from r2frame._engine import (
    Array,
    Column,
    Entries,
    Grouping,
    Layout,
    Precision,
    centred,
    column,
    missing_in_any,
    scan,
    total,
    without_rows,
)
from r2frame._verbs.binding import Query
from r2frame._verbs.fit.coding import Coding, Terms
from r2frame._verbs.keys import Keys
from r2frame._verbs.source import Batch
from r2frame._verbs.state import Margins, State

_GLANCE = 1 << 15
"""Rows in which to look for too many levels before reading a large batch."""


@lru_cache(16)
def _layout(n_values: int, weighted: bool, cross_products: bool) -> Layout:
    means = [total(centred(column(at))) for at in range(n_values)]
    return Layout(n_values, weighted, means, cross_products=cross_products)


@dataclass(slots=True)
class Design:
    query: Query
    """With the numeric predictors as `x` and the text ones as `levels`."""
    predictors: Sequence[Hashable]
    text: Sequence[int]
    intercept: bool

    def _keys(self, batch: Batch, *text: int) -> Keys:
        by = len(self.query.names["by"])
        return self.query.keys(batch, ("by", "levels")).pick(
            [*range(by), *(by + at for at in text)]
        )

    def scan(
        self, batch: Batch, precision: Precision, glance: bool = False
    ) -> tuple[Margins, Grouping]:
        """A batch's margins (by group, each text predictor and each pair), and its groups."""
        query, rows, text = self.query, len(batch["y"][0]), range(len(self.text))
        if text and rows > 4 * _GLANCE:
            head = np.arange(_GLANCE)
            some = {role: [query.host.take(s, head) for s in own] for role, own in batch.items()}
            self.scan(some, Precision.FLOAT, glance=True)
        values = given = query.values(batch)
        size = len(values) - query.weighted
        if text:  # so that every margin drops the same rows
            missing = query.keys(batch, ["levels"]).is_missing() | missing_in_any(values[:size])
            values = [without_rows(values[0], missing), *values[1:]]
        faults = query.faults(given)

        def state(grouping: Grouping, layout: Layout) -> State:
            own: list[Column] = [*values[: layout.n_values], *values[size:]]
            sums = scan(layout, own, grouping, precision)
            return State(grouping.keys, sums, faults)

        grouping = Grouping(self._keys(batch), rows)
        means = _layout(1 if glance else size, query.weighted, False)
        states = [state(Grouping(self._keys(batch, at), rows), means) for at in text]
        if glance or len(text) > 1:
            self.terms(states, len(states[0].arrange(range(len(query.names["by"])))[1]))
        if not glance:
            states.insert(0, state(grouping, _layout(size, query.weighted, True)))
            weights = Layout(1, query.weighted)
            states += [
                state(Grouping(self._keys(batch, *two), rows), weights)
                for two in combinations(text, 2)
            ]
        return Margins(states), grouping

    def terms(self, cells: Sequence[State], count: int) -> Terms:
        """From the state by group and level of each text predictor. It refuses too many."""
        codings: dict[int, Coding] = {}
        for at, state in zip(self.text, cells, strict=False):
            skipped = int(self.intercept or bool(codings))  # as in R, one predictor stands for it
            used, last = np.flatnonzero(state.sums.n), len(state.keys) - 1
            groups = state.arrange(range(last))[1].group_of_item()[used]
            codings[at] = Coding.of_cells(
                state.keys.pick([last]).take(used), groups, count, skipped
            )
        return Terms(self.predictors, codings, count)

    def dummies(self, margins: Margins, terms: Terms) -> list[Entries]:
        (whole, *states), by = margins.states, len(self.query.names["by"])
        places, found, term_of_cell = [terms.sizes, *terms.numeric_places], [], []
        for at, state in zip(self.text, states, strict=False):
            term_of_cell.append(np.zeros(len(state), np.int64))
            used, (groups, own) = np.flatnonzero(state.sums.n), terms.of_cells(at)
            term_of_cell[-1][used] = own
            sums, groups, own = state.sums.take(used[own > 0]), groups[own > 0], own[own > 0]
            found += [Entries(groups, own, other, sums.weight) for other in (own, 0 * own)]
            for value, place in enumerate(places):
                gap = sums.mean_less(column(value), whole.sums, groups)
                found.append(Entries(groups, own, place[groups], sums.weight * gap))

        def coarser(state: State, *keys: int) -> Array:
            return state.arrange([*range(by), *keys])[1].group_of_item()

        pairs = combinations(term_of_cell, 2)
        for (first, second), state in zip(pairs, states[len(self.text) :], strict=True):
            rows, columns = first[coarser(state, by)], second[coarser(state, by + 1)]
            own = np.flatnonzero((rows > 0) & (columns > 0))
            found.append(
                Entries(coarser(state)[own], rows[own], columns[own], state.sums.weight[own])
            )
        return found
