"""Small inputs that other tools get wrong, and the rules for missing and undefined."""

import math
from fractions import Fraction

import numpy as np
import pytest
from sklearn.metrics import r2_score

from r2frame import UndefinedScoreWarning
from tests import exact
from tests.frames import accessor, columns, scalar

NAN, INF = math.nan, math.inf
CASES = {
    "constant target": ({"y": [0.1] * 3, "p": [0.2, 0.1, 0.1]}, None, 3),
    "constant and perfect": ({"y": [7, 7], "p": [7, 7]}, None, 2),
    "large mean": (
        {"y": np.float32([100000, 100001, 100003]), "p": np.float32([100001, 100001, 100002])},
        Fraction(4, 7),
        3,
    ),
    "biased model": ({"y": [1, 2, 4], "p": [11, 12, 14]}, Fraction(-443, 7), 3),
    "integer overflow": (
        {"y": np.int32([0, 100000, 200000]), "p": np.int32([50000, 100000, 150000])},
        Fraction(3, 4),
        3,
    ),
    "unsigned wrap": ({"y": np.uint8([0, 2]), "p": np.uint8([1, 3])}, 0, 2),
    "null prediction": ({"y": [1, 2, 3, 100], "p": [2, 2, 2, None]}, 0, 3),
    "NaN target": ({"y": [1, 2, 3, NAN], "p": [2, 2, 2, INF]}, 0, 3),
    "no predictions": ({"y": [1, 2, 3], "p": [None] * 3}, None, 0),
    "infinite target": ({"y": [1, INF, 3], "p": [1, INF, 3]}, None, 3),
    "infinite prediction": ({"y": [1, 2, 3], "p": [1, -INF, 3]}, None, 3),
    "one row with weight": ({"y": [3, 8, 1], "p": [4, 0, 0], "weights": [1, 0, 0]}, None, 1),
    "infinity of no weight": ({"y": [1, 3, INF], "p": [2, 2, 0], "weights": [1, 1, 0]}, 0, 2),
    "missing weight": ({"y": [1, 3, 9], "p": [2, 2, 0], "weights": [1, 1, None]}, 0, 2),
    "missing baseline": ({"y": [1, 3, 9], "p": [2, 2, 0], "baseline": [3, 1, None]}, 0.75, 2),
    "target is baseline": ({"y": [1, 3], "p": [2, 2], "baseline": [1, 3]}, None, 2),
    "constant against baseline": ({"y": [2, 2], "p": [1, 3], "baseline": [0, 0]}, 0.75, 2),
}


@pytest.mark.parametrize("case", CASES)
def test_a_hard_group_beside_an_easy_one(source, case):
    data, r2, n = CASES[case]
    rows = len(data["y"])
    easy = {"y": [1, 3], "p": [1, 2], "weights": [1, 1], "baseline": [2, 2]}
    both = {
        name: np.append(own, easy[name]).astype(own.dtype)
        if isinstance(own, np.ndarray)
        else own + easy[name]
        for name, own in data.items()
    }
    options = {name: name for name in data.keys() - {"y", "p"}}
    frame = source({**both, "g": [0] * rows + [1, 1]})
    found = columns(accessor(frame).score("y", "p", by="g", **options))
    exact.assert_close(found["r2"][0], r2)
    assert (found["r2"][1], found["n"], found["n_dropped"]) == (0.5, [n, 2], [rows - n, 0])


def test_heights(source):
    frame = source({"y": [175, 172, 155], "p": [171.19, 175.04, 155.76]})
    assert round(scalar(accessor(frame).score("y", "p")), 3) == 0.895


def test_training_mean(source):
    frame = source({"y": [5, 6, 7], "p": [4, 6, 6]})
    exact.assert_close(scalar(accessor(frame).score("y", "p", baseline=2)), Fraction(24, 25))


def test_a_missing_key_is_a_group(source):
    frame = source({"g": [None, "a", "a", None], "y": [2, 1, 3, 6], "p": [5, 1, 2, 3]})
    found = columns(accessor(frame).score("y", "p", by="g"))
    assert (found["g"], found["r2"]) == (["a", None], [0.5, -1.25])


def test_models_are_scored_on_the_same_rows(source):
    frame = source({"y": [1, 3, 50], "a": [1, 2, 50], "b": [2, 2, None]})
    found = columns(accessor(frame).score("y", ["b", "a"], missing="drop"))
    assert found == {"prediction": ["b", "a"], "r2": [0, 0.5], "n": [2, 2], "n_dropped": [1, 1]}


@pytest.mark.parametrize(("min_n", "r2"), [(0, [0.75, 1]), (2, [None, 1]), (3, [None, None])])
def test_min_n(source, min_n, r2):
    frame = source({"g": [0, 1, 1], "y": [2, 1, 3], "p": [1, 1, 3]})
    assert columns(accessor(frame).score("y", "p", by="g", baseline=0, min_n=min_n))["r2"] == r2


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (np.empty(0), "too few rows"),
        ([INF], "too few rows"),
        ([NAN, NAN], r"too few rows \(0 rows used, 2 dropped\)"),
        ([INF, INF], "infinite values"),
        ([0.1, 0.1, 0.1], "constant target"),
    ],
)
def test_an_undefined_float_warns_with_the_first_cause(eager, y, cause):
    with pytest.warns(UndefinedScoreWarning, match=cause) as caught:
        assert math.isnan(accessor(eager({"y": y, "p": np.ones(len(y))})).score("y", "p"))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("weights", [None, "w"])
def test_agrees_with_scikit_learn(source, weights):
    rng = np.random.default_rng(0)
    y, g, w = rng.normal(5, 2, 3000), rng.integers(0, 7, 3000), rng.gamma(2, size=3000)
    p = y + rng.normal(size=3000) * g
    frame = source({"g": g, "y": y, "p": p, "w": w})
    found = columns(accessor(frame).score("y", "p", by="g", weights=weights))
    w = w if weights else np.ones_like(w)
    expected = [r2_score(y[g == k], p[g == k], sample_weight=w[g == k]) for k in range(7)]
    assert found["r2"] == pytest.approx(expected, rel=1e-12)
