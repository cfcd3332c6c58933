import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from r2frame import R2, CheckError, ColumnError, DataError
from tests import exact
from tests.frames import accessor, columns, make

Y = [1.0, 2.0, 3.0, 4.0]
GOOD = {"g": ["ok"] * 4, "y": Y, "a": Y, "w": [1.0] * 4, "base": [0.0] * 4}


def beside_a_good_group(**changes):
    bad = GOOD | {"g": ["bad"] * 4} | changes
    return {name: GOOD[name] + bad[name] for name in GOOD}


def failure(frame, pred="a", **options):
    with pytest.raises(CheckError) as caught:
        accessor(frame).check("y", pred, **{"at_least": 0.5} | options)
    return caught.value


def test_a_pass_returns_the_input_itself(repeatable):
    frame = repeatable(GOOD)
    assert accessor(frame).check("y", "a", by="g", at_least=1) is frame


def test_a_groupby_returns_its_frame_and_honours_dropna():
    data = beside_a_good_group(g=[None] * 4, a=Y[::-1])
    frame = make("pandas", data)
    assert frame.groupby("g").r2.check("y", "a", at_least=0.5) is frame
    for grouped in (frame.groupby("g", dropna=False), make("polars", data).group_by("g")):
        assert columns(failure(grouped).failures)["g"] == [None]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"a": Y[::-1], "base": [2.5] * 4}, "low score"),
        ({"a": [1e300] * 4}, "low score"),
        ({"a": [None] * 4}, "too few rows"),
        ({"y": [None] * 4}, "too few rows"),
        ({"w": [0.0] * 4}, "too few rows"),
        ({"y": [0.0] * 4, "a": [0.0] * 4}, "constant target"),
        ({"a": [1, 2, 3, math.inf]}, "infinite values"),
        ({"base": [0, 0, 0, math.inf]}, "infinite values"),
        ({"a": [1, 2, 3, None]}, "too many missing"),
        ({"a": [1, 2, 3, math.nan]}, "too many missing"),
        ({"w": [1, 1, 1, None]}, "too many missing"),
        ({"base": [0, 0, 0, None]}, "too many missing"),
        ({"a": [9, 9, 9, None]}, "low score and too many missing"),
    ],
    ids=str,
)
def test_nothing_passes_by_accident(repeatable, changes, reason):
    frame = repeatable(beside_a_good_group(**changes))
    error = failure(frame, by="g", weights="w", baseline="base")
    assert isinstance(error.failures, pd.DataFrame | pl.DataFrame | pa.Table)
    found = columns(error.failures)
    assert list(found) == ["g", "r2", "n", "n_dropped", "reason"]
    assert (found["g"], found["reason"]) == (["bad"], [reason])
    assert f"g='bad': {reason};" in str(error)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (0, {"by": "g"}, "nothing was judged, because there are no rows"),
        (0, {}, "all rows: too few rows; R² undefined on 0 rows"),
        (4, {"by": "g", "skip_below": 5}, "no group has skip_below=5 rows"),
        (4, {"skip_below": 5}, "nothing was judged"),
        (4, {"min_n": 5}, "too few rows"),
    ],
)
def test_judging_nothing_is_a_failure(repeatable, rows, options, message):
    frame = repeatable({name: np.array(Y[:rows]) for name in "gya"})
    assert message in str(failure(frame, **options))


def test_skip_below_counts_known_targets_and_not_predictions():
    frame = make("polars", beside_a_good_group(a=[None] * 4))
    assert columns(failure(frame, by="g", skip_below=4).failures)["g"] == ["bad"]
    frame = make("polars", beside_a_good_group(y=[1, 2, 3, None], a=[None] * 4))
    assert frame.r2.check("y", "a", by="g", at_least=1, skip_below=4) is frame


def test_max_missing_is_a_share_of_known_targets():
    frame = make("polars", {"y": [*range(10), None, None], "a": [*range(7)] + [None] * 5})
    assert frame.r2.check("y", "a", at_least=1, max_missing=0.3) is frame
    assert "3 of 10 rows with a known target" in str(failure(frame, max_missing=0.29))


