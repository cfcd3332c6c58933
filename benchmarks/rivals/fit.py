"""Least squares of y on `data.preds`. Rivals give only the estimates, with no standard errors."""

import numpy as np
import polars as pl
import polars_ds as pds
import statsmodels.api as sm

from benchmarks.rivals.engines import DATABASE, aggregate, on_both_engines, sql_aggregate


def coefficients(data):
    rivals = on_both_engines(polars_ds(data), "polars-ds")
    if len(data.preds) == 1:
        (x,), table = data.preds, data.arrow
        columns = [f"regr_intercept(y, {x}) AS intercept", f"regr_slope(y, {x}) AS {x}"]
        rivals["DuckDB"] = lambda: sql_aggregate(DATABASE.from_arrow(table), data.by, columns)
        rivals |= on_both_engines(_line(data))
    if not data.by:
        y = data.polars["y"].to_numpy()
        design = data.polars.select(pl.lit(1.0), *data.preds).to_numpy()
        rivals["numpy lstsq"] = lambda: _named(data, np.linalg.lstsq(design, y)[0])
        if len(data.preds) <= 3:  # It takes many seconds beyond that.
            rivals["statsmodels"] = lambda: _named(data, sm.OLS(y, design).fit().params)
    return rivals


def predictions(data):
    """Apply coefficients that are already known to every row."""
    known = polars_ds(data).collect().rename({x: f"b_{x}" for x in data.preds})
    rows = data.polars.lazy()
    if data.by:
        rows, term = rows.join(known.lazy(), data.by, "left", maintain_order="left"), pl.col
    else:
        term = known.row(0, named=True).get
    predicted = sum((term(f"b_{x}") * pl.col(x) for x in data.preds), term("intercept"))
    return on_both_engines(rows.select(predicted=predicted))


def polars_ds(data):
    # Its default test for a singular design rejects 30 correlated predictors that it can solve.
    b = pds.lin_reg(*data.preds, target="y", add_bias=True, null_policy="ignore", singular_x_tol=0)
    fitted = aggregate(data.polars.lazy(), data.by, b=b)
    terms = {term: pl.col("b").list.get(i) for i, term in enumerate([*data.preds, "intercept"])}
    return fitted.select(*data.by, **terms)


def _line(data):
    (name,) = data.preds
    x, y = pl.col(name), pl.col("y")
    means = {name: x.mean(), "y": y.mean(), "xx": (x * x).mean(), "xy": (x * y).mean()}
    slope = (pl.col("xy") - x * y) / (pl.col("xx") - x * x)
    moments = aggregate(data.polars.lazy(), data.by, **means)
    return moments.select(*data.by, slope.alias(name), intercept=y - slope * x)


def _named(data, estimates):
    return {term: [b] for term, b in zip(["intercept", *data.preds], estimates, strict=True)}
