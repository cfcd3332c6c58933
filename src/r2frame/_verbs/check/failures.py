"""Which groups fail a check, and why."""

from typing import Any, NamedTuple

import numpy as np

from r2frame._engine import Array, Count, Sums
from r2frame._query.query import Query
from r2frame._query.source import Labels, Table
from r2frame._query.state import State
from r2frame._query.tables import keyed
from r2frame._statistics.scores import Scores
from r2frame._statistics.units import Units
from r2frame._statistics.verdicts import CAUSES, DEFINED
from r2frame._verbs.check.shortfall import shortfall

_MISSING, _LOW, _WORSE, _UNTESTED = 1, 2, 4, 8
_FAULTS = {
    _LOW: "low score",
    _WORSE: "worse than reference",
    _UNTESTED: "cannot be tested",
    _MISSING: "too many missing",
}
REASONS = (
    *CAUSES,
    *(" and ".join(text for bit, text in _FAULTS.items() if bit & bits) for bits in range(16)),
)


class Limits(NamedTuple):
    at_least: float | None
    max_missing: float
    skip_below: int
    margin: float
    confidence: float


def _with_target(sums: Sums) -> Array:
    rows: Array = sums.n + sums.count() - sums.count(Count.NO_TARGET)
    return rows


class Failures:
    """At most one per group and model, in the order of a result's rows.

    A test against a reference can add one more group, of all judged rows, which only that fails.
    """

    @np.errstate(all="ignore")
    def __init__(self, query: Query, state: State, limits: Limits) -> None:
        self.query, self.limits = query, limits
        units = Units(query, state) if "not_worse_than" in query.names else None
        groups = units.state if units else state
        self.keys, self.n_groups, sums = groups.keys, len(groups), groups.sums
        judged = _with_target(sums) >= limits.skip_below
        self.n_judged = int(judged.sum())
        if units:
            sums, delta, p = shortfall(query, state, units, judged, limits.margin)
        each, together = slice(self.n_groups), slice(self.n_groups, None)

        # By group.
        self.scores = scores = Scores(query, sums)
        self.with_target, self.lacking = _with_target(sums), sums.count(Count.LACKING)
        self.lacks_too_many = self.lacking / self.with_target > limits.max_missing
        self.lacks_too_many[together] = False

        # By group and model.
        models = scores.models[: len(query.names["pred"])]
        r2 = np.column_stack([scores.r2(model) for model in models])
        cause = np.column_stack([scores.cause(model) for model in models])
        low = r2 < (-np.inf if limits.at_least is None else limits.at_least)
        faults: Array = np.where(low, _LOW, 0) | np.where(self.lacks_too_many[:, None], _MISSING, 0)
        if units:
            faults |= np.where(p < 1 - limits.confidence, _WORSE, 0)
            faults |= np.where(np.isnan(p), _UNTESTED, 0)
        faults[together] &= _WORSE
        failed = faults > 0
        failed[each] = (failed | (cause != DEFINED))[each] & judged[:, None]

        # By failure.
        self.groups, self.models = failed.nonzero()
        if (places := query.places(self.keys)) is not None:
            order = np.append(places, np.inf)[self.groups].argsort(kind="stable")
            self.groups, self.models = self.groups[order], self.models[order]
        failures = self.groups, self.models
        self.is_group, self.r2 = self.groups < self.n_groups, r2[failures]
        self.reasons = np.where(cause == DEFINED, DEFINED + faults, cause)[failures]
        self.test = {"delta": delta[failures], "p_adjusted": p[failures]} if units else {}

    def table(self) -> Table:
        columns: dict[str, Any] = {
            "r2": self.r2,
            "n": self.scores.n[self.groups],
            "n_dropped": self.scores.n_dropped[self.groups],
            "reason": Labels(REASONS, self.reasons),
            **self.test,
        }
        if self.query.several:
            columns = {"prediction": Labels(self.query.names["pred"], self.models), **columns}
        if not (self.test and self.keys):
            return keyed(self.keys.take(self.groups), columns)
        levels = np.where(self.is_group, len(self.keys), 0)
        return keyed(self.keys.leading(self.groups, levels), {"level": levels, **columns})
