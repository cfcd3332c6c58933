"""Student's t, Fisher's F and adjusted p-values, for millions of groups at once."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import scipy  # which loads scipy.special only on first use

from r2frame._engine import Array, for_each_morsel, from_numpy, sort_rows

ADJUSTMENTS = ("holm", "fdr", None)
_MANY = 512
_SMOOTH_DF = 8


def _on_threads(function: Callable[..., Array], *arrays: Array) -> Array:
    out = np.empty(len(arrays[0]))

    def apply(start: int, stop: int) -> None:
        function(*(array[start:stop] for array in arrays), out=out[start:stop])

    for_each_morsel(apply, len(out), cost=100)
    return out


def t_p_value(t: Array, df: Array) -> Array:
    """Two-sided."""
    return 2 * _on_threads(scipy.special.stdtr, df, -np.abs(t))


def f_p_value(f: Array, df_model: Array, df_resid: Array) -> Array:
    return _on_threads(scipy.special.fdtrc, df_model, df_resid, f)


@lru_cache(16)
def _quantile_curve(tail: float, low: float, high: float) -> np.polynomial.Chebyshev:
    """The logarithm of a quantile, which is smooth in 1 / df, as accurate as scipy's own."""
    return np.polynomial.Chebyshev.interpolate(
        lambda inverse: np.log(-scipy.special.stdtrit(1 / inverse, tail)), 24, (low, high)
    )


def t_quantile(confidence: float, df: Array) -> Array:
    """How many standard errors a two-sided interval reaches. NaN under one degree of freedom."""
    tail, df = (1 - confidence) / 2, np.where(df >= 1, df, np.nan)
    if len(df) < _MANY:
        exact: Array = -scipy.special.stdtrit(df, tail)
        return exact
    out = np.empty(len(df))
    small = df < _SMOOTH_DF
    for chosen, low, high in ((small, 1 / _SMOOTH_DF, 1.0), (~small, 0.0, 1 / _SMOOTH_DF)):
        out[chosen] = np.exp(_quantile_curve(tail, low, high)(1 / df[chosen]))
    return out


def adjusted(p_values: Array, method: str | None) -> Array:
    """By Holm, or by Benjamini and Hochberg. NaN is no test."""
    if method is None:
        return p_values
    tested = np.flatnonzero(~np.isnan(p_values))
    order = tested[sort_rows([from_numpy(p_values.ravel()[tested])]).order]
    ranked, places, count = p_values.ravel()[order], np.arange(len(order)), len(order)
    if method == "holm":
        ranked = np.maximum.accumulate(ranked * (count - places))
    else:
        ranked = np.minimum.accumulate((ranked * count / (places + 1))[::-1])[::-1]
    out = np.full(p_values.size, np.nan)
    out[order] = np.minimum(ranked, 1)
    return out.reshape(p_values.shape)
