"""`drift`: whether the errors grew from one period to another, or the target only varied less."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from r2frame._engine import Array, Layout, rounded
from r2frame._query.arguments import confidence_level, one_of
from r2frame._query.binding import bind
from r2frame._query.keys import Keys
from r2frame._query.periods import require_time_order
from r2frame._query.query import Query
from r2frame._query.source import Labels, Selection, Source, Table
from r2frame._query.state import State
from r2frame._query.tables import long_table
from r2frame._query.text import as_text
from r2frame._statistics.distributions import ADJUSTMENTS, adjusted
from r2frame._statistics.ratios import ERROR, Ratio, ratio_layout
from r2frame._statistics.units import Units
from r2frame._statistics.verdicts import (
    COMPARISONS,
    DEFINED,
    NO_REFERENCE,
    REFERENCE,
    UNTESTED,
    causes,
    judged,
)


def _is_reference(periods: Keys, reference: Any) -> Array:
    """Which rows hold a period, given as a value or as its text."""
    distinct, segments = periods.distinct()
    (texts,), (values,) = distinct.texts(), distinct.to_lists()
    found = [value is not None and bool(value == reference) for value in values]
    if not any(found):
        found = [text == as_text(reference) for text in texts]
    if not any(found):
        raise ValueError(
            f"reference must be a value of {periods.names[0]!r}, which runs from {texts[0]} to "
            f"{texts[-1]}, not {reference!r}."
        )
    return np.array(found)[segments.group_of_item()]


@dataclass(slots=True)
class Drift:
    query: Query
    reference: Any
    confidence: float
    adjust: str | None

    @property
    def layout(self) -> Layout:
        return ratio_layout(self.query)

    def _earlier(self, state: State, usable: Array) -> Array:
        """The row that each is set against, or -1. A reference is set against itself."""
        by, rows = len(self.query.names["by"]), np.arange(len(state))
        periods, groups = state.keys.pick([by]), state.parents(range(by))
        if self.reference is None or not len(state):
            require_time_order(periods)
            last_usable = np.maximum.accumulate(np.where(usable, rows, -1))
            earlier = np.append(-1, last_usable)[:-1]
            earlier = np.where((earlier >= 0) & (groups[earlier] == groups), earlier, rows)
        else:
            chosen, is_reference = np.full(len(state), -1), _is_reference(periods, self.reference)
            chosen[groups[is_reference]] = rows[is_reference]
            earlier = chosen[groups]
        return np.where(periods.is_missing(), -1, earlier)

    def _test(self, ratio: Ratio, tested: Array) -> dict[str, Array]:
        """The interval, the p-values and the verdict."""
        p_value = np.where(tested, ratio.p_value(), np.nan)
        p_adjusted = adjusted(p_value, self.adjust)
        verdict = judged(p_adjusted < 1 - self.confidence, ratio.value > 1, ratio.has_t_test)
        low, high = ratio.interval(self.confidence)
        figures = {"ci_low": low, "ci_high": high, "p_value": p_value, "p_adjusted": p_adjusted}
        shown = tested & (verdict != UNTESTED)
        return {name: np.where(shown, values, np.nan) for name, values in figures.items()} | {
            "verdict": verdict
        }

    def columns(self, units: Units) -> dict[str, Any]:
        """The result's columns, for the units of each group and period."""
        state, scores = units.state, units.scores
        # Errors can be compared under a constant target too.
        cause = causes(scores.too_few, scores.finite(1), np.zeros(len(state), np.bool_))
        earlier = self._earlier(state, cause == DEFINED)
        cause = np.select([cause != DEFINED, earlier < 0], [cause, NO_REFERENCE], cause[earlier])
        compared, is_reference = cause == DEFINED, earlier == np.arange(len(state))
        columns, now = scores.columns(1), units.sample(ERROR)
        before = now.take(earlier)
        scored = compared & ~np.isnan(columns["r2"]) & ~np.isnan(columns["r2"][earlier])

        variance, ratio = scores.ss_tot / state.sums.weight, Ratio(now, before)
        from_error = (before.mse - now.mse) / variance[earlier]
        from_spread = now.mse / variance[earlier] - now.mse / variance
        delta = before.mse / variance[earlier] - now.mse / variance
        changes = {"delta": delta, "from_error": from_error, "from_spread": from_spread}
        columns["rmse"] = scores.rmse(1)
        columns |= {
            name: np.where(scored, rounded(change), np.nan) for name, change in changes.items()
        }
        columns["error_ratio"] = np.where(compared, ratio.value, np.nan)
        columns |= self._test(ratio, compared & ~is_reference)
        verdict = np.select([~compared, is_reference], [cause, REFERENCE], columns["verdict"])
        return columns | {"verdict": Labels(COMPARISONS, verdict)}


def bind_drift(
    source: Source, y: Any, *, reference: Any, confidence: Any, adjust: Any, **arguments: Any
) -> tuple[Drift, Selection]:
    one_of("adjust", adjust, ADJUSTMENTS)
    if isinstance(reference, list | np.ndarray):
        raise TypeError(
            "reference takes one period. To pool several, give them one value of period."
        )
    level = confidence_level(confidence)
    query, selection = bind(source, y, **arguments)
    if not query.names["period"]:
        raise TypeError("drift needs period: the key, such as a month, whose values to compare.")
    if query.n_models > 1:
        raise ValueError("pred must be one column in drift. Call it once for each prediction.")
    return Drift(query, reference, level, adjust), selection


def drift(source: Source, y: Any, **arguments: Any) -> Any:
    call, selection = bind_drift(source, y, **arguments)

    def finish(cells: State) -> Table:
        units = Units(call.query, cells)
        return long_table(call.query, units.keys, [call.columns(units)])

    return call.query.frame(selection, call.layout, finish)
