"""Expressions and selectors as arguments, on eager and lazy frames, and `group_by`."""

from datetime import date

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

from r2frame import R2, ColumnError
from tests.frames import collect, columns

FRAME = pl.DataFrame(
    {
        "g": ["b", "a", "b", "a", None],
        "t": [date(2024, 1, day) for day in (1, 8, 2, 9, 10)],
        "y": [1, 1, 3, 3, 5],
        "p1": [1.0, 2, 3, 2, 0],
        "p2": [2.0, 1, 2, 2, 4],
    }
)


@pytest.fixture(params=[FRAME, FRAME.lazy()], ids=["eager", "lazy"])
def frame(request):
    return request.param


@pytest.mark.parametrize(
    "arguments",
    [
        {"y": pl.col("y").log()},
        {"pred": pl.mean_horizontal("p1", "p2").alias("blend")},
        {"pred": pl.col("p1").mean()},
        {"pred": pl.lit(2)},
        {"pred": cs.starts_with("p")},
        {"pred": pl.col("^p.$") * 2},
        {"pred": (cs.float() + pl.col("y")).name.suffix("+")},
        {"weights": 1 / pl.col("p2")},
        {"baseline": pl.col("y").shift().over("g").alias("last")},
        {"baseline": pl.col("y").mean().over("g").alias("mean")},
        {"by": pl.col("t").dt.truncate("1w")},
        {"by": cs.string() | cs.temporal()},
        {"by": pl.lit("all")},
        {"by": pl.struct("g", "t")},
    ],
    ids=lambda arguments: next(iter(arguments)),
)
def test_an_expression_is_the_column_it_computes(frame, arguments):
    ((role, expression),) = arguments.items()
    names = FRAME.select(expression).columns
    plain = {"y": "y", "pred": "p1", "by": "g"}
    named = {role: names if len(names) > 1 else names[0]}
    computed = FRAME.with_columns(expression)
    found = collect(frame.r2.score(**plain | arguments))
    assert_frame_equal(found, computed.r2.score(**plain | named))


def test_a_selector_names_its_prediction_even_if_it_finds_one(frame):
    assert columns(frame.r2.score("y", cs.ends_with("1"), by="g"))["prediction"] == ["p1"] * 3


def test_a_key_with_an_empty_name(frame):
    assert columns(frame.rename({"g": ""}).r2.score("y", "p1", by=""))[""] == ["a", "b", None]


def test_only_literals_still_count_every_row(frame):
    assert columns(frame.r2.score(pl.lit(1), [pl.col("y").mean()]))["n"] == [5]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"y": pl.col("Y") + 1}, ColumnError, "y: there is no column 'Y'. Did you mean 'y'"),
        ({"y": cs.float()}, ValueError, "y must select one column, but selects 2"),
        ({"pred": cs.boolean()}, ValueError, "pred must select at least one column"),
        ({"pred": [pl.col("p1"), pl.col("p1") * 2]}, ValueError, "two columns named 'p1'"),
        ({"weights": 1}, TypeError, "weights must be a column name or a polars expression"),
    ],
)
def test_mistakes_show_before_any_collect(frame, arguments, error, message):
    with pytest.raises(error, match=message):
        frame.r2.score(**{"y": "y", "pred": "p1"} | arguments)


def test_an_expression_must_keep_every_row():
    with pytest.raises(ColumnError, match="'p1' has 2 rows, but the frame has 5"):
        FRAME.r2.score("y", pl.col("p1").head(2))


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        (["g"], {}),
        (["g", "t"], {}),
        ([["g", "t"]], {}),
        ([{"g"}], {}),
        (["^g$"], {}),
        ([pl.col("t").dt.week()], {}),
        ([cs.string()], {}),
        ([pl.Series("s", [0, 0, 1, 1, 1])], {}),
        ([1], {}),
        (["g"], {"week": pl.col("t").dt.week(), "same": "g"}),
    ],
)
def test_group_by(keys, named):
    expected = FRAME.group_by(*keys, **named).len("n")
    expected = expected.sort(expected.columns[:-1], nulls_last=True)
    found = FRAME.group_by(*keys, **named).r2.score("y", "p1")
    assert_frame_equal(found.drop("r2", "n_dropped"), expected.cast({"n": pl.Int64}))


def test_having_is_refused():
    with pytest.raises(TypeError, match="cannot follow having"):
        FRAME.group_by("g").having(pl.len() > 1).r2.score("y", "p1")


def test_a_lazy_group_by_says_what_to_do():
    with pytest.raises(TypeError, match=r"frame\.r2\.score\(\.\.\., by="):
        R2(FRAME.lazy().group_by("g"))
