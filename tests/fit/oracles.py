"""Least squares in fractions, and data to fit."""

from fractions import Fraction

import numpy as np
import pandas as pd
import statsmodels.api as sm

from tests.frames import columns
from tests.verbs.formulas import root


def sample(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(5, 2, rows), rng.normal(size=rows)
    kind = np.arange(rows) // 2 % 3
    return {
        "g": ["p", "q"] * (rows // 2),
        "y": (1 + 2 * x - z + kind + rng.normal(size=rows)).tolist(),
        "x": x.tolist(),
        "z": z.tolist(),
        "kind": [["mid", "low", "top"][at] for at in kind],
        "w": rng.uniform(0.2, 3, rows).tolist(),
    }


def _inverse(matrix):
    size = len(matrix)
    rows = np.hstack([matrix, np.eye(size, dtype=int).astype(object)])
    for at in range(size):
        rows[at] = rows[at] / rows[at, at]
        for other in set(range(size)) - {at}:
            rows[other] = rows[other] - rows[other, at] * rows[at]
    return rows[:, size:]


def least_squares(y, predictors, weights=None, intercept=True):
    """The exact fit of independent columns. The leave-one-out score comes from refitting."""
    exact = np.vectorize(Fraction, otypes=[object])
    columns = [[1] * len(y)] * intercept + list(predictors)
    y, w, x = (exact(np.array(v, object)) for v in (y, weights or [1] * len(y), columns))
    products, moments = (x * w) @ x.T, (x * w) @ y
    inverse = _inverse(products)
    estimates = inverse @ moments
    ss_res, ss_tot = w @ (y - estimates @ x) ** 2, w @ (y - w @ y / w.sum()) ** 2
    press = 0
    for row, target, weight in zip(x.T, y, w, strict=True):
        without = _inverse(products - weight * np.outer(row, row))
        press += weight * (target - row @ without @ (moments - weight * target * row)) ** 2
    variance = ss_res / (len(y) - len(x))
    return {
        "r2": 1 - ss_res / ss_tot,
        "loo_r2": 1 - press / ss_tot,
        "sigma": root(variance),
        "estimate": [float(value) for value in estimates],
        "se": [root(variance * value) for value in inverse.diagonal()],
        "predicted": [float(value) for value in estimates @ x],
    }


def design(rows, x, intercept):
    """A pandas frame's terms, with dummies written out."""
    parts, has_constant = [pd.DataFrame({"intercept": 1.0}, rows.index)] * intercept, intercept
    for name in x:
        column = rows[name]
        if pd.api.types.is_numeric_dtype(column):
            parts.append(column)
        else:
            used = column.astype("category").cat.remove_unused_categories()
            dummies = pd.get_dummies(used, drop_first=has_constant, dtype=float)
            parts.append(dummies.rename(columns=f"{name}[{{}}]".format))
            has_constant = True
    return pd.concat(parts, axis=1) if parts else rows[[]]


def panel(rows=240, numeric=3, groups=2, clusters=15, seed=0):
    """Errors that grow with x0 and are shared within a firm."""
    rng = np.random.default_rng(seed)
    x, firm = rng.normal(size=(rows, numeric)), rng.integers(clusters, size=rows)
    kind, g = rng.integers(3, size=rows), rng.integers(groups, size=rows)
    kind[g == 1] %= 2  # so that the groups' models differ in size
    noise = rng.normal(size=clusters)[firm] + rng.normal(size=rows) * np.exp(x[:, 0] / 2)
    return (
        pd.DataFrame(x + 2)
        .add_prefix("x")
        .assign(
            y=x @ rng.normal(size=numeric) + kind + noise,
            kind=np.array(["mid", "low", "top"])[kind],
            side=rng.choice(["left", "right"], rows),
            w=rng.uniform(0.2, 3, rows),
            firm=firm,
            g=g,
        )
    )


ERRORS = {"classical": {}, "robust": {"errors": "robust"}, "clustered": {"cluster": "firm"}}


def used_rows(frame, x, weights):
    rows = frame.dropna(subset=["y", *x]).assign(w=frame[weights] if weights else 1.0)
    return rows[rows.w > 0]


def statsmodels_fit(rows, terms, errors):
    options = {
        "classical": {},
        "robust": {"cov_type": "HC3"},
        "clustered": {"cov_type": "cluster", "cov_kwds": {"groups": pd.factorize(rows.firm)[0]}},
    }
    return sm.WLS(rows.y, terms, rows.w).fit(use_t=True, **options[errors])


def table(result):
    """A result of any library in pandas, with NaN where undefined."""
    return pd.DataFrame(columns(result)).map(lambda value: np.nan if value is None else value)
