"""`report`: why a score is what it is."""

from functools import lru_cache
from typing import Any

import numpy as np

from r2frame._engine import Array, Layout, Number, centred, column, rounded, select, total
from r2frame._query.arguments import confidence_level, whole_number
from r2frame._query.binding import bind
from r2frame._query.query import Inputs
from r2frame._query.source import Source
from r2frame._query.state import State
from r2frame._query.totals import Described, tabulate
from r2frame._statistics.distributions import t_quantile
from r2frame._statistics.paired import paired_excess
from r2frame._statistics.samples import row_products
from r2frame._statistics.scores import Scores, Y, absolutes, deviation, error, score_layout, squares
from r2frame._statistics.units import Units, unit_sums
from r2frame._statistics.verdicts import Bands, against_baseline

_FEWEST_UNITS = 3
_NORMAL, _STRETCH = 2.5, 1.3
"""Normal data give G · (ΣT² - ΣET) up to 2. Both were chosen in `benchmarks.coverage`."""


@lru_cache
def report_layout(inputs: Inputs) -> Layout:
    y, sums = centred(Y), [absolutes(Y)]
    for model in inputs.models:
        pred, miss = centred(column(model)), centred(error(model))
        sums += [squares(y), squares(pred), total(pred, y), total(pred, miss), squares(miss)]
        sums += [absolutes(error(model))]
        sums += unit_sums(squares(error(model)), deviation(inputs), inputs.clustered)
    if inputs.has_baseline and not inputs.clustered:
        for at in [*inputs.models, inputs.baseline]:
            sums += row_products(squares(error(at)))
    return score_layout(inputs, *sums)


def interval(units: Units, model: int, r2: Array, confidence: float) -> dict[str, Array]:
    """The delta method on log(1 - R²), lengthened toward a tail that the sample hints at."""
    scores = units.scores
    ss_res = scores.ss_res(model)
    shares = units.shares(squares(error(model)), ss_res)
    df = np.maximum(1, 1 / np.maximum(shares.uu, shares.tt) - 1)
    reach = t_quantile(confidence, df) * units.standard_error(shares, 1.0)
    # A sum that a few units carry is usually short of the larger ones that were not drawn.
    stretch = _STRETCH * t_quantile(confidence, np.array([np.inf]))
    excess = np.maximum(np.array([shares.uu, shares.tt]) - shares.ut - _NORMAL / units.count, 0)
    down, up = np.where(ss_res == 0, 1, np.exp(reach + stretch * np.cbrt(excess) ** 2))
    undefined = np.isnan(r2) | (units.count < _FEWEST_UNITS)
    loss = np.where(undefined, np.nan, rounded(ss_res / scores.ss_tot))
    low, high = 1 - loss * down, 1 - loss / up
    if units.query.names["baseline"]:  # the verdict follows the interval, and must spare no fault
        excess_test = paired_excess(units, units.query.inputs.baseline, model)
        _, high = excess_test.narrowed(r2, low, high, confidence)
    return {"ci_low": low, "ci_high": high}


def _anatomy(scores: Scores, model: int, r2: Array, all_errors: Number) -> dict[str, Array]:
    sums, ss_res, ss_tot = scores.sums, scores.ss_res(model), scores.ss_tot
    y, pred, miss = centred(Y), centred(column(model)), centred(error(model))
    y_spread, pred_spread, miss_spread = (sums[squares(factor)] for factor in (y, pred, miss))

    def along_pred(co_moment: Number) -> Number:
        return select(pred_spread != 0, co_moment * co_moment / pred_spread, 0.0)

    # σ_pred - ρσ_y is cov(pred, error) / σ_pred. The noise is what a line in pred leaves of y,
    # and equally of the error: the smaller of those two loses fewer digits.
    explained, scale = along_pred(sums[total(pred, y)]), along_pred(sums[total(pred, miss)])
    noise = select(miss_spread < y_spread, miss_spread - scale, y_spread - explained)
    bias = sums.mean(error(model))

    def defined(values: Number) -> Array:
        return np.where(np.isnan(r2), np.nan, rounded(values))

    return {
        "r2_corr": defined(np.minimum(explained / y_spread, 1)),
        "mean_y": scores.known(sums.mean(Y), y_spread),
        "ss_res": scores.known(ss_res, ss_res),
        "ss_tot": scores.known(ss_tot, ss_tot),
        "rmse": scores.rmse(model),
        "bias": scores.known(bias, ss_res),
        "loss_bias": defined(sums.weight * bias * bias / ss_tot),
        "loss_scale": defined(scale / ss_tot),
        "loss_noise": defined(np.maximum(noise / ss_tot, 0)),
        "error_share": scores.known(ss_res / all_errors, ss_res),
    }


def _absolute_errors(scores: Scores, model: int) -> dict[str, Array]:
    size = scores.sums[absolutes(Y)]
    wape = scores.known(scores.sums[absolutes(error(model))] / size, scores.ss_res(model))
    return {"mae": scores.mae(model), "wape": np.where(size == 0, np.nan, wape)}


def report(
    source: Source,
    y: Any,
    *,
    n_features: Any,
    confidence: Any,
    bands: Any,
    totals: Any,
    **arguments: Any,
) -> Any:
    level, words = confidence_level(confidence), Bands(bands)
    features = None if n_features is None else whole_number("n_features", n_features, 0)
    query, selection = bind(source, y, **arguments)

    def model_columns(units: Units, model: int, all_errors: Number) -> dict[str, Any]:
        scores = units.scores
        columns = scores.columns(model)
        r2 = columns["r2"]
        anatomy = _anatomy(scores, model, r2, all_errors)
        columns |= interval(units, model, r2, level) | {"r2_corr": anatomy.pop("r2_corr")}
        if features is not None:
            df = scores.n - features - 1
            columns["adj_r2"] = np.where(df > 0, 1 - (1 - r2) * (scores.n - 1) / df, np.nan)
        if query.names["baseline"] and bands is None:
            verdict = against_baseline(columns["ci_low"], columns["ci_high"], scores.cause(model))
        else:
            verdict = words.verdicts(r2, scores.cause(model))
        return columns | anatomy | {"verdict": verdict} | _absolute_errors(scores, model)

    def describe(state: State) -> Described:
        units = Units(query, state)
        errors = {model: units.state.sums[squares(error(model))] for model in query.inputs.models}
        errors = {model: select(np.isfinite(ss), ss, 0.0).sum() for model, ss in errors.items()}
        return units.keys, units.in_morsels(
            lambda some: [model_columns(some, *pair) for pair in errors.items()]
        )

    return query.frame(selection, report_layout(query.inputs), tabulate(query, describe, totals))