def test_the_message_names_the_model_the_group_and_the_numbers():
    data = beside_a_good_group(a=[2, 2, 2, None]) | {"b": Y * 2, "k": [7] * 8}
    error = failure(make("pandas", data), ["a", "b"], by=["g", "k"])
    lack = "1 of 4 rows with a known target lack a prediction, weight or baseline (max_missing=0)"
    assert str(error).splitlines() == [
        "R² check of 'a', 'b' against 'y' failed in 1 of 2 groups (at_least=0.5):",
        f"  g='bad', k=7, prediction 'a': low score and too many missing; R² 0 on 3 rows; {lack}",
        f"  g='bad', k=7, prediction 'b': too many missing; R² 1 on 3 rows; {lack}",
    ]
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.failures.prediction.to_list()) == (str(error), ["a", "b"])


def test_a_long_message_shows_the_worst_and_counts_the_rest():
    g = np.repeat(np.arange(30), 2)
    y = np.tile([0, 1], 30) * (g > 1)
    error = failure(make("polars", {"g": g, "y": y, "a": y + g}), by="g")
    _, *shown, last = str(error).splitlines()
    assert [line.split(":")[0] for line in shown] == [f"  g={key}" for key in range(29, 19, -1)]
    assert "and 20 more (2 constant target, 18 low score)" in last
    assert error.failures["g"].to_list() == list(range(30))


def test_a_near_miss_is_not_rounded_into_a_pass():
    message = str(failure(make("polars", {"y": [0, 1], "a": [0.001, 1]}), at_least=0.9999999))
    assert "(at_least=0.9999999)" in message
    assert "R² 0.999998 " in message


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"at_least": math.nan}, ValueError),
        ({"at_least": 70}, ValueError),
        ({"at_least": None}, TypeError),
        ({"at_least": False}, TypeError),
        ({"max_missing": math.nan}, ValueError),
        ({"max_missing": 5}, ValueError),
        ({"skip_below": 0.5}, TypeError),
        ({"pred": []}, ValueError),
    ],
    ids=str,
)
def test_a_bad_argument_is_named(options, error):
    with pytest.raises(error, match=next(iter(options))):
        make("polars", GOOD).r2.check("y", **{"pred": "a", "at_least": 0.5} | options)


def test_what_cannot_be_checked_is_refused():
    reader = make("reader", GOOD)
    with pytest.raises(TypeError, match="only once"):
        R2(reader).check("y", "a", at_least=0)
    assert len(reader.read_all()) == 4
    frame = make("polars", GOOD | {"reason": Y, "gap": [1, None, 3, 4]})
    with pytest.raises(ColumnError, match="Rename"):
        frame.r2.check("y", "a", by="reason", at_least=0)
    with pytest.raises(DataError, match="'gap'"):
        frame.r2.check("gap", "a", at_least=0, missing="raise")


VALUES = st.sampled_from([0.0, 1.0, 2.0, 5.0, math.nan, math.inf])


@given(
    st.lists(st.tuples(st.integers(0, 2), VALUES, VALUES), min_size=1),
    st.sampled_from([-9.01, 0.01]),
    st.sampled_from([0, 0.5, 1]),
    st.integers(0, 3),
)
def test_failures_are_those_of_the_rules(rows, at_least, max_missing, skip_below):
    judged = {}
    for key in sorted({row[0] for row in rows}):
        known = [(y, pred) for g, y, pred in rows if g == key and y == y]
        y, pred = [row[0] for row in known], [row[1] for row in known]
        if len(known) >= skip_below:
            r2, gaps = exact.r2(y, pred), sum(map(math.isnan, pred))
            judged[key] = r2 is None or r2 < at_least or gaps > max_missing * len(known)
    frame = pl.DataFrame(rows, ["g", "y", "a"], orient="row")
    options = {"by": "g", "at_least": at_least, "max_missing": max_missing}
    if judged and not any(judged.values()):
        assert frame.r2.check("y", "a", skip_below=skip_below, **options) is frame
    else:
        failed = failure(frame, skip_below=skip_below, **options).failures["g"].to_list()
        assert failed == [key for key in judged if judged[key]]
