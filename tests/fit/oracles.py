"""Least squares in fractions, and data to fit."""

from fractions import Fraction

import numpy as np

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
