"""The documented formulas, row by row in fractions, and the data to try them on."""

import math
from collections import defaultdict
from decimal import Decimal
from fractions import Fraction
from operator import mul
from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

from tests.exact import is_missing, used_rows

with_gaps = pytest.mark.filterwarnings("ignore::r2frame.DroppedRowsWarning")
"""For tests of several models that lack different rows, as those of `sample` do."""

OPTIONS = [
    {},
    {"weights": "w"},
    {"baseline": 9.5},
    {"cluster": "day"},
    {"weights": "w", "baseline": "base"},
    {"weights": "w", "cluster": "day"},
    {"weights": "w", "baseline": "base", "cluster": "day"},
]


def sample(rows=90, seed=0, gaps=True):
    """Three groups and a missing key, three models, and every optional column."""
    rng = np.random.default_rng(seed)
    y = rng.normal(10, 3, rows)
    data = {
        "y": y,
        "a": y + rng.normal(0, 1, rows),
        "b": 0.5 * y + rng.normal(6, 2, rows),
        "c": y + rng.normal(0, 0.7, rows),
        "w": rng.choice([0, 0.5, 1, 2, 7], rows),
        "base": y + rng.normal(1, 4, rows),
    }
    data = {name: values.tolist() for name, values in data.items()}
    for name in data if gaps else ():
        for row in rng.choice(rows, 2):
            data[name][row] = None
    return data | {
        "g": [["p", "q", "r", None][at] for at in rng.integers(0, 4, rows)],
        "day": rng.integers(0, 7, rows).tolist(),
    }


def _changed(change, names=("y", "a", "b", "c", "base")):
    data = sample(60, seed=1, gaps=False)
    return data | {name: [change(value) for value in data[name]] for name in names}


def _outlier(row, size, weight):
    data = sample(60, seed=2, gaps=False)
    data["y"][row], data["w"][row] = size, weight
    return data


def _predicting(change):
    data = sample(60, seed=3, gaps=False)
    return data | {"a": [change(y, a) for y, a in zip(data["y"], data["a"], strict=True)]}


HARD = {
    "offset": _changed(lambda v: v + 1e15),
    "huge": _changed(lambda v: v * 1e200),
    "tiny": _changed(lambda v: v * 1e-200),
    "int64": _changed(lambda v: 2**63 - 1000 + round(10 * v)),
    "int64 range": _changed(lambda v: round((v - 10) * 2**58)),
    "huge weights": _changed(lambda v: v * 1e200, ["w"]),
    "tiny weights": _changed(lambda v: v * 1e-200, ["w"]),
    "light outlier first": _outlier(0, 1e9, 1e-18),
    "light outlier later": _outlier(31, 1e100, 1e-200),
    "heavy outlier": _outlier(0, 1e9, 1.0),
    "constant prediction": _predicting(lambda y, a: 0.1),
    "near perfect": _predicting(lambda y, a: y + (a - y) * 1e-11),
    "only biased": _predicting(lambda y, a: y + 1e6),
    "wild prediction": _predicting(lambda y, a: a * 1e12),
}


class Row(NamedTuple):
    y: Fraction
    w: Fraction
    base: Fraction
    preds: list
    unit: object


def split(data, by):
    """Each group's row numbers, in the order of a result."""
    if by is None:
        return {None: range(len(data["y"]))}
    found = defaultdict(list)
    for row, key in enumerate(data[by]):
        found[key].append(row)
    return {key: found[key] for key in sorted(found, key=lambda key: (key is None, key))}


def used(data, members, preds, weights=None, baseline=None, cluster=None):
    """The used rows among some, with the weighted mean as the default baseline."""
    rows = []
    for at in members:
        base = data[baseline][at] if isinstance(baseline, str) else baseline or 0
        cells = [data["y"][at], data[weights][at] if weights else 1, base]
        for y, w, b, *rest in used_rows(*([c] for c in cells + [data[p][at] for p in preds])):
            rows += [Row(y, w, b, rest, data[cluster][at] if cluster else at)] * (w > 0)
    if baseline is None and rows:
        centre = mean(rows, lambda row: row.y)
        rows = [row._replace(base=centre) for row in rows]
    return rows


def total(rows, value):
    return sum(row.w * value(row) for row in rows)


def mean(rows, value):
    return total(rows, value) / total(rows, lambda row: 1)


def by_unit(rows, value):
    sums = defaultdict(Fraction)
    for row in rows:
        sums[row.unit] += row.w * value(row)
    return list(sums.values())


def root(value):
    return float((Decimal(value.numerator) / Decimal(value.denominator)).sqrt())


def score(rows, model):
    ss_tot = total(rows, lambda row: (row.y - row.base) ** 2)
    return 1 - total(rows, lambda row: (row.y - row.preds[model]) ** 2) / ss_tot if ss_tot else None


