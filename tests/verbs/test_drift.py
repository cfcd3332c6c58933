import math
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests

from r2frame import ColumnError, DataError
from tests.frames import accessor, columns, make
from tests.verbs import formulas
from tests.verbs.formulas import HARD, assert_row, mse, records, sample

OPTIONS = [{}, {"weights": "w"}, {"cluster": "day"}, {"weights": "w", "cluster": "day"}]


def drift(data, kind="polars", **options):
    return columns(accessor(make(kind, data)).drift("y", "a", period="t", **options))


def with_periods(data):
    return data | {"t": [3 - row % 3 for row in range(len(data["y"]))]}


def variance(rows):
    return formulas.mean(rows, lambda row: (row.y - row.base) ** 2)


def assert_formulas(found, data, by, options, reference=None, confidence=0.95):
    rows = iter(records(found))
    for key, members in formulas.split(data, by).items():
        periods = {
            t: formulas.used(data, [at for at in members if data["t"][at] == t], ["a"], **options)
            for t in (1, 2, 3)
        }
        for t, now in periods.items():
            row, before = next(rows), periods[reference or max(t - 1, 1)]
            assert (row.get(by), row["t"], row["n"]) == (key, t, len(now))
            assert_row(
                row, {"rmse": formulas.root(mse(now)), "error_ratio": mse(now) / mse(before)}
            )
            changes = {
                "r2": formulas.score(now, 0),
                "delta": formulas.score(now, 0) - formulas.score(before, 0),
                "from_error": (mse(before) - mse(now)) / variance(before),
                "from_spread": mse(now) / variance(before) - mse(now) / variance(now),
            }
            assert_row(row, changes, floor=1e-12)
            if now is before:
                assert (row["verdict"], row["p_value"], row["ci_low"]) == ("reference", None, None)
                continue
            log_ratio = formulas.welch(now, before)
            sides, ends = map(formulas.side, (now, before)), log_ratio.interval(confidence)
            ends = formulas.narrowed(*sides, log_ratio.median(), *ends, confidence)
            low, high = np.exp(np.array(ends, float))
            p_value = formulas.ratio_p_value(now, before)
            assert_row(row, {"ci_low": low, "ci_high": high, "p_value": p_value}, 1e-7)
    assert next(rows, None) is None


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(("by", "reference"), [(None, None), ("g", None), ("g", 2)])
def test_every_column_follows_its_formula(by, reference, options):
    data = with_periods(sample(240))
    found = drift(data, by=by, reference=reference, confidence=0.9, **options)
    assert_formulas(found, data, by, options, reference, 0.9)


@pytest.mark.parametrize("options", OPTIONS[1:3], ids=str)
def test_every_source(source, options):
    data = with_periods(sample(240))
    found = accessor(source(data)).drift("y", "a", period="t", by="g", reference=3, **options)
    assert_formulas(columns(found), data, "g", options, 3)


@pytest.mark.parametrize("case", sorted(set(HARD) - {"only biased"}))
def test_hard_numbers(case):
    data = with_periods(HARD[case])
    for options in OPTIONS[1::2]:
        assert_formulas(drift(data, **options), data, None, options)


@given(st.integers(0, 10**6), st.sampled_from(OPTIONS))
def test_any_sample(seed, options):
    data = with_periods(sample(45, seed))
    assert_formulas(drift(data, **options), data, None, options)


@pytest.mark.parametrize("rows", [3000, 150_000])
def test_a_rise_in_error_is_told_from_a_fall_in_spread(rows):
    rng, t = np.random.default_rng(0), np.arange(rows) % 4
    y = rng.normal(size=rows) * np.array([4, 1, 1, 1])[t]
    errors = rng.normal(size=rows) * np.array([1, 1, 2, 1])[t]
    found = drift({"y": y, "a": y + errors, "t": t})
    assert found["verdict"] == ["reference", "no clear difference", "worse", "better"]
    means = np.array([np.mean(errors[t == own] ** 2) for own in range(4)])
    assert_allclose(found["error_ratio"][1:], means[1:] / means[:-1], rtol=1e-10)
    spreads = np.array([np.var(y[t == own]) for own in range(4)])
    assert_allclose(found["from_error"][1:], -np.diff(means) / spreads[:-1], rtol=1e-8)
    assert_allclose(found["from_spread"][1:], -np.diff(1 / spreads) * means[1:], rtol=1e-8)


