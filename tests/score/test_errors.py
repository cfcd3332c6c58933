"""Mistakes, and what the user is told."""

from math import inf, nan

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from r2frame import R2, ColumnError, DataError, DroppedRowsWarning
from tests.frames import accessor, collect, make

DATA = {
    "price": [2, 0, 4, 1],
    "p": [3, 0, 4, 1],
    "gaps": [None, 1, 2, nan],
    "w": [-1, 4, 4, inf],
    "n": [1, 1, 2, 2],
    "prediction": [1, 1, 2, 2],
}


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"y": "Price "}, ColumnError, "y: there is no column 'Price '. Did you mean 'price'"),
        ({"by": "zzz"}, ColumnError, r"by: there is no column 'zzz'. The columns are \['price', "),
        ({"by": ("p", "w")}, (ColumnError, TypeError), "by.* pass a list"),
        ({"by": "n"}, ColumnError, "'n' has the name of a column of the result. Rename"),
        ({"by": "prediction", "pred": ["p"]}, ColumnError, "'prediction' .* Rename"),
        ({"by": ["p", "p"]}, ColumnError, "'p' has the name of another key"),
        ({"pred": ["p", "w", "p"]}, ValueError, "pred has two columns named 'p'"),
        ({"pred": []}, ValueError, "pred must select at least one column"),
        ({"y": None}, ValueError, "y must select one column"),
        ({"y": ["price"]}, TypeError, "y takes one column name, not a list"),
        ({"missing": "skip"}, ValueError, "missing must be 'drop' or 'raise', not 'skip'"),
        ({"min_n": -1}, ValueError, "min_n must be at least 0"),
        ({"min_n": 2.5}, TypeError, "min_n must be a whole number"),
        ({"baseline": nan}, ValueError, "baseline must be finite"),
        ({"baseline": 10**400}, ValueError, "baseline must be finite"),
        ({"weights": "w"}, DataError, "'w' has a negative or infinite weight in 2 rows"),
        ({"weights": "w", "pred": "gaps"}, DataError, "'w' has a negative .* in 2 rows"),
        *(
            ({role: "gaps", "missing": "raise"}, DataError, "'gaps' is missing in 2 rows")
            for role in ["y", "pred", "weights", "baseline"]
        ),
        ({"weights": "gaps", "baseline": 1, "missing": "raise"}, DataError, "'gaps' is missing"),
    ],
)
def test_message(source, arguments, error, message):
    with pytest.raises(error, match=message):
        collect(accessor(source(DATA)).score(**{"y": "price", "pred": "p"} | arguments))


@pytest.mark.parametrize("kind", ["arrow", "polars-lazy", "dask", "duckdb"])
@pytest.mark.parametrize("pred", [np.ones(4), pd.Series(range(4)), pl.Series(range(4)), len])
def test_only_eager_frames_take_values_for_names(kind, pred):
    with pytest.raises(TypeError, match="pred must be a column name"):
        accessor(make(kind, DATA)).score("price", pred)


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", "reader"])
@pytest.mark.parametrize("role", ["pred", "weights", "baseline"])
def test_a_float_warns_of_the_known_targets_that_it_leaves_out(kind, role):
    data = {"y": [1, 3, None, 9, 7], "p": [1, 2, 0, 0, 0], "gaps": [2, 2, None, None, nan]}
    arguments = {"y": "y", "pred": "p", role: "gaps"}
    with pytest.warns(DroppedRowsWarning, match="'gaps' is missing in 2 rows with a known") as seen:
        found = accessor(make(kind, data)).score(**arguments)
    assert seen[0].filename == __file__
    assert found == accessor(make(kind, data)).score(**arguments, missing="drop")
    assert found == (0 if role == "pred" else 0.5)


def test_errors_about_columns_and_data_are_value_errors():
    for pred in ("absent", np.ones(3)):
        with pytest.raises(ValueError, match="pred"):
            pd.DataFrame(DATA).r2.score("price", pred)


def test_a_missing_key_or_a_zero_weight_is_not_a_missing_value(source):
    result = accessor(source(DATA)).score("price", "p", by="gaps", weights="p", missing="raise")
    assert len(collect(result)) == 3


@pytest.mark.parametrize(
    "frame",
    [pd.DataFrame([[1, 2, 3]], columns=list("ypp")), pa.table([[1], [2], [3]], list("ypp"))],
    ids=["pandas", "arrow"],
)
def test_duplicated_columns_matter_only_where_used(frame):
    with pytest.raises(ColumnError, match="pred: more than one column is named 'p'"):
        R2(frame).score("y", "p")
    assert len(R2(frame).score("y", ["y"])) == 1


@pytest.mark.parametrize(
    "source", [DATA, None, np.eye(2), pd.Series([1]), pl.Series([1]), pa.chunked_array([[1]])]
)
def test_not_a_frame(source):
    with pytest.raises(TypeError, match="source must be a pandas, polars or Dask frame"):
        R2(source)


@pytest.mark.parametrize("setting", ["0", "two"])
def test_a_bad_thread_count(monkeypatch, setting):
    monkeypatch.setenv("R2FRAME_THREADS", setting)
    with pytest.raises(ValueError, match="R2FRAME_THREADS must be"):
        R2(pa.table(DATA)).score("price", "p")
