"""`compare`: which model is better, and whether the difference is real."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from r2frame._engine.jit import Array
from r2frame._engine.layout import ADD, MULTIPLY, SUBTRACT, Layout
from r2frame._verbs.arguments import confidence_level, one_of
from r2frame._verbs.distributions import t_p_value, t_quantile
from r2frame._verbs.query import Groups, Query, bind
from r2frame._verbs.score import new_layout
from r2frame._verbs.source import Labels, Selection, Source, Table
from r2frame._verbs.tables import long_table
from r2frame._verbs.units import Units, add_unit_sums
from r2frame._verbs.verdicts import CAUSES, DEFINED

_VERDICTS = (*CAUSES, "no clear difference", "better", "worse", "reference")
_UNCLEAR, _BETTER, _WORSE, _REFERENCE = range(DEFINED, DEFINED + 4)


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

    def _difference(self, units: Units, model: int) -> tuple[Array, Array]:
        """A model's R² less the reference's, and its standard error."""
        scores = units.scores
        if model == self.reference:
            return np.zeros(len(scores.n)), np.full(len(scores.n), np.nan)
        factor = _gain(scores.moments.layout, self.reference, model)
        gain, scale = (
            scores.moments.sum(factor),
            scores.ss_res(model) + scores.ss_res(self.reference),
        )
        se = units.standard_error(units.sums((factor,), scale), gain.over(scale))
        se = np.where(scale.fraction == 0, 0.0, se * scale.over(scores.ss_tot))
        return gain.over(scores.ss_tot), se

    def models(self, units: Units) -> list[dict[str, Any]]:
        """Each model's result columns."""
        scores, df = units.scores, units.count - 1.0
        models = [scores.columns(model) for model in scores.models]
        r2 = np.array([columns["r2"] for columns in models])
        quantile = t_quantile(self.confidence, df)
        for model, columns, own in zip(scores.models, models, r2, strict=True):
            undefined = np.isnan(own) | np.isnan(r2[self.reference - 1])
            delta, se = np.where(undefined, np.nan, self._difference(units, model))
            columns["rank"] = np.ma.masked_array(1 + (r2 > own).sum(axis=0), np.isnan(own))
            columns |= {"delta": delta, "se": se}
            columns |= {"ci_low": delta - quantile * se, "ci_high": delta + quantile * se}
            columns["p_value"] = t_p_value(np.where((delta == 0) & (se == 0), 0, delta / se), df)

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
