"""Least squares of y on `data.preds`. Rivals give only the estimates, with no standard errors.

Each gives a matrix with a row per group, in the keys' order, and the intercept first.
"""

from functools import partial
from itertools import combinations_with_replacement

import numpy as np
import polars as pl
import polars_ds as pds

from benchmarks.rivals.engines import POLARS_DS, Sums, aggregate, followed_by, on_both_engines

FEW_PREDICTORS = 5  # With more, a sum for each pair loses to a matrix product.


def coefficients(data):
    rivals = followed_by(_matrix, on_both_engines(_polars_ds(data), "polars-ds"))
    if len(data.preds) <= FEW_PREDICTORS:
        rivals |= _from_sums(data)
    if len(data.preds) > FEW_PREDICTORS or not data.by:
        rivals["numpy matmul"] = partial(_from_products, data, data.pandas)
    return rivals


def outsiders(data):
    """With few predictors, sums for all groups at once beat a solver's call for each."""
    by_group = data.by and len(data.preds) <= FEW_PREDICTORS and data.polars["g"].max() >= 1_000
    return ("pandas", *POLARS_DS) if by_group else ("pandas",)


def predictions(data):
    """Apply coefficients that are already known to every row."""
    known = _polars_ds(data).collect()
    b, rows, frame = _matrix(known), data.polars.lazy(), data.pandas

    def linear(term, column):
        return sum((term(i + 1) * column(x) for i, x in enumerate(data.preds)), term(0))

    def on_polars(rows, term, name):
        query = rows.select(linear(term, pl.col))
        return followed_by(pl.DataFrame.to_series, on_both_engines(query, name))

    if not data.by:
        rivals = {"numpy": lambda: frame[data.preds].to_numpy() @ b[0, 1:] + b[0, 0]}
        return rivals | on_polars(rows, lambda i: b[0, i], "polars")
    joined = rows.join(known.lazy(), data.by, "left", maintain_order="left")
    table, keys = np.zeros((b.shape[1], known["g"].max() + 1)), frame["g"].to_numpy()
    table[:, known["g"]] = b.T
    return {
        "numpy": partial(linear, lambda i: table[i][keys], lambda x: frame[x].to_numpy()),
        **on_polars(joined, lambda i: pl.col(f"b{i}"), "polars join"),
        **on_polars(rows, lambda i: pl.lit(pl.Series(table[i])).gather(pl.col("g")), "polars take"),
    }


def _polars_ds(data):
    # Its default test for a singular design rejects 30 correlated predictors that it can solve.
    b = pds.lin_reg(*data.preds, target="y", add_bias=True, null_policy="ignore", singular_x_tol=0)
    terms = {f"b{i}": pl.col("b").list.get(i - 1) for i in range(len(data.preds) + 1)}
    return aggregate(data.polars.lazy(), data.by, b=b).select(*data.by, **terms)


def _matrix(fitted):
    return fitted.drop("g", strict=False).to_numpy()


def _from_sums(data):
    """The normal equations, summed by each engine and solved for all groups at once."""
    names = ["", *data.preds, "y"]  # The nameless column is the intercept's.
    pairs = list(combinations_with_replacement(range(len(names)), 2))[1:-1]
    sums = {f"sum_{names[i]}{names[j]}": (i, j) for i, j in pairs}

    def terms(column):
        return {
            name: column(names[i]) * column(names[j]) if i else column(names[j])
            for name, (i, j) in sums.items()
        }

    def solve(totals):
        gram = np.zeros((len(totals["n"]), len(names), len(names)))
        for name, (i, j) in (sums | {"n": (0, 0)}).items():
            gram[:, i, j] = gram[:, j, i] = np.asarray(totals[name])
        return _solve(gram)

    job = Sums(data, terms, lambda total: {name: total(name) for name in [*sums, "n"]})
    return followed_by(solve, job.rivals())


def _from_products(data, frame):
    """The normal equations from one matrix product per group."""
    blocks = [frame[["y", *data.preds]].to_numpy()]  # A view of pandas' own block.
    if data.by:
        keys = frame["g"].to_numpy()
        order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")
        rows = data.polars.select("y", *data.preds).to_numpy(order="c")
        blocks = (rows[part] for part in np.split(order, np.cumsum(np.bincount(keys))[:-1]))
    grams = []
    for block in filter(len, blocks):
        gram = np.empty((block.shape[1] + 1,) * 2)
        gram[0, 0], gram[1:, 1:] = len(block), block.T @ block
        gram[0, 1:] = gram[1:, 0] = block.sum(axis=0)
        grams.append(gram)
    y_last = [0, *range(2, len(gram)), 1]
    return _solve(np.array(grams)[:, y_last][:, :, y_last])


def _solve(gram):
    """`gram` holds each group's cross-products of 1, the predictors and y."""
    if gram.shape[1] == 3:  # A line's closed form is quicker than LAPACK on 2 × 2 matrices.
        (n, x, y), (_, xx, xy), _ = gram.transpose(1, 2, 0)
        slope = (n * xy - x * y) / (n * xx - x * x)
        return np.column_stack([(y - slope * x) / n, slope])
    return np.linalg.solve(gram[:, :-1, :-1], gram[:, :-1, -1:])[..., 0]
