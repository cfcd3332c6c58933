"""Rolling R² per group in polars expressions. They rely on the rows being in time order."""

import polars as pl

from benchmarks.rivals.engines import followed_by, on_both_engines


def expressions(data, window):
    y, error = pl.col("y"), pl.col("error")
    if window is None:
        ratio = error.cum_sum() / ((y * y).cum_sum() - y.cum_sum() ** 2 / y.cum_count())
    elif isinstance(window, int):
        ratio = error.rolling_mean(window) / y.rolling_var(window, ddof=0)
    else:
        ratio = error.rolling_mean_by("t", window) / y.rolling_var_by("t", window, ddof=0)
    rows = data.polars.lazy().with_columns(error=(y - pl.col(data.preds[0])) ** 2)
    query = rows.select(1 - ratio.over(data.by))
    return followed_by(pl.DataFrame.to_series, on_both_engines(query))
