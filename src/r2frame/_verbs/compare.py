"""`compare`: which model is better, and whether the difference is real."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from r2frame._engine.machine.jit import Array
from r2frame._engine.sums.layout import ADD, MULTIPLY, SUBTRACT, Layout
from r2frame._engine.sums.scaled import Scaled
from r2frame._verbs.arguments import confidence_level, one_of
from r2frame._verbs.distributions import t_p_value, t_quantile
from r2frame._verbs.query import Groups, Query, bind
from r2frame._verbs.score import Scores, new_layout
from r2frame._verbs.source import Labels, Selection, Source, Table
from r2frame._verbs.tables import long_table
from r2frame._verbs.units import Units, add_unit_sums
from r2frame._verbs.verdicts import CAUSES, DEFINED, ROUNDING

_VERDICTS = (*CAUSES, "no clear difference", "better", "worse", "reference")
_UNCLEAR, _BETTER, _WORSE, _REFERENCE = range(DEFINED, DEFINED + 4)
_UNDERFLOW = 1e-200
"""Gains whose squares add up to less than this need a smaller unit than SSres."""


def _gain(layout: Layout, reference: int, model: int) -> int:
    """The fall in squared error, as (a - b)(a + b), which is exact for near-equal models."""
    both = layout.combine(layout.error(reference), ADD, layout.error(model))
    return layout.combine(layout.combine(reference, SUBTRACT, model), MULTIPLY, both)


@lru_cache
def _layout(
    n_models: int, weighted: bool, baseline: bool, clustered: bool, reference: int
) -> Layout:
    layout = new_layout(n_models, weighted, baseline)
    for model in range(1, n_models + 1):
        if model != reference:
            add_unit_sums(layout, (_gain(layout, reference, model),), baseline, clustered)
    return layout


def _rank(scores: Scores, model: int) -> Array:
    """By SSres, which keeps the digits that R² loses near 1. Sums equal but for rounding tie."""
    own, rank = scores.ss_res(model), np.ones(len(scores.n), np.int64)
    for other in scores.models:
        if other != model:
            rank += scores.ss_res(other).over(own) < 1 - ROUNDING
    return rank


def _adjusted(p_values: Array, method: str | None) -> Array:
    if method is None:
        return p_values
    tested = np.flatnonzero(~np.isnan(p_values))
    order = tested[np.argsort(p_values.ravel()[tested])]
    ranked, places, count = p_values.ravel()[order], np.arange(len(order)), len(order)
    if method == "holm":
        ranked = np.maximum.accumulate(ranked * (count - places))
    else:
        ranked = np.minimum.accumulate((ranked * count / (places + 1))[::-1])[::-1]
    adjusted = np.full(p_values.size, np.nan)
    adjusted[order] = np.minimum(ranked, 1)
    return adjusted.reshape(p_values.shape)


@dataclass(slots=True)
class Comparison:
    query: Query
    reference: int
    confidence: float
    adjust: str | None

    @property
    def layout(self) -> Layout:
        query, clustered = self.query, bool(self.query.names["cluster"])
        return _layout(
            query.n_models, query.weighted, query.has_baseline, clustered, self.reference
        )

    def _difference(self, units: Units, model: int) -> tuple[Array, Array, Array]:
        """A model's R² less the reference's, its standard error, and their ratio."""
        scores = units.scores
        if model == self.reference:
            untested = np.full(len(scores.n), np.nan)
            return np.zeros(len(scores.n)), untested, untested
        factor = _gain(scores.moments.layout, self.reference, model)
        gain = scores.moments.sum(factor)
        scale = scores.ss_res(model) + scores.ss_res(self.reference)
        sums = units.sums((factor,), scale)
        if (faint := (sums[0] < _UNDERFLOW) & (gain.fraction != 0)).any():
            scale = scale.where(~faint) + Scaled(np.abs(gain.fraction), gain.exponent).where(faint)
            sums = units.sums((factor,), scale)
        ratio = gain.over(scale)
        se = np.where(scale.fraction == 0, 0.0, units.standard_error(sums, ratio))
        t = np.where((gain.fraction == 0) & (se == 0), 0.0, ratio / se)
        return gain.over(scores.ss_tot), se * scale.over(scores.ss_tot), t

    def models(self, units: Units) -> list[dict[str, Any]]:
        """Each model's result columns."""
        scores, df = units.scores, units.count - 1.0
        models = [scores.columns(model) for model in scores.models]
        undefined = np.isnan([columns["r2"] for columns in models])
        quantile = t_quantile(self.confidence, df)
        for model, columns in zip(scores.models, models, strict=True):
            either = undefined[model - 1] | undefined[self.reference - 1]
            delta, se, t = np.where(either, np.nan, self._difference(units, model))
            columns |= {
                "rank": np.ma.masked_array(_rank(scores, model), undefined[model - 1]),
                "delta": delta,
                "se": se,
                "ci_low": delta - quantile * se,
                "ci_high": delta + quantile * se,
                "p_value": t_p_value(t, df),
            }

        adjusted = _adjusted(np.array([columns["p_value"] for columns in models]), self.adjust)
        for model, columns, p in zip(scores.models, models, adjusted, strict=True):
            side = np.where(columns["delta"] > 0, _BETTER, _WORSE)
            otherwise = _REFERENCE if model == self.reference else _UNCLEAR
            verdict = np.where(p < 1 - self.confidence, side, otherwise)
            for cause in (scores.cause(self.reference), scores.cause(model)):
                verdict = np.where(cause == DEFINED, verdict, cause)
            columns |= {"p_adjusted": p, "verdict": Labels(_VERDICTS, verdict)}
        return models


def bind_comparison(
    source: Source, y: Any, *, reference: Any, confidence: Any, adjust: Any, **arguments: Any
) -> tuple[Comparison, Selection]:
    one_of("adjust", adjust, ("holm", "fdr", None))
    query, selection = bind(source, y, **arguments)
    names = query.names["pred"]
    if len(names) < 2:
        raise ValueError("preds must list at least two predictions to compare.")
    if reference is None:
        reference = names[0]
    elif not isinstance(reference, str | int | tuple):  # an expression
        reference = source.select({"reference": [reference]}).names["reference"][0]
    if reference not in names:
        raise ValueError(f"reference must be one of preds, {names}, not {reference!r}.")
    level = confidence_level(confidence)
    return Comparison(query, names.index(reference) + 1, level, adjust), selection


def compare(source: Source, y: Any, **arguments: Any) -> Any:
    comparison, selection = bind_comparison(source, y, **arguments)
    query = comparison.query

    def finish(state: Groups) -> Table:
        units = Units(query, state)
        return long_table(query, units.keys, comparison.models(units))

    return query.frame(selection, comparison.layout, finish)
