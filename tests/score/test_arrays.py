"""`r2frame.score`, on values outside a frame."""

import math
from array import array
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import r2frame
from r2frame import ColumnError, DataError
from tests import exact

Y, P, W, B = [1, 2, None, 4, 8], [2, 2, 3, 5, 6], [1, 2, 3, 4, 5], [0, 1, 1, 2, 2]
CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "numpy": lambda v: np.array(v, float),
    "reversed": lambda v: np.array(v[::-1], np.float32)[::-1],
    "record field": lambda v: np.array([(0, x) for x in v], "i1,f8")["f1"],
    "objects": lambda v: np.array([pd.NA if x is None else Decimal(x) for x in v]),
    "masked": lambda v: np.ma.masked_equal([-1 if x is None else x for x in v], -1),
    "array": lambda v: array("d", np.array(v, float)),
    "pandas": lambda v: pd.Series(v, list("abcde"), "Int8"),
    "pandas subclass": lambda v: type("Own", (pd.Series,), {})(v, dtype="Int8"),
    "index": pd.Index,
    "extension array": pd.array,
    "polars": pl.Series,
    "arrow": pa.array,
    "chunked": lambda v: pa.chunked_array([v[:2], v[2:]]),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_containers(kind):
    make = CONTAINERS[kind]
    found = r2frame.score(make(Y), P, weights=make(W), baseline=make(B))
    assert type(found) is float
    exact.assert_close(found, exact.r2(Y, P, W, B))


@pytest.mark.parametrize("baseline", [2, 2.5, np.float32(2.5), np.int8(2), Decimal("2.5")])
def test_a_number_as_baseline(baseline):
    exact.assert_close(
        r2frame.score(Y, P, baseline=baseline), exact.r2(Y, P, None, [float(baseline)] * 5)
    )


def test_large_integers_in_lists_keep_their_bits():
    y, p = [2**62 + 1, 2**62 + 3, math.nan], [2**62 + 1, 2**62 + 2, 0]
    assert r2frame.score(y, p) == r2frame.score(y, p, baseline=2**62 + 2) == 0.5


@pytest.mark.parametrize("y", [[], [None, None], [1], [2, 2]])
def test_undefined(y):
    with pytest.warns(r2frame.UndefinedScoreWarning) as caught:
        assert math.isnan(r2frame.score(y, y))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"y_pred": [1, 2, 3]}, DataError, "y_true has 2, y_pred has 3"),
        ({"weights": [1]}, DataError, "weights has 1"),
        ({"y_pred": pd.Series([1, 2], [1, 0])}, DataError, "y_true and y_pred have different ind"),
        ({"weights": CONTAINERS["pandas subclass"]({1: 1, 0: 2})}, DataError, "different indexes"),
        ({"y_pred": [1, None], "missing": "raise"}, DataError, "'y_pred' is missing in 1 row"),
        ({"y_pred": np.ones((2, 1))}, ValueError, r"y_pred must be one-dim.* \(2, 1\)"),
        ({"y_pred": pd.DataFrame({"a": [1, 2]})}, ValueError, "y_pred must be one-dimensional"),
        ({"y_pred": [[1], [2, 3]]}, ColumnError, "'y_pred' has type object"),
        ({"y_pred": ["1", "2"]}, ColumnError, r"np.asarray\(y_pred, dtype=float\)"),
        ({"y_pred": pd.Series(["1", "2"])}, ColumnError, r"np.asarray\(y_pred, dtype=float\)"),
        ({"y_pred": pl.Series(["1", "2"])}, ColumnError, r"np.asarray\(y_pred, dtype=float\)"),
        ({"y_pred": "p"}, TypeError, "y_pred must be a list, array or Series, not str"),
        ({"y_pred": None}, TypeError, "y_pred must be a list"),
        ({"y_pred": iter([1, 2])}, TypeError, "y_pred must be a list"),
    ],
)
def test_mistakes(arguments, error, message):
    with pytest.raises(error, match=message):
        r2frame.score(pd.Series([1, 2]), **{"y_pred": [1, 2]} | arguments)
