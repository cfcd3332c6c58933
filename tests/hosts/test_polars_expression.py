"""`pl.col(...).r2.score(...)` in every context."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from r2frame import ColumnError, DataError

rng = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        "t": range(200),
        "g": [9, *rng.integers(0, 6, 199)],
        "y": 1e9 + rng.normal(size=200),
        "p": pl.Series(1e9 + rng.normal(size=200)).scatter([3, 50], None),
        "w": rng.integers(0, 4, 200),
    }
)
SCORE = pl.col("y").r2.score("p")


@pytest.fixture(params=["in-memory", "streaming"])
def collect(request):
    return lambda plan: plan.collect(engine=request.param)


def verb(frame=FRAME, pred="p", by="g", **options):
    return frame.r2.score("y", pred, by=by, **options).select(by, y="r2")


def assert_same(found, expected):
    assert_frame_equal(found, expected, check_row_order=False, rel_tol=1e-12, abs_tol=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w"},
        {"weights": pl.lit(2)},
        {"baseline": 1e9, "min_n": 1},
        {"baseline": pl.col("p") + 1, "weights": pl.col("w") ** 2},
        {"min_n": 33},
        {"pred": "y"},
        {"pred": pl.lit(1e9)},
        {"pred": pl.lit(None)},
    ],
    ids=lambda options: "-".join(options),
)
def test_select_agg_and_over_agree_with_the_verb(collect, options):
    score, lazy = pl.col("y").r2.score(**{"pred": "p"} | options), FRAME.lazy()
    expected = verb(**options)
    assert_same(collect(lazy.group_by("g").agg(score)), expected)
    spread = FRAME.select("t", "g").join(expected, on="g")
    assert_same(collect(lazy.select("t", "g", score.over("g"))), spread)
    whole = verb(FRAME.with_columns(g=0), **options)["y"]
    assert_same(collect(lazy.select(score)), whole.to_frame())
    assert collect(lazy.with_columns(score))["y"].to_list() == pytest.approx([whole[0]] * 200)


def test_an_aggregate_is_each_groups_own(collect):
    score = pl.col("y").r2.score("p", baseline=pl.col("y").min())
    expected = verb(baseline=pl.col("y").min().over("g"))
    assert_same(collect(FRAME.lazy().group_by("g").agg(score)), expected)


def test_overlapping_windows(collect):
    windows = FRAME.lazy().group_by_dynamic("t", every="30i", period="50i")
    rows = FRAME.join(pl.DataFrame({"start": range(0, 200, 30)}), how="cross")
    rows = rows.filter((pl.col("t") - pl.col("start")).is_between(0, 49))
    assert_same(collect(windows.agg(SCORE)), verb(rows, by="start").rename({"start": "t"}))


def test_filters_can_empty_a_group(collect):
    kept = (pl.col("g") % 2 == 0) & (pl.col("w") > 0)
    score = pl.col("y").filter(kept).r2.score(pl.col("p").filter(kept), weights=pl.lit(1))
    expected = FRAME.select("g").unique().join(verb(FRAME.filter(kept)), on="g", how="left")
    assert_same(collect(FRAME.lazy().group_by("g").agg(score)), expected)


def test_no_rows(collect):
    empty = FRAME.clear().lazy()
    assert collect(empty.select(SCORE)).to_dicts() == [{"y": None}]
    assert_same(collect(empty.group_by("g").agg(SCORE)), verb().clear())
    assert_same(collect(empty.select("g", SCORE.over("g"))), verb().clear())


def test_several_scores_in_one_query_stay_apart(collect):
    plan = (
        FRAME.lazy()
        .group_by("g")
        .agg(a=pl.col("y").r2.score("p", baseline=0), b=pl.col("y").r2.score("p", baseline=1e9))
    )
    assert plan.collect_schema().dtypes() == [pl.Int64, pl.Float64, pl.Float64]
    assert_same(collect(plan).select("g", y="a"), verb(baseline=0))
    assert_same(collect(plan).select("g", y="b"), verb(baseline=1e9))


def test_several_targets():
    found = FRAME.select(pl.col("y", "p").r2.score("p"))
    assert found.to_dicts() == [{"y": FRAME.r2.score("y", "p", missing="drop"), "p": 1}]


def test_as_a_filter(collect):
    limit = verb()["y"].median()
    kept = collect(FRAME.lazy().filter(SCORE.over("g") > limit))
    assert set(kept["g"]) == set(verb().filter(pl.col("y") > limit)["g"])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"weights": pl.col("w") - 1}, DataError, "'w' has a negative or infinite weight"),
        ({"pred": pl.col("p").cast(pl.String)}, ColumnError, "'p' has type String"),
        ({"pred": pl.col("p").drop_nulls()}, ValueError, "as many rows as y"),
        ({"pred": ["p"]}, TypeError, "pred must be a column name"),
        ({"min_n": -1}, ValueError, "min_n"),
    ],
)
def test_mistakes(options, error, message):
    with pytest.raises(error, match=message):
        FRAME.group_by("g").agg(pl.col("y").r2.score(**{"pred": "p"} | options))
