"""Fitted models, and how rows of any frame find theirs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from r2frame._engine.data.columns import constant
from r2frame._engine.data.reading import to_floats
from r2frame._engine.keys.grouping import Grouping, only_code
from r2frame._engine.least_squares import RANK, RESIDUAL_NORM, TOTAL_NORM, Solution
from r2frame._engine.machine.jit import Array
from r2frame._engine.planes import cell_planes, evaluate
from r2frame._verbs.distributions import t_quantile
from r2frame._verbs.fit.matching import Keys, match
from r2frame._verbs.fit.terms import Terms, split_predictors
from r2frame._verbs.query import Query, count_bad_weights
from r2frame._verbs.source import Batch, Series, Source, Table
from r2frame._verbs.verdicts import causes


@dataclass(slots=True)
class Model:
    """Everything that a `Fit` knows. Its size follows the groups and terms, not the rows."""

    query: Query
    selectors: dict[str, list[Any]]
    """How to find the predictors, keys and weights in another frame."""
    intercept: bool
    _keys: list[Series]
    terms: Terms
    solution: Solution
    n: Array
    n_dropped: Array
    left_out: Array
    """PRESS / SStot."""

    @property
    def keys(self) -> list[Series]:
        """A copy, since the result that holds it is the user's to change."""
        return self.query.take(self._keys, np.arange(len(self.n)))

    def is_finite(self) -> Array:
        groups = self.solution.groups
        finite: Array = ~(np.isnan(groups[RESIDUAL_NORM]) | np.isnan(groups[TOTAL_NORM]))
        return finite

    def df_resid(self) -> Array:
        full = self.terms.sizes - (not self.intercept)
        rank = np.where(self.is_finite(), self.solution.groups[RANK], full)
        df: Array = np.maximum(self.n - rank, 0).astype(np.int64)
        return df

    def is_fitted(self) -> Array:
        fitted: Array = self.is_finite() & (self.df_resid() > 0)
        return fitted

    def cause(self) -> Array:
        return causes(self.df_resid() == 0, self.is_finite(), self.solution.groups[TOTAL_NORM] == 0)

    def sigma(self) -> Array:
        with np.errstate(all="ignore"):
            sigma = self.solution.groups[RESIDUAL_NORM] / np.sqrt(self.df_resid())
        return np.where(self.is_fitted(), sigma, np.nan)

    def planes(self, groups: Array, levels: Sequence[Array]) -> tuple[Array, Array]:
        """The planes of some cells, and their groups: -1 where there is no model."""
        groups = np.where(np.append(self.is_fitted(), False)[groups], groups, -1)
        groups, positions = self.terms.locate(groups, levels)
        return cell_planes(self.solution, groups, positions), groups

    def find_cells(
        self, query: Query, batch: Batch, rows: int
    ) -> tuple[Grouping[Any], Array, Array]:
        """Group a batch's rows into cells. Also returns each cell's plane and group."""
        keys, columns, _ = query.group_rows(batch)
        grouping = Grouping(columns, rows, only_code)
        keys, by = query.take(keys, grouping.first_rows()), self.query.names["by"]
        groups = np.zeros(len(grouping.segments), np.int64)
        host, names = self.query.host, self.terms.names
        if by:
            groups = match(Keys(host, self._keys), Keys(query.host, keys[: len(by)]), by)
        levels = [
            match(Keys(host, [coding.levels]), Keys(query.host, [cells]), [names[at]])
            for (at, coding), cells in zip(self.terms.codings.items(), keys[len(by) :], strict=True)
        ]
        return grouping, *self.planes(groups, levels)

    def predict(self, source: Source, kind: str | None = None, confidence: float = 0.95) -> Table:
        """The predictions for a frame and, with a `kind`, their intervals."""
        if not source.in_memory:
            raise TypeError("frame must be an eager frame. Collect it, or predict batch by batch.")
        weights = self.selectors["weights"] if kind == "prediction" else []
        selection = source.reselect(self.selectors | {"weights": weights})
        names = split_predictors(selection.names, self.terms.codings)
        batch = split_predictors(selection.sample, self.terms.codings)
        query = replace(self.query, host=source.host, names=names, missing="drop")
        rows, values = len(selection.sample["x"][0]), query.values(batch)
        grouping, planes, groups = self.find_cells(query, batch, rows)
        predicted, leverage = np.empty(rows), np.empty(rows) if kind else None
        columns = [constant(0.0, rows), *values[: len(names["x"])]]
        evaluate(columns, False, grouping, planes, predicted, leverage)
        if leverage is None:
            return [("predicted", predicted)]

        with np.errstate(all="ignore"):
            if weights:
                weight = to_floats(values[-1])
                query.refuse_faults(np.array([count_bad_weights(weight)]))
                leverage += np.where(weight > 0, 1 / weight, np.nan)
            elif kind == "prediction":
                leverage += 1
            width = np.append(t_quantile(confidence, self.df_resid()) * self.sigma(), np.nan)
            reach = grouping.spread(width[groups]) * np.sqrt(leverage)
        return [("predicted", predicted), ("low", predicted - reach), ("high", predicted + reach)]