@pytest.mark.parametrize(("adjust", "method"), [("holm", "holm"), ("fdr", "fdr_bh")])
def test_p_values_are_adjusted_over_the_table(adjust, method):
    found = pl.DataFrame(drift(with_periods(sample(900)), by="g", adjust=adjust)).drop_nulls()
    everything = drift(with_periods(sample(900)), by="g", adjust=None)
    tested = [p for p in everything["p_adjusted"] if p is not None]
    assert_allclose(found["p_adjusted"], multipletests(tested, method=method)[1][: len(found)])


def test_periods_that_cannot_be_compared(source):
    periods = [
        (1, [1, 2, 4], [2, 2, 2]),
        (2, [5, 5, 5], [4, 5, 7]),
        (3, [1], [2]),
        (4, [1, 2, 4], [2, 2, 2]),
        (5, [1, 2, 4], [2, math.inf, 2]),
        (None, [1, 2, 4], [2, 2, 2]),
    ]
    rows = [(t, float(y), float(a)) for t, *own in periods for y, a in zip(*own, strict=True)]
    data = dict(zip("tya", map(list, zip(*rows, strict=True)), strict=True))
    found = columns(accessor(source(data)).drift("y", "a", period="t"))
    assert found["verdict"] == [
        *("reference", "no clear difference", "too few rows", "no clear difference"),
        *("infinite values", "no reference"),
    ]
    assert found["error_ratio"] == [1, 1, None, 1, None, None]
    assert found["delta"] == [0, None, None, None, None, None]


def test_perfect_and_equal_errors():
    y = np.tile(np.arange(10) / 10, 5)
    t = np.arange(50) // 10
    found = drift({"y": y + t, "a": y + t + np.array([0, 0, 0.1, 0.1, 0])[t], "t": t})
    assert found["error_ratio"] == pytest.approx([1, 1, math.inf, 1, 0])
    assert found["verdict"][1:] == ["no clear difference", "worse", "no clear difference", "better"]


def test_a_group_without_the_reference():
    data = {"g": [*"aaaabb"], "t": [1, 1, 2, 2, 2, 2], "y": [1, 2] * 3, "a": [1, 4] * 3}
    found = drift(data, by="g", reference=1)
    assert found["verdict"] == ["reference", "no clear difference", "no reference"]


@pytest.mark.parametrize("reference", ["2024-02-01", date(2024, 2, 1), pd.Timestamp("2024-02")])
@pytest.mark.parametrize("kind", [date, datetime])
def test_a_reference_is_a_value_or_its_text(eager, kind, reference):
    data = {"t": [kind(2024, month, 1) for month in (1, 1, 2, 2)], "y": [1, 2] * 2, "a": [1, 4] * 2}
    found = accessor(eager(data)).drift("y", "a", period="t", reference=reference)
    assert columns(found)["verdict"] == ["no clear difference", "reference"]


def test_calendar_buckets_and_groupbys():
    frame = pd.DataFrame(sample(gaps=False)).assign(t=pd.date_range("2024", periods=90))
    months = frame.groupby("g").r2.drift("y", "a", period=pd.Grouper(key="t", freq="MS"))
    theirs = pl.from_pandas(frame.dropna()).r2.drift(
        "y", "a", period=pl.col("t").dt.truncate("1mo"), by="g"
    )
    assert " ".join(months) == (
        "g t r2 n n_dropped rmse delta from_error from_spread error_ratio ci_low ci_high "
        "p_value p_adjusted verdict"
    )
    assert_allclose(months["p_adjusted"], theirs["p_adjusted"])


def test_no_rows(source):
    data = {name: np.zeros(0) for name in "yat"}
    assert columns(accessor(source(data)).drift("y", "a", period="t", reference=1))["r2"] == []


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"period": None}, TypeError, "drift needs period"),
        ({"period": ["t", "g"]}, TypeError, "period takes one column"),
        ({"period": "tt"}, ColumnError, "period.*'tt'"),
        ({"pred": ["a", "b"]}, ValueError, "pred must be one column"),
        ({"reference": 7}, ValueError, "value of 't', which runs from 1 to 3, not 7"),
        ({"reference": [1, 2]}, TypeError, "reference takes one period"),
        ({"by": "t"}, ColumnError, "another key"),
        ({"cluster": "g"}, DataError, "Cluster column 'g' is missing"),
        ({"missing": "raise"}, DataError, "'y' is missing"),
    ],
)
def test_refusals(change, error, message):
    frame = pl.DataFrame(with_periods(sample()))
    with pytest.raises(error, match=message):
        frame.r2.drift("y", **{"pred": "a", "period": "t"} | change)


