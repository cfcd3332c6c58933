"""`report`: why a score is what it is."""

from functools import lru_cache
from typing import Any

import numpy as np

from r2frame._engine.machine.jit import Array
from r2frame._engine.sums.layout import Layout
from r2frame._engine.sums.scaled import Scaled
from r2frame._verbs.arguments import confidence_level, whole_number
from r2frame._verbs.distributions import t_quantile
from r2frame._verbs.query import Groups, Query, bind
from r2frame._verbs.score import Scores, new_layout
from r2frame._verbs.source import Source, Table
from r2frame._verbs.tables import long_table
from r2frame._verbs.units import Units, add_unit_sums
from r2frame._verbs.verdicts import Bands

_FEWEST_UNITS = 3


@lru_cache
def _layout(n_models: int, weighted: bool, baseline: bool, clustered: bool) -> Layout:
    layout = new_layout(n_models, weighted, baseline)
    for model in range(1, n_models + 1):
        pred, error = layout.centre(model), layout.centre(layout.error(model))
        for pair in ((pred, pred), (pred, layout.y), (pred, error), (error, error)):
            layout.add(*pair)
        add_unit_sums(layout, (layout.error(model),) * 2, baseline, clustered)
    return layout


def report_layout(query: Query) -> Layout:
    return _layout(query.n_models, query.weighted, query.has_baseline, bool(query.names["cluster"]))


def interval(units: Units, model: int, r2: Array, confidence: float) -> dict[str, Array]:
    """The delta method on log(1 - R²)."""
    scores = units.scores
    ss_res, error = scores.ss_res(model), scores.moments.layout.error(model)
    sums = units.sums((error, error), ss_res)
    df = np.maximum(1, 1 / np.maximum(sums[0], sums[2]) - 1)
    reach = np.exp(t_quantile(confidence, df) * units.standard_error(sums, 1.0))
    reach[ss_res.fraction == 0] = 1
    loss = np.where(
        np.isnan(r2) | (units.count < _FEWEST_UNITS), np.nan, ss_res.over(scores.ss_tot)
    )
    return {"ci_low": 1 - loss * reach, "ci_high": 1 - loss / reach}


def _anatomy(scores: Scores, model: int, r2: Array) -> dict[str, Array]:
    moments, layout, ss_tot = scores.moments, scores.moments.layout, scores.ss_tot
    y, pred, error = layout.y, layout.centre(model), layout.centre(layout.error(model))
    y_spread, pred_spread = moments.spread(y, y), moments.spread(pred, pred)
    error_spread, shared = moments.spread(error, error), moments.spread(pred, y)
    varies = pred_spread.fraction != 0
    explained = (shared * shared / pred_spread).where(varies)

    # σ_pred - ρσ_y is cov(pred, error) / σ_pred. The noise is what a line in pred leaves of y,
    # and equally of the error: the smaller of those two loses fewer digits.
    misfit = moments.spread(pred, error)
    scale = (misfit * misfit / pred_spread).where(varies)
    noise = np.where(
        error_spread.over(y_spread) < 1,
        (error_spread - scale).over(ss_tot),
        (y_spread - explained).over(ss_tot),
    )
    ss_res, weight, bias = scores.ss_res(model), moments.sum(), moments.mean(error)

    def defined(values: Array) -> Array:
        return np.where(np.isnan(r2), np.nan, values)

    def known(values: Array, squares: Scaled = ss_res) -> Array:
        """These outlast an undefined score, but not an infinity among the rows of `squares`."""
        return np.where((scores.n > 0) & np.isfinite(squares.fraction), values, np.nan)

    return {
        "r2_corr": defined(np.minimum(explained.over(y_spread), 1)),
        "mean_y": known(moments.mean(y).floats(), y_spread),
        "ss_res": known(ss_res.floats()),
        "ss_tot": known(ss_tot.floats(), ss_tot),
        "rmse": known((ss_res / weight).root()),
        "bias": known(bias.floats()),
        "loss_bias": defined((weight * bias * bias).over(ss_tot)),
        "loss_scale": defined(scale.over(ss_tot)),
        "loss_noise": defined(np.maximum(noise, 0)),
        "error_share": known(ss_res.over(ss_res.where(np.isfinite(ss_res.fraction)).total())),
    }


def report(
    source: Source, y: Any, *, n_features: Any, confidence: Any, bands: Any, **arguments: Any
) -> Any:
    level, words = confidence_level(confidence), Bands(bands)
    features = None if n_features is None else whole_number("n_features", n_features, 0)
    query, selection = bind(source, y, **arguments)

    def describe(units: Units, model: int) -> dict[str, Any]:
        scores = units.scores
        columns = scores.columns(model)
        r2 = columns["r2"]
        anatomy = _anatomy(scores, model, r2)
        columns |= interval(units, model, r2, level) | {"r2_corr": anatomy.pop("r2_corr")}
        if features is not None:
            df = scores.n - features - 1
            columns["adj_r2"] = np.where(df > 0, 1 - (1 - r2) * (scores.n - 1) / df, np.nan)
        return columns | anatomy | {"verdict": words.verdicts(r2, scores.cause(model))}

    def finish(state: Groups) -> Table:
        units = Units(query, state)
        return long_table(query, units.keys, [describe(units, m) for m in units.scores.models])

    return query.frame(selection, report_layout(query), finish)