def interval(rows, model, confidence):
    errors = by_unit(rows, lambda row: (row.y - row.preds[model]) ** 2)
    totals = by_unit(rows, lambda row: (row.y - row.base) ** 2)
    count, ss_res, ss_tot = len(errors), sum(errors), sum(totals)
    if count < 3:
        return {"ci_low": None, "ci_high": None}
    e, t = [part / ss_res for part in errors], [part / ss_tot for part in totals]
    se = root(sum((a - b) ** 2 for a, b in zip(e, t, strict=True)) * count / (count - 1))
    df = max(1, 1 / max(sum(a * a for a in e), sum(b * b for b in t)) - 1)
    reach, shared = stats.t.ppf((1 + confidence) / 2, float(df)) * se, sum(map(mul, e, t))
    excess = (max(0, sum(map(mul, own, own)) - shared - 2.5 / count) for own in (e, t))
    stretch = 1.3 * stats.norm.ppf((1 + confidence) / 2)
    down, up = (math.exp(reach + stretch * own ** (2 / 3)) for own in excess)
    return {"ci_low": 1 - ss_res / ss_tot * down, "ci_high": 1 - ss_res / ss_tot / up}


def report(rows, model, confidence=0.95):
    def pred(row):
        return row.preds[model]

    weight, y_mean = total(rows, lambda row: 1), mean(rows, lambda row: row.y)
    pred_mean = mean(rows, pred)
    ss_res = total(rows, lambda row: (row.y - pred(row)) ** 2)
    ss_tot = total(rows, lambda row: (row.y - row.base) ** 2)
    y_var = mean(rows, lambda row: (row.y - y_mean) ** 2)
    pred_var = mean(rows, lambda row: (pred(row) - pred_mean) ** 2)
    shared = mean(rows, lambda row: (row.y - y_mean) * (pred(row) - pred_mean))
    rho2 = shared**2 / (y_var * pred_var) if pred_var else 0
    return interval(rows, model, confidence) | {
        "r2": 1 - ss_res / ss_tot,
        "n": len(rows),
        "r2_corr": rho2,
        "mean_y": y_mean,
        "ss_res": ss_res,
        "ss_tot": ss_tot,
        "rmse": root(ss_res / weight),
        "bias": pred_mean - y_mean,
        "mae": mean(rows, lambda row: abs(pred(row) - row.y)),
        "wape": total(rows, lambda r: abs(pred(r) - r.y)) / total(rows, lambda r: abs(r.y)),
        "loss_bias": (pred_mean - y_mean) ** 2 * weight / ss_tot,
        "loss_scale": (pred_var - 2 * shared + rho2 * y_var) * weight / ss_tot,
        "loss_noise": (1 - rho2) * y_var * weight / ss_tot,
    }


def _shares(rows, model, reference):
    """Each unit's gain over the reference, and its squares about the baseline, over SStot."""
    gains = by_unit(rows, lambda r: (r.y - r.preds[reference]) ** 2 - (r.y - r.preds[model]) ** 2)
    totals = by_unit(rows, lambda row: (row.y - row.base) ** 2)
    return [gain / sum(totals) for gain in gains], [total / sum(totals) for total in totals]


def _t_test(values):
    """The squared sum of some values, and its variance."""
    count, total = len(values), sum(values)
    return total**2, (sum(value**2 for value in values) - total**2 / count) * count / (count - 1)


class Side(NamedTuple):
    """What the excess test takes from one model's errors in some rows."""

    loss: Fraction
    variance: Fraction
    squared_weights: Fraction
    units: int
    rows: int


def side(rows, model=0):
    errors = by_unit(rows, lambda row: (row.y - row.preds[model]) ** 2)
    weights = by_unit(rows, lambda row: 1)
    error, weight, count = sum(errors), sum(weights), len(errors)
    moves = [e / error - w / weight for e, w in zip(errors, weights, strict=True) if error]
    variance = sum(move**2 for move in moves) * Fraction(count, max(count - 1, 1))
    return Side(error / weight, variance, sum(w * w for w in weights) / weight**2, count, len(rows))


def excess(one, other):
    """The excess test's one-sided p-value, and the power of its tail."""
    steady, suspect = sorted([one, other])
    variance = steady.variance * min(max(steady.variance * steady.units / 2, 1), 4)
    noise = max(variance, Fraction(2, steady.rows)) + max(
        variance * suspect.squared_weights / steady.squared_weights, Fraction(2, suspect.rows)
    )
    z = min(suspect.loss / steady.loss - 1, 10**300) / Fraction(root(noise))
    power = 1.5 if steady.units >= 30 else 1
    return min(0.75 * float(1 / z) ** power, 0.5) if z > 1e-9 else 0.5, power


