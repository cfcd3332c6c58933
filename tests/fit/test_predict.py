import math
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from r2frame import ColumnError, DataError
from tests import frames
from tests.fit.oracles import sample
from tests.frames import accessor, columns, make, values

# Each group's line is y = slope * x, with residuals that cancel.
LINES = {
    "x": [1, 1, 2, 2] * 3,
    "y": [s * x + e for s in (1, 2, 3) for x in (1, 2) for e in (-1, 1)],
}


def keyed(keys, kind=None):
    return LINES | {"g": pa.array([key for key in keys for _ in range(4)], kind)}


@pytest.mark.parametrize("other", frames.EAGER)
@pytest.mark.parametrize(
    "keys",
    [
        ["b", "a long key, past twelve bytes", None, "new"],
        [2**62 + 1, 2**62, None, 2**62 + 2],
        [0.5, -0.0, None, 7.0],
        [date(2024, 1, 2), date(2024, 1, 1), None, date(2020, 1, 1)],
    ],
    ids=["text", "integers", "floats", "dates"],
)
def test_rows_find_their_group_in_any_library(eager, other, keys):
    fit = accessor(eager(keyed(keys[:3]))).fit("y", "x", by="g")
    new = {"g": [keys[at] for at in (2, 3, 1, 0, 0, 0)], "x": [10, 10, 10, 10, None, math.inf]}
    frame = make(other, new)
    found = fit.predict(frame)
    assert type(found) is type(frame["x"])
    assert values(found) == pytest.approx([30, None, 20, 10, None, None])
    assert [low is None for low in columns(fit.interval(frame))["low"]] == [0, 1, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("fitted", "asked"),
    [
        (pa.int8(), pa.int64()),
        (pa.uint64(), pa.int32()),
        (pa.int64(), pa.float64()),
        (pa.timestamp("ns"), pa.timestamp("ms")),
        (pa.timestamp("us", "UTC"), pa.timestamp("ms", "Asia/Tokyo")),
    ],
    ids=str,
)
def test_keys_match_by_value_across_types(eager, fitted, asked):
    def cast(numbers, kind):
        start = pa.timestamp("s", kind.tz) if pa.types.is_timestamp(kind) else pa.int64()
        return pa.array(numbers, start).cast(kind)

    fit = accessor(eager(LINES | {"g": cast(np.repeat([1, 2, 3], 4), fitted)})).fit(
        "y", "x", by="g"
    )
    found = fit.predict(eager({"g": cast([3, 4, 1], asked), "x": [1, 1, 1]}))
    assert values(found) == pytest.approx([3, None, 1])


def test_categories_match_by_value_and_not_by_code():
    frame = make("pandas", keyed("abc")).astype({"g": "category"})
    for order in ("cba", "zcab"):
        new = pd.DataFrame({"g": pd.Categorical(list("cab"), list(order)), "x": 1})
        assert frame.r2.fit("y", "x", by="g").predict(new).to_list() == pytest.approx([3, 1, 2])


def test_bins_match_although_the_other_bins_differ():
    frame = pd.DataFrame(LINES).assign(g=pd.cut(np.repeat([1, 2, 3], 4), [0, 1, 2, 3]))
    new = pd.DataFrame({"g": pd.cut([3, 9, 2, -1], [1, 2, 3, 9]), "x": 1})
    assert values(frame.r2.fit("y", "x", by="g").predict(new)) == pytest.approx([3, None, 2, None])
    assert values(frame.r2.fit("y", "g").predict(new)) == pytest.approx([4.5, None, 3, None])


def test_keys_of_mixed_types_match_only_as_objects():
    frame = pd.DataFrame(LINES).assign(g=[1] * 4 + ["1"] * 4 + [None] * 4)
    fit = frame.r2.fit("y", "x", by="g")
    assert values(fit.predict(frame[::4])) == pytest.approx([1, 2, 3])
    with pytest.raises(ColumnError, match="'g' mixes"):
        fit.predict(frame.assign(g=1))


@pytest.mark.parametrize(
    "index", [[5] * 12, list("lkjihgfedcba"), pd.MultiIndex.from_product([[1, 0], range(6)])]
)
def test_results_keep_the_index(index):
    frame = make("pandas", keyed("cab")).set_axis(index)
    fit = frame.r2.fit("y", "x", by="g")
    predicted, interval = fit.predict(frame[::-1]), fit.interval(frame)
    assert (predicted.name, list(interval)) == ("predicted", ["predicted", "low", "high"])
    assert predicted.index.equals(frame.index[::-1])
    assert interval.index.equals(frame.index)
    assert predicted.to_list() == pytest.approx([6, 6, 3, 3, 4, 4, 2, 2, 2, 2, 1, 1])