def rising(periods):
    """The squared error is nine times as large in the last of some periods."""
    rows = np.arange(400 * len(periods))
    y, errors = 10.0 * (rows % 10), np.resize([1.0, -1, 2, -2], len(rows))
    errors[-400:] *= 3
    return {"y": y, "a": y + errors, "t": np.repeat(periods, 400)}


@pytest.mark.parametrize(
    "periods",
    [
        ["2023-12", "2024-03"],
        ["2023", "2024"],
        ["2023-12-25", "2024-01-01"],
        ["20231225", "20240101"],
        ["2023Q4", "2024Q1"],
        ["FY2023-W52", "FY2024-W01"],
        ["2024-01-01T09:30:00Z", "2024-01-01T10:00:00Z"],
        ["2023-12-25/2023-12-31", "2024-01-01/2024-01-07"],
        ["W09", "W10"],
    ],
    ids=str,
)
def test_text_that_sorts_in_time_is_kept(eager, periods):
    found = accessor(eager(rising(periods))).drift("y", "a", period="t")
    assert columns(found)["verdict"] == ["reference", "worse"]


@pytest.mark.parametrize(
    "periods",
    [
        ["25/12/2023", "01/01/2024"],
        ["20122023", "19012024"],
        ["W9", "W10"],
        ["W52", "W01"],
        ["2024-9", "2024-10"],
        ["2024-25-01", "2024-01-02"],
        ["2024-Jan", "2024-Feb"],
        ["before", "after"],
        ["2024-01-01 12:00 PM", "2024-01-01 01:00 PM"],
        ["2024-10-27T02:30+02:00", "2024-10-27T02:00+01:00"],
    ],
    ids=str,
)
def test_other_text_is_refused_unless_there_is_a_reference(periods):
    with pytest.raises(ColumnError, match="period: column 't' is text, whose order"):
        drift(rising(periods))
    assert set(drift(rising(periods), reference=periods[0])["verdict"]) == {"reference", "worse"}


def test_text_periods_on_every_source(source):
    with pytest.raises(ColumnError, match=r"from 'W10' to 'W9'.*ordered categories"):
        columns(accessor(source(rising(["W9", "W10"]))).drift("y", "a", period="t"))


def test_categories_count_in_their_order_only_if_that_is_stated():
    frame = pd.DataFrame(rising(["2024-01", "2024-02"]))
    frame["t"] = pd.Categorical(frame["t"], ["2024-02", "2024-01"])
    with pytest.raises(ColumnError, match="need not be that in time"):
        frame.r2.drift("y", "a", period="t")
    frame = pd.DataFrame(rising(["W9", "W10"]))
    frame["t"] = pd.Categorical(frame["t"], ["W9", "W10"], ordered=True)
    relation = make("duckdb", rising(["W9", "W10"])).project("y, a, t::ENUM('W9', 'W10') AS t")
    for own in (frame, pl.from_pandas(frame).cast({"t": pl.Enum(["W9", "W10"])}), relation):
        found = columns(accessor(own).drift("y", "a", period="t"))
        assert (found["t"], found["verdict"]) == (["W9", "W10"], ["reference", "worse"])


@pytest.mark.parametrize(
    ("unlabelled", "expected"),
    [
        (2, ["reference", "too few rows", "worse"]),
        (1, ["too few rows", "reference", "worse"]),
    ],
)
def test_a_period_without_labels_is_passed_over(source, unlabelled, expected):
    data = rising([1, 2, 3])
    data["y"] = np.where(data["t"] == unlabelled, np.nan, data["y"])
    data = {name: np.tile(values, 2) for name, values in data.items()} | {
        "g": np.arange(2400) // 1200
    }
    found = columns(accessor(source(data)).drift("y", "a", period="t", by="g"))
    assert found["verdict"] == expected * 2
    assert found["error_ratio"][2] == pytest.approx(9)
