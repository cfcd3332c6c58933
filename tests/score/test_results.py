"""The shape, types and order of results, and that inputs stay as they were."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from r2frame import R2
from tests import frames
from tests.frames import accessor, collect, columns

DATA = {
    "model": ["b", "a", "b", "a", "c"],
    "y": [1, 1, 3, 3, None],
    "p": [1.0, 2, 3, 2, 0],
    "q": [2, 1, 2, 2, 0],
}


@pytest.mark.parametrize("kind", frames.ALL)
def test_result_classes(kind):
    lazy = {"polars-lazy": pl.LazyFrame, "dask": dd.DataFrame}.get(kind)
    eager = {"pandas": pd.DataFrame, "polars": pl.DataFrame}.get(kind.split("-")[0], pa.Table)
    for pred, by in [("p", "model"), (["p"], None), ("p", []), ("p", None)]:
        result = accessor(frames.make(kind, DATA)).score("y", pred, by=by)
        assert type(result) is (lazy or (float if (pred, by) == ("p", None) else eager))


def test_keys_then_predictions_then_the_score(source):
    assert list(columns(accessor(source(DATA)).score("y", ["q", "p"], by="model")).items()) == [
        ("model", list("aabbcc")),
        ("prediction", list("qpqpqp")),
        ("r2", [0.5, 0, 0, 1, None, None]),
        ("n", [2, 2, 2, 2, 0, 0]),
        ("n_dropped", [0, 0, 0, 0, 1, 1]),
    ]


def test_undefined_is_nan_in_pandas_and_null_elsewhere(source):
    result = collect(accessor(source(DATA)).score("y", "p", by="model"))
    if isinstance(result, pd.DataFrame):
        assert list(result.dtypes[1:]) == [np.float64, np.int64, np.int64]
        pd.testing.assert_index_equal(result.index, pd.RangeIndex(3), exact=True)
    else:
        table = pa.table(result)
        assert table.schema.types[1:] == [pa.float64(), pa.int64(), pa.int64()]
        assert table["r2"].to_pylist() == [0, 1, None]


@pytest.mark.parametrize("key", [pa.string(), pa.int8(), pa.dictionary(pa.int8(), pa.string())])
def test_no_rows(source, key):
    data = pa.table({"g": pa.array([], key), "y": np.empty(0), "p": np.empty(0)})
    found = columns(accessor(source(data)).score("y", ["y", "p"], by="g"))
    assert found == {name: [] for name in ["g", "prediction", "r2", "n", "n_dropped"]}
    found = columns(accessor(source(data)).score("y", ["p"]))
    assert found == {"prediction": ["p"], "r2": [None], "n": [0], "n_dropped": [0]}


def test_a_column_in_several_roles(source):
    result = accessor(source({"y": [1, 1, 2]})).score("y", "y", by="y", weights="y", baseline=0)
    assert columns(result) == {"y": [1, 2], "r2": [1, None], "n": [2, 1], "n_dropped": [0, 0]}


@pytest.mark.parametrize("name", ["*", "^.*$", 'a "b".c', "0", "Y"])
def test_names_are_never_patterns(source, name, request):
    if name == "Y" and "duckdb" in request.node.name:
        pytest.skip("DuckDB's names ignore case")
    frame = source({name: [1, 3], "y": [1, 2], "z": [0, 0]})
    assert columns(accessor(frame).score(name, ["y"]))["r2"] == [0.5]
    if "reader" not in request.node.name:
        assert columns(accessor(frame).score("y", ["y", name], by=name))[name] == [1, 1, 3, 3]


def test_inputs_are_unchanged(eager):
    frame = eager(DATA | {"c": pa.array(DATA["model"]).dictionary_encode()})

    def state():
        if isinstance(frame, pl.DataFrame):
            return frame.to_dicts(), frame.n_chunks("all"), frame.flags
        table = pa.table(frame)
        return table.to_pydict(), table.schema, [column.num_chunks for column in table.columns]

    before = state()
    accessor(frame).score("y", ["p", "q"], by=["model", "c"], weights="q", baseline="p")
    assert state() == before


def test_polars_expressions_leave_the_chunks_alone():
    frame = frames.make("polars", DATA)
    before = frame.n_chunks("all")
    frame.r2.score(pl.col("y"), pl.col("p") + pl.col("q"), by=pl.col("model"))
    assert frame.n_chunks("all") == before


def test_pandas_results_are_writable_and_independent():
    frame = pd.DataFrame(DATA)
    result = R2(frame).score("y", "p", by="q")
    result.iloc[0] = 7
    assert result.iloc[0].tolist() == [7] * 4
    assert frame.equals(pd.DataFrame(DATA))
