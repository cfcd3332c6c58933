"""`r2frame.score`, on values outside a frame."""

import math
from array import array
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GridSearchCV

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
    "column vector": lambda v: np.array(v, float)[:, None],
    "frame": lambda v: pl.DataFrame({"only": v}),
    "xarray": lambda v: xr.DataArray(np.array(v, float), {"t": list("abcde")}),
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
        ({"y_pred": [1, math.nan]}, DataError, "'y_pred' is missing in 1 row with a known"),
        ({"y_pred": np.ones((2, 1, 1))}, ValueError, r"y_pred must have one or two.* \(2, 1, 1\)"),
        ({"y_pred": np.ones((2, 2))}, DataError, "y_pred has 2 columns, but needs 1"),
        ({"weights": [1, 1], "sample_weight": [1, 1]}, TypeError, "only one of them"),
        ({"sample_weight": [1, -1]}, DataError, "'sample_weight' has a negative"),
        ({"multioutput": "mean"}, ValueError, "multioutput must be"),
        ({"multioutput": [1, 2]}, ValueError, "multioutput needs a weight for each of 1"),
        ({"multioutput": [-1]}, ValueError, "multioutput must be a number from 0"),
        ({"y_pred": [[1], [2, 3]]}, ColumnError, "'y_pred' has type object"),
        ({"y_pred": "p"}, TypeError, "y_pred must be a list, array or Series, not str"),
        ({"y_pred": None}, TypeError, "y_pred must be a list"),
        ({"y_pred": iter([1, 2])}, TypeError, "y_pred must be a list"),
    ],
)
def test_mistakes(arguments, error, message):
    with pytest.raises(error, match=message):
        r2frame.score(pd.Series([1, 2]), **{"y_pred": [1, 2]} | arguments)


def test_a_missing_prediction_is_dropped_on_request():
    assert r2frame.score([1, 3, 5, 7], [1, 2, math.nan, None], missing="drop") == 0.5


def test_labels_that_differ_are_refused():
    y = xr.DataArray([[1, 5], [3, 9]], {"t": [10, 20], "site": ["a", "b"]})
    frame = y.to_pandas()
    for one, other in [
        (y, y[::-1]),
        (y, y.assign_coords(site=["a", "c"])),
        (y.drop_vars(["t", "site"]), y.drop_vars(["t", "site"]).T),
        (y[:, 0], frame["a"][::-1]),
        (frame, frame[["b", "a"]]),
    ]:
        with pytest.raises(DataError, match="different indexes"):
            r2frame.score(one, other)
    assert r2frame.score(y, y[::-1].reindex_like(y)) == 1
    assert r2frame.score(frame, frame.add_suffix("_pred")) == 1
    assert r2frame.score(y[:, 0], y[::-1, 0].to_numpy()) == -3


rng = np.random.default_rng(0)
X = rng.normal(size=(60, 12))
TARGETS = (X[:, :3] + rng.normal(size=(60, 3))) * [1, 5, 20]
WEIGHTS = rng.uniform(0, 2, 60) ** 3


@pytest.mark.parametrize("wrap", [np.asarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("how", ["uniform_average", "raw_values", "variance_weighted", [1, 0, 3]])
def test_several_outputs(wrap, how):
    options = {"multioutput": how, "sample_weight": WEIGHTS}
    found = r2frame.score(wrap(TARGETS), wrap(X[:, :3]), **options)
    expected = r2_score(TARGETS, X[:, :3], **options)
    assert (type(found), found) == (type(expected), pytest.approx(expected, rel=1e-12))


def test_variances_as_weights_at_their_limits():
    y, p = np.array([[1, 7], [3, 7]]), np.array([[1, 0], [2, 0]])
    assert r2frame.score(y, p, multioutput="variance_weighted") == 0.5
    with pytest.raises(DataError, match="Rescale"):
        r2frame.score(TARGETS * 1e-200, X[:, :3] * 1e-200, multioutput="variance_weighted")


@pytest.mark.parametrize("weights", [{}, {"sample_weight": WEIGHTS}], ids=len)
@pytest.mark.parametrize("y", [TARGETS[:, 0], TARGETS[:, :1], TARGETS], ids=lambda y: str(y.shape))
def test_a_search_picks_what_scikit_learn_picks(y, weights):
    ours, theirs = (
        GridSearchCV(Ridge(), {"alpha": [1e4, 10, 1e-3]}, scoring=scoring).fit(X, y, **weights)
        for scoring in (make_scorer(r2frame.score), "r2")
    )
    assert ours.best_index_ == theirs.best_index_ > 0
    found, expected = (search.cv_results_["mean_test_score"] for search in (ours, theirs))
    assert found == pytest.approx(expected)
