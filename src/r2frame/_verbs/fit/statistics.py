"""The columns of `Fit.summary` and `Fit.coefficients`."""

from typing import Any

import numpy as np

from r2frame._engine.least_squares import ESTIMATE, SPREAD
from r2frame._engine.machine.jit import Array
from r2frame._verbs.distributions import f_p_value, t_p_value, t_quantile
from r2frame._verbs.fit.model import Model
from r2frame._verbs.source import Labels
from r2frame._verbs.verdicts import DEFINED, Bands


def summary(model: Model) -> dict[str, Any]:
    rank, residual_norm, total_norm, unexplained, uncentred, f_ratio = model.solution.groups
    cause, df, fitted = model.cause(), model.df_resid(), model.is_fitted()
    defined, df_model = cause == DEFINED, rank - model.intercept
    with np.errstate(all="ignore"):
        loss = np.where(defined, unexplained, np.nan)
        tested = (defined if model.intercept else fitted) & (df_model > 0)
        f_ratio = np.where((residual_norm == 0) & (uncentred == 0), np.inf, f_ratio)
        f_stat = np.where(tested, f_ratio * df / df_model, np.nan)
        return {
            "r2": 1 - loss,
            "n": model.n.copy(),
            "n_dropped": model.n_dropped.copy(),
            "adj_r2": 1 - loss * (model.n - 1) / df,
            "loo_r2": np.where(defined & np.isfinite(total_norm), 1 - model.left_out, np.nan),
            "r2_uncentred": np.where(fitted, 1 - uncentred, np.nan),
            "sigma": model.sigma(),
            "f_stat": f_stat,
            "p_value": f_p_value(f_stat, df_model, df),
            "ss_res": np.where(fitted, residual_norm**2, np.nan),
            "ss_tot": total_norm**2,
            "df_resid": df,
            "verdict": Bands().verdicts(1 - loss, cause),
        }


def coefficients(model: Model, confidence: float) -> tuple[Array, dict[str, Any]]:
    """Each row's group, and the columns."""
    solution, df, labels = model.solution, model.df_resid(), model.terms.labels(model.query.host)
    groups = np.repeat(np.arange(len(df)), model.terms.sizes)
    shown: Array | slice = slice(None) if model.intercept else labels.codes != 0
    groups = groups[shown]
    with np.errstate(all="ignore"):
        estimate = np.where(model.is_fitted()[groups], solution.terms[ESTIMATE][shown], np.nan)
        se = model.sigma()[groups] * solution.terms[SPREAD][shown]
        t_stat, reach = estimate / se, t_quantile(confidence, df)[groups] * se
        return groups, {
            "term": Labels(labels.names, labels.codes[shown]),
            "estimate": estimate,
            "se": se,
            "t_stat": t_stat,
            "p_value": t_p_value(t_stat, df[groups]),
            "ci_low": estimate - reach,
            "ci_high": estimate + reach,
        }