def narrowed(one, other, difference, low, high, confidence):
    """An interval, less 0 if the excess test rejects that."""
    (p_value, power), tail = excess(one, other), (1 - confidence) / 2
    if p_value >= tail or not low <= 0 <= high:
        return low, high
    bound = Fraction(tail * (1 - (p_value / tail) ** (1 / power))) * Fraction(difference)
    return (bound, high) if difference > 0 else (low, bound)


def paired_p_value(rows, model, reference):
    by_excess = 2 * excess(side(rows, model), side(rows, reference))[0]
    return min(_paired_t_test(rows, model, reference), by_excess)


def _paired_t_test(rows, model, reference):
    gains, _ = _shares(rows, model, reference)
    square, variance = _t_test(gains)
    return 2 * stats.t.sf(root(square / variance), len(gains) - 1) if variance else 0


def paired(rows, model, reference, confidence=0.95):
    """The interval holds the differences that the paired test does not reject."""
    gains, totals = _shares(rows, model, reference)
    count, delta, p_value = len(gains), sum(gains), _paired_t_test(rows, model, reference)
    bound = Fraction(stats.t.ppf((1 + confidence) / 2, count - 1)) ** 2

    def surplus(difference):
        square, variance = _t_test([d - difference * t for d, t in zip(gains, totals, strict=True)])
        return square - bound * variance

    # That is a parabola in the distance from delta, so three of its points give its roots.
    left, c, right = (surplus(delta + step) for step in (-1, 0, 1))
    a, b = (left + right) / 2 - c, (right - left) / 2
    ends = []
    if b * b >= 4 * a * c:
        ends = [(sign * Fraction(root(b * b - 4 * a * c)) - b) / (2 * a) for sign in (-1, 1)]
    low = delta + max((end for end in ends if end <= 0), default=-(10**400))
    high = delta + min((end for end in ends if end >= 0), default=10**400)
    if p_value >= 1 - confidence and not low <= 0 <= high:
        low, high = -(10**400), 10**400
    squares = sum((d - delta * t) ** 2 for d, t in zip(gains, totals, strict=True))
    se = root(squares * count / (count - 1))
    low, high = narrowed(side(rows, model), side(rows, reference), delta, low, high, confidence)
    p_value = paired_p_value(rows, model, reference)
    return {"delta": delta, "se": se, "ci_low": low, "ci_high": high, "p_value": p_value}


def records(table):
    """A dict of columns as a list of rows."""
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def assert_row(found, expected, rel=1e-9, floor=0.0):
    for name, value in expected.items():
        if value is None:
            assert is_missing(found[name]), name
        elif abs(value) > 10**308:
            assert math.isinf(found[name]), name
        else:
            assert found[name] == pytest.approx(float(value), rel=rel, abs=floor or 1e-320), name


def mse(rows):
    return mean(rows, lambda row: (row.y - row.preds[0]) ** 2)


def _influences(rows):
    """How far each unit moves the logarithm of the mean squared error, and Welch's df."""
    errors, weights = by_unit(rows, lambda r: (r.y - r.preds[0]) ** 2), by_unit(rows, lambda r: 1)
    error, weight, units = sum(errors), sum(weights), dict.fromkeys(row.unit for row in rows)
    moves = [e / error - w / weight for e, w in zip(errors, weights, strict=True)]
    scale = math.sqrt(len(units) / (len(units) - 1))
    df = max(1, error**2 / sum(e * e for e in errors) - 1)
    return {unit: scale * float(move) for unit, move in zip(units, moves, strict=True)}, float(df)


def welch(rows, others, shared=False, floor=False):
    """The t distribution of the log ratio of two mean squared errors. Units may be `shared`."""
    (own, own_df), (other, other_df) = _influences(rows), _influences(others)
    a, b = (sum(move**2 for move in side.values()) for side in (own, other))
    a = max(a, floor * min(b * len(other), 2) / len(own))
    covariance = shared * sum(move * other.get(unit, 0) for unit, move in own.items())
    ratio = mse(rows) / mse(others)
    centre = float((Decimal(ratio.numerator) / Decimal(ratio.denominator)).ln())
    df = (a + b) ** 2 / (a * a / own_df + b * b / other_df)
    if shared:
        df = min(df, len(own | other) - 1)
    return stats.t(df, centre, math.sqrt(a + b - 2 * covariance))


def ratio_p_value(rows, others, **options):
    """Two-sided, by Welch's test or the excess test."""
    log_ratio = welch(rows, others, **options)
    return 2 * min(log_ratio.cdf(0), log_ratio.sf(0), excess(side(rows), side(others))[0])