def test_several_keys_and_index_levels():
    frame = make("pandas", keyed("aab") | {"h": np.repeat([0, 1, 1], 4)})
    fit = frame.set_index("h").r2.fit("y", "x", by=["g", "h"])
    new = pl.DataFrame({"g": list("baba"), "h": [1, 1, 0, 0], "x": 1})
    assert values(fit.predict(new)) == pytest.approx([3, 2, None, 1])


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("freq", ["W", "7D"])
def test_calendar_buckets_stay_those_of_the_fit(freq, grouped):
    start = pd.Timestamp("2024-01-01")
    frame = pd.DataFrame(LINES).assign(t=start + pd.to_timedelta(np.repeat([0, 8, 16], 4), "D"))
    key = pd.Grouper(key="t", freq=freq)
    fit = frame.groupby(key).r2.fit("y", "x") if grouped else frame.r2.fit("y", "x", by=key)
    for days, expected in (([13, 14, 30], [2, 3, None]), ([-3, 6, 7], [None, 1, 2])):
        new = pd.DataFrame({"t": start + pd.to_timedelta(days, "D"), "x": 1})
        assert values(fit.predict(new)) == pytest.approx(expected)


def test_expressions_are_evaluated_on_the_new_frame():
    frame = make("polars", keyed([10, 21, 32]))
    fit = frame.r2.fit(pl.col("y") * 2, (pl.col("x") + 1).alias("next"), by=pl.col("g") // 10)
    assert fit.coefficients()["term"][1] == "next"
    assert values(fit.predict(pl.DataFrame({"g": [39, 15], "x": 5}))) == pytest.approx([30, 10])


def test_groupbys():
    data = keyed(["a", "b", None])
    frame, new = make("pandas", data), pl.DataFrame({"g": [None, "b"], "x": 1})
    for grouped, expected in (
        (frame.groupby("g"), [None, 2]),
        (frame.groupby(frame.g, dropna=False), [3, 2]),
        (make("polars", data).group_by("g"), [3, 2]),
    ):
        fit = grouped.r2.fit("y", "x")
        assert values(fit.predict(new)) == pytest.approx(expected)
        whole = frame.r2.fit("y", "x", by="g").summary()[: 3 if expected[0] else 2]
        assert values(fit.summary()["loo_r2"]) == pytest.approx(whole.loo_r2.to_list())


def test_only_a_prediction_interval_reads_the_weights():
    fit = make("polars", sample()).r2.fit("y", "x", weights="w")
    new = pl.DataFrame({"x": [1.0] * 3})
    assert fit.interval(new, "confidence")["low"].null_count() == 0
    with pytest.raises(ColumnError, match="'w'"):
        fit.interval(new)
    found = fit.interval(new.with_columns(w=pl.Series([1, 0, None])))
    assert found["predicted"].null_count() == 0
    assert found["low"].is_null().to_list() == [False, True, True]
    with pytest.raises(DataError, match="'w'"):
        fit.interval(new.with_columns(w=-1))


def test_missing_inputs_are_undefined_even_after_a_strict_fit(eager):
    fit = accessor(eager(sample())).fit("y", ["x", "kind"], by="g", missing="raise")
    new = {"g": ["p", "p"], "x": [1.0, 2.0], "kind": ["low", "top"]}
    for name in new:
        assert values(fit.predict(eager(new | {name: [None, None]}))) == [None, None]
    assert columns(fit.interval(eager(pa.table(new).slice(0, 0))))["low"] == []


def test_refusals():
    frame = make("polars", sample())
    fit = frame.r2.fit("y", ["x", "kind"], by="g")
    for name, value in (("g", 1), ("kind", 1), ("x", "1")):
        with pytest.raises(ColumnError, match=f"'{name}'"):
            fit.predict(frame.with_columns(pl.lit(value).alias(name)))
        with pytest.raises(ColumnError, match=f"'{name}'"):
            fit.predict(frame.drop(name))
    with pytest.raises(TypeError, match="eager"):
        fit.predict(frame.lazy())
    with pytest.raises(ValueError, match="kind"):
        fit.interval(frame, "both")
    with pytest.raises(ValueError, match="confidence"):
        fit.coefficients(95)
