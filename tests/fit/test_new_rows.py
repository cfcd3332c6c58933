"""`predict` gives the fitted model's value, or refuses. It never works a predictor out anew."""

import pickle
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pytest

from r2frame import ColumnError
from tests import frames
from tests.frames import accessor, columns, make, values

DATA = {"x": [1.0, 2, 3, 4] * 2, "y": [1.0, 3, 4, 8, 2, 6, 8, 16], "g": [1] * 4 + [2] * 4}
PANDAS, POLARS, X = pd.DataFrame(DATA), pl.DataFrame(DATA), pl.col("x")


def assert_refuses(fit, frame):
    for own in (fit, pickle.loads(pickle.dumps(fit))):
        with pytest.raises(ColumnError, match="Add it as a column to both frames"):
            own.predict(frame)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "expression",
    [
        X - X.mean(),
        X.shift(),
        X.rank(),
        X.cum_sum().over("g"),
        X / pl.len(),
        X.fill_null(strategy="forward"),
        X + pl.Series(DATA["y"]),
        X.map_batches(lambda s: s - s.min(), pl.Float64),
        cs.by_name("x", "g").rank(),
    ],
)
def test_expressions_that_read_other_rows(expression, lazy):
    r2 = (POLARS.lazy() if lazy else POLARS).r2
    assert_refuses(r2.fit("y", expression), POLARS)
    assert_refuses(r2.fit("y", "x", by=expression), POLARS)


def test_the_advice_gives_the_fitted_value():
    frame, new = POLARS[:4], pl.DataFrame({"x": [5, 6]})
    frame, new = (own.with_columns(centred=X - frame["x"].mean()) for own in (frame, new))
    assert values(frame.r2.fit("y", "centred").predict(new)) == pytest.approx([9.5, 11.7])


@pytest.mark.parametrize(
    "expression",
    [
        X.log(),
        pl.when(X > 2).then(X).otherwise(0),
        X.is_in([1.0, 4.0]),
        pl.sum_horizontal("x", "g"),
        X.cast(pl.Int8).cast(pl.String),
        pl.col("x", "g") ** 2,
    ],
    ids=str,
)
def test_row_wise_expressions(expression):
    fit = pickle.loads(pickle.dumps(POLARS.r2.fit("y", expression)))
    computed = POLARS.with_columns(expression)
    expected = computed.r2.fit("y", POLARS.select(expression).columns).predict(computed)
    assert values(fit.predict(POLARS[3:6].drop("y"))) == values(expected[3:6])
    with pytest.raises(ColumnError, match=r"""x: .*['"]x['"]"""):
        fit.predict(POLARS.drop("x"))
    with pytest.raises(ColumnError, match="needs a polars frame"):
        fit.predict(PANDAS)


@pytest.mark.parametrize(
    "expression", [cs.exclude("y") * 2, pl.sum_horizontal(cs.exclude("y")), pl.first() * 2]
)
def test_a_selector_must_find_the_same_columns(expression):
    assert_refuses(POLARS.r2.fit("y", expression), POLARS.select("g", "x", z=1))


def test_an_expression_that_was_unpickled_as_another():
    stored = pickle.dumps(POLARS.r2.fit("y", X + 1))
    plus, minus = ((X + 1).__getstate__(), (X - 1).__getstate__())
    assert stored.count(plus) == 1
    assert_refuses(pickle.loads(stored.replace(plus, minus)), POLARS)


@pytest.mark.parametrize("frame", [PANDAS, POLARS], ids=["pandas", "polars"])
def test_values_from_outside_the_frame(frame):
    group = frame.groupby if frame is PANDAS else frame.group_by
    assert_refuses(group(frame["g"] - 1).r2.fit("y", "x"), frame)
    assert_refuses(frame.r2.fit("y", frame["x"] - 1), frame)
    assert_refuses(frame.r2.fit("y", np.array(DATA["y"])), frame)
    fit = group(frame["g"]).r2.fit("y", frame["x"], weights=np.ones(8))
    assert values(fit.predict(pa.table({"x": [5], "g": [2]}))) == pytest.approx([19])
    with pytest.raises(ColumnError, match="weights: 'weights' came from outside"):
        fit.interval(frame)


def test_functions_of_a_pandas_frame():
    assert_refuses(PANDAS.r2.fit("y", lambda d: d.x - d.x.mean()), PANDAS)
    assert_refuses(PANDAS.r2.fit("y", lambda d: d.x.clip(upper=9)), PANDAS)
    if hasattr(pd, "col"):
        assert_refuses(PANDAS.r2.fit("y", pd.col("x") - pd.col("x").mean()), PANDAS)
        assert PANDAS[:4].r2.fit("y", pd.col("x")).predict(PANDAS + 4)[0] == pytest.approx(9.5)


