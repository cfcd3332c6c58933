"""The independent answer: R² in exact fractions."""

import math
from fractions import Fraction


def is_missing(value):
    return value is None or value != value


def used_rows(*columns):
    """Rows as fractions, without those that miss a value. Infinities stay floats."""
    rows = (row for row in zip(*columns, strict=True) if not any(map(is_missing, row)))
    return [[v if math.isinf(v) else Fraction(v) for v in row] for row in rows]


def r2(y, pred, weights=None, baseline=None, min_n=2):
    """The score of lists of Python numbers, or None where it is undefined."""
    weights = [1] * len(y) if weights is None else weights
    rows = used_rows(y, pred, weights, y if baseline is None else baseline)
    rows = [row for row in rows if row[2] > 0]
    if len(rows) < max(min_n, 1) or any(isinstance(v, float) for row in rows for v in row):
        return None
    mean = sum(w * a for a, _, w, _ in rows) / sum(w for _, _, w, _ in rows)
    total = sum(w * (a - (mean if baseline is None else b)) ** 2 for a, _, w, b in rows)
    return 1 - sum(w * (a - p) ** 2 for a, p, w, _ in rows) / total if total else None


def assert_close(found, expected, tolerance=1e-12):
    """The accuracy promise: within tolerance * max(1, |R²|), and undefined only if it is."""
    if expected is None:
        assert is_missing(found), f"{found} should be undefined"
    elif abs(expected) > Fraction(10) ** 308:
        assert found < -1e308
    else:
        assert not is_missing(found), f"undefined, but should be {float(expected)}"
        error = abs(Fraction(found) - Fraction(expected)) / max(1, abs(Fraction(expected)))
        assert error <= tolerance, f"{found} is {float(error):.1e} from {float(expected)}"
