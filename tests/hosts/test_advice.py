"""Run the code that an error suggests, and get the right answer."""

import re
from datetime import UTC, date, datetime, time, timedelta

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import r2frame
from r2frame import R2, ColumnError
from tests.frames import accessor, make, scalar, values

Y, P, R2_OF_THEM = [1, 2, 4, None], [1, 2, 3, 4], 11 / 14
MODULES = {"np": np, "pd": pd, "pl": pl, "pa": pa, "pc": pc}


def pair(convert, y_type=None, p_type=None):
    """y and p, which may differ in their units."""
    y, p = ([k and convert(k) for k in own] for own in (Y, P))
    return {"y": pa.array(y, y_type), "p": pa.array(p, p_type)}


def day(k):
    return datetime(2024, 1, k)


CASES = {
    "text": pair(str),
    "categories": {n: own.dictionary_encode() for n, own in pair(lambda k: str(9 - k)).items()},
    "dates": pair(lambda k: date(2024, 1, k)),
    "times": pair(day, pa.timestamp("ms"), pa.timestamp("ns")),
    "dates and times": pair(lambda k: date(2024, 1, k)) | {"p": pair(day)["p"]},
    "zoned": pair(
        lambda k: day(k).replace(tzinfo=UTC),
        pa.timestamp("ms", "Asia/Tokyo"),
        pa.timestamp("us", "UTC"),
    ),
    "times of day": pair(time, pa.time32("s"), pa.time64("us")),
}


def remedy(call):
    """The column that the error names, and its advice."""
    with pytest.raises(ColumnError) as caught:
        call()
    return re.search(
        r"'(\w+)'.*(?:Convert it with|your dates,) (.*)\.$", str(caught.value)
    ).groups()


def converted(frame, name, advice):
    code, _, sql = advice.partition(" or, in SQL, ")
    if isinstance(frame, duckdb.DuckDBPyRelation):
        return frame.project(f"* REPLACE ({sql} AS {name})")
    column = eval(code, MODULES | {"df": frame, "table": frame})
    if isinstance(frame, pa.Table):
        return frame.drop_columns(name).append_column(name, column)
    return (
        frame.with_columns(column)
        if isinstance(column, pl.Expr)
        else frame.assign(**{name: column})
    )


def assert_advice_works(frame):
    for _ in "yp":
        frame = converted(frame, *remedy(lambda f=frame: scalar(R2(f).score("y", "p"))))
    assert scalar(R2(frame).score("y", "p")) == pytest.approx(R2_OF_THEM)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "kind", ["pandas", "pandas-arrow", "dask", "polars", "polars-lazy", "arrow", "duckdb"]
)
def test_values_that_are_not_numbers(kind, case):
    assert_advice_works(make(kind, CASES[case]))


@pytest.mark.parametrize(
    "convert",
    [
        lambda s: s.astype("category"),
        lambda s: pd.to_timedelta(s, "D").astype("category"),
        lambda s: pd.to_datetime(s, unit="D").astype("category"),
        lambda s: pd.to_datetime(s, unit="D").dt.to_period("D"),
        lambda s: s.astype("string").astype(object),
    ],
)
def test_types_of_pandas_alone(convert):
    assert_advice_works(pd.DataFrame({"y": Y, "p": P}).apply(convert))


@pytest.mark.parametrize("case", ["text", "categories", "dates", "times", "dates and times"])
@pytest.mark.parametrize("wrap", [pa.Array.to_pylist, pa.Array.to_pandas, pl.Series, pa.array])
def test_arrays_that_are_not_numbers(wrap, case):
    arrays = {"y_true": wrap(CASES[case]["y"]), "y_pred": wrap(CASES[case]["p"])}
    for _ in arrays:
        name, code = remedy(lambda: r2frame.score(**arrays))
        arrays[name] = eval(code, MODULES | arrays)
    assert r2frame.score(**arrays) == pytest.approx(R2_OF_THEM)


def test_nothing_is_suggested_where_no_conversion_fits(eager):
    with pytest.raises(ColumnError, match="Choose a column of numbers"):
        accessor(eager({"y": [1, 2], "p": [[1], [2]]})).score("y", "p")


def test_intervals_of_months_are_not_durations():
    with pytest.raises(ColumnError, match="'y' has type"):
        R2(duckdb.sql("SELECT to_months(range::INT) AS y FROM range(3)")).score("y", "y")


@pytest.mark.parametrize("encoded", [False, True])
@pytest.mark.parametrize("window", [2, timedelta(days=5)])
def test_text_in_order_by(eager, window, encoded):
    times = pa.array(["1/10/2024", "1/6/2024", "1/2/2024"])
    frame = eager(
        {"y": [5, 3, 1], "p": [5, 2, 1], "t": times.dictionary_encode() if encoded else times}
    )

    def rolling():
        return accessor(frame).rolling("y", "p", window=window, order_by="t")

    frame = converted(frame, *remedy(rolling))
    assert values(rolling()) == [0.5, 0.5, None]


def test_ordered_categories_may_order_rows():
    data, levels = (
        {"y": [5, 3, 1], "p": [5, 2, 1], "t": ["Mar", "Feb", "Jan"]},
        ["Jan", "Feb", "Mar"],
    )
    frame = pd.DataFrame(data).astype({"t": pd.CategoricalDtype(levels, ordered=True)})
    for own in (frame, pa.table(frame), pl.DataFrame(data).cast({"t": pl.Enum(levels)})):
        assert values(R2(own).rolling("y", "p", window=2, order_by="t")) == [0.5, 0.5, None]


def test_text_in_a_grouper():
    frame = pd.DataFrame({"t": ["2024-01-05", "2024-02-01", "2024-01-31"], "y": 1})

    def score():
        return frame.r2.score("y", "y", by=pd.Grouper(key="t", freq="MS"))

    frame = converted(frame, *remedy(score))
    assert score()["n"].to_list() == [2, 1]


@pytest.mark.parametrize("encoded", [False, True])
def test_a_category_points_to_fit(eager, encoded):
    kinds = pa.array(["low", "low", "top", "top"])
    frame = eager({"y": [1, 3, 5, 7], "kind": kinds.dictionary_encode() if encoded else kinds})
    with pytest.raises(ColumnError, match=r"use fit\(y, 'kind'\)\.$"):
        accessor(frame).score("y", "kind")
    assert values(accessor(frame).fit("y", "kind").summary()["r2"]) == pytest.approx([0.8])


@pytest.mark.parametrize("several", [("a", "b"), ["a", "b"]], ids=str)
def test_several_clusters_are_to_be_made_one(several):
    data = {"y": [1, 2, 4, 7], "p": [1, 2, 3, 5], "a": [1, 1, 2, 2], "b": [1, 2, 1, 2]}
    pandas, polars = pd.DataFrame(data), pl.DataFrame(data)
    for frame in (pandas, polars):
        with pytest.raises((ColumnError, TypeError), match=r"ngroup\(\).*pl\.struct") as caught:
            frame.r2.report("y", "p", cluster=several)
        assert "pass a list" not in str(caught.value)
    expected = pytest.approx(pandas.r2.report("y", "p")["ci_low"][0])
    joined = pandas.groupby(["a", "b"]).ngroup()
    assert pandas.r2.report("y", "p", cluster=joined)["ci_low"][0] == expected
    assert polars.r2.report("y", "p", cluster=pl.struct(["a", "b"]))["ci_low"][0] == expected