START = pd.Timestamp("2024-02-14 05:00")
HOURS = pd.to_timedelta(np.arange(-3000, 6000), "h")


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
@pytest.mark.parametrize(
    "options",
    [
        *({"freq": freq} for freq in ["D", "5D", "77h", "W", "2W", "2MS", "2ME"]),
        *({"freq": "77h", "origin": origin} for origin in ["start", "end", "end_day", "epoch"]),
        {"freq": "77h", "origin": "start", "closed": "right", "offset": "2h"},
    ],
    ids=str,
)
def test_buckets_are_those_of_the_fit(options, zone):
    """Each bucket has its own level of y, and each new row is the only one or has any company."""
    times = pd.Series(START + HOURS).dt.tz_localize("UTC").dt.tz_convert(zone)
    frame = pd.DataFrame({"t": times[3000:6000].repeat(3)}).reset_index(drop=True).assign(x=0.0)
    frame["y"] = frame.groupby(pd.Grouper(key="t", **options)).ngroup()
    fit = frame.r2.fit("y", "x", by=pd.Grouper(key="t", **options))
    everywhere = fit.predict(pd.DataFrame({"t": times, "x": 0.0}))
    assert everywhere[3000:6000].to_list() == pytest.approx(frame["y"][::3].to_list())
    assert everywhere.iloc[[0, -1]].isna().all()
    for rows in ([2990], [2999, 2000], [3500, 3100], [5999], [6010, 8000]):
        new = pd.DataFrame({"t": times[rows], "x": 0.0})
        new = new.assign(t=new["t"].dt.tz_convert("Asia/Tokyo")) if zone else new
        assert values(fit.predict(new)) == values(everywhere[rows])


def test_a_first_bucket_reaches_back_before_the_first_time():
    frame = PANDAS[:4].assign(t=pd.Timestamp("2024-01-10"))
    fit = frame.r2.fit("y", "x", by=pd.Grouper(key="t", freq="2W"))
    new = pd.DataFrame({"t": pd.to_datetime(["2023-12-31", "2024-01-01"]), "x": 5})
    assert values(fit.predict(new)) == pytest.approx([None, 9.5])
    assert_refuses(fit, new.assign(t=new["t"].dt.tz_localize("UTC")))


@pytest.mark.parametrize("kind", ["pandas", "dask"])
def test_days_are_those_of_the_zone_of_the_fit(kind):
    times = pa.array([0] * 4 + [86_400] * 4, pa.timestamp("s", "Asia/Tokyo"))
    fit = make(kind, DATA | {"t": times}).r2.fit("y", "x", by=pd.Grouper(key="t", freq="D"))
    new = pd.DataFrame({"t": pd.to_datetime([14, 15], unit="h", utc=True), "x": 5})
    assert values(fit.predict(new)) == pytest.approx([9.5, 19])


def test_buckets_of_durations():
    frame = PANDAS.assign(t=pd.to_timedelta([5, 5, 6, 6, 8, 8, 9, 9], "h"))
    fit = frame.r2.fit("y", "x", by=pd.Grouper(key="t", freq="3h"))
    new = pd.DataFrame({"t": pd.to_timedelta([7, 10, 4, 11], "h"), "x": 5})
    assert values(fit.predict(new)) == pytest.approx([9.5, 19, None, None])


@pytest.mark.parametrize("other", frames.EAGER)
@pytest.mark.parametrize(
    "kind", [pa.date32(), pa.timestamp("ms"), pa.timestamp("ns", "Asia/Tokyo")], ids=str
)
def test_times_are_days_since_1970(source, kind, other):
    days = pa.array([date(1970, 1, 1 + k) for k in (1, 2, 3, 4)] + [None])
    times = days if kind == pa.date32() else days.cast(pa.timestamp("s")).cast(kind)
    fit = accessor(source({"t": times, "y": [1, 3, 4, 8, 0]})).fit("y", "t")
    assert columns(fit.coefficients())["estimate"] == pytest.approx([-1.5, 2.2])
    new = make(other, {"t": [datetime(1970, 1, 6, 12), datetime(1969, 12, 31), None]})
    assert values(fit.predict(new)) == pytest.approx([10.6, -3.7, None])


def test_durations_are_seconds(eager):
    frame = eager({"t": [timedelta(minutes=k) for k in (1, 2, 3, 4)], "y": [1, 3, 4, 8]})
    estimates = columns(accessor(frame).fit("y", "t").coefficients())["estimate"]
    assert estimates == pytest.approx([-1.5, 2.2 / 60])


@pytest.mark.parametrize("other", frames.EAGER)
def test_times_and_numbers_do_not_stand_in_for_each_other(source, other):
    kinds = {"times": [date(2024, 1, day) for day in (1, 2, 3, 4)], "numbers": [1, 2, 3, 4]}
    for then, now in (("times", "numbers"), ("numbers", "times")):
        fit = accessor(source({"t": kinds[then], "y": [1, 3, 4, 8]})).fit("y", "t")
        fit = pickle.loads(pickle.dumps(fit))
        assert values(fit.predict(make(other, {"t": kinds[then][:1]}))) == pytest.approx([0.7])
        assert values(fit.predict(make(other, {"t": [np.nan]}))) == [None]
        with pytest.raises(ColumnError, match=f"'t' held {then} in the fit, but holds {now}"):
            fit.predict(make(other, {"t": kinds[now]}))
