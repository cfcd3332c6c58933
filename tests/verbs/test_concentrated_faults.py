"""A loss that one row or one day holds is found, and what has no test is never called fine."""

import numpy as np
import polars as pl
import pytest

from benchmarks.coverage import real
from benchmarks.coverage.faults import stopped_share
from r2frame import CheckError, from_tally
from tests.frames import accessor, columns, make
from tests.verbs.formulas import records

ROWS = np.arange(6000)
Y, E = 10.0 * (ROWS % 10), np.tile([1.0, -1, 2, -2], 1500)
DAY, MONTH = ROWS // 100, ROWS // 3000
FAULTS = {"row": ROWS == 4321, "day": DAY == 43}


def broken(fault, size=1e6):
    new = Y - E + size * FAULTS[fault]
    return {"y": Y, "live": Y + E, "new": new, "day": DAY, "month": MONTH}


def verdicts(table):
    return columns(table)["verdict"]


def assert_found(verbs, cluster):
    with pytest.raises(CheckError, match="worse than reference"):
        verbs.check("y", "new", not_worse_than="live", cluster=cluster, margin=0.01)
    verbs.check("y", "live", not_worse_than="new", cluster=cluster)

    worse = records(columns(verbs.compare("y", ["live", "new"], cluster=cluster)))[1]
    better = records(columns(verbs.compare("y", ["new", "live"], cluster=cluster)))[1]
    assert (worse["verdict"], better["verdict"]) == ("worse", "better")
    assert worse["ci_low"] < worse["delta"] < worse["ci_high"] < 0
    assert 0 < better["ci_low"] < better["delta"] < better["ci_high"]

    options = {"period": "month", "cluster": cluster}
    rise = records(columns(verbs.drift("y", "new", **options)))[1]
    fall = records(columns(verbs.drift("y", "new", reference=1, **options)))[0]
    assert (rise["verdict"], fall["verdict"]) == ("worse", "better")
    assert 1 < rise["ci_low"] < rise["error_ratio"]
    assert fall["error_ratio"] < fall["ci_high"] < 1


@pytest.mark.parametrize(("fault", "cluster"), [("row", None), ("row", "day"), ("day", "day")])
def test_from_rows(repeatable, fault, cluster):
    verbs = accessor(repeatable(broken(fault)))
    assert_found(verbs, cluster)
    first = records(columns(verbs.slices("y", "new", over="month", cluster=cluster)))[0]
    assert (first["value"], first["verdict"]) == ("1", "worse")


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("size", [1e3, 1e6, 1e100])
def test_from_tallies(fault, size):
    tally = pl.DataFrame(broken(fault, size)).r2.tally("y", ["live", "new"], by=["month", "day"])
    assert_found(from_tally(tally), "day")
    assert verdicts(from_tally(tally).drift("y", "new", period="month"))[1] == "worse"


def test_report_against_a_baseline_column():
    row = pl.DataFrame(broken("row", 1e3)).r2.report("y", "new", baseline="live").row(0, named=True)
    assert row["verdict"] == "worse than baseline"
    assert row["r2"] < row["ci_high"] < 0


@pytest.mark.parametrize("live", [Y, Y + 1, Y + 900 * (ROWS == 7)], ids=["exact", "even", "spiky"])
def test_whatever_the_reference_is_like(live):
    frame = pl.DataFrame({"y": Y, "live": live, "new": live + 2e4 * FAULTS["row"]})
    assert verdicts(frame.r2.compare("y", ["live", "new"]))[1] == "worse"


def test_losses_that_are_all_alike_do_not_convict_an_equal_model():
    rng = np.random.default_rng(0)
    y = rng.normal(0, 3, 200_000)
    data = {"y": y, "g": np.arange(len(y)) // 100, "even": y + 1, "noisy": rng.normal(y)}
    found = pl.DataFrame(data).r2.compare("y", ["even", "noisy"], by="g", adjust=None)
    assert np.mean(found["verdict"].to_numpy()[1::2] == "worse") < 0.05


def test_a_few_rows_that_are_exact_by_luck_convict_nobody():
    rng = np.random.default_rng(0)
    y = np.tile([0, 3, 7], 1000)
    live, new = y + rng.integers(-1, 2, (2, len(y))) * (rng.random((2, len(y))) < 0.3)
    frame = pl.DataFrame({"y": y, "live": live, "new": new, "g": np.arange(len(y)) // 3})
    p_values = frame.r2.compare("y", ["live", "new"], by="g")["p_value"].to_numpy()[1::2]
    gains = ((live - y) ** 2 - (new - y) ** 2).reshape(-1, 3)
    assert p_values[np.ptp(gains, axis=1) > 0].min() > 0.1


@pytest.mark.parametrize("rows", [100, 1000])
@pytest.mark.parametrize("population", [real.TUNING[0], real.TUNING[5]], ids=lambda own: own.name)
def test_equal_models_pass_on_real_errors(population, rows):
    assert stopped_share(population, np.random.default_rng(1), rows, 3000) <= 0.08


@pytest.mark.parametrize("cluster", [None, "day"])
def test_intervals_agree_with_p_values(cluster):
    rng, rows = np.random.default_rng(0), np.arange(200_000)
    y = rng.normal(size=len(rows))
    live, new = y + rng.standard_cauchy((2, len(rows)))
    data = {"y": y, "live": live, "new": new, "g": rows // 200, "t": rows % 2, "day": rows // 4}
    frame, options = pl.DataFrame(data), {"by": "g", "cluster": cluster}
    for table, null in (
        (frame.r2.compare("y", ["live", "new"], **options), 0),
        (frame.r2.drift("y", "new", period="t", **options), 1),
    ):
        table = table.drop_nulls("p_value")
        is_clear = (table["ci_low"] > null) | (table["ci_high"] < null)
        assert is_clear.to_list() == (table["p_value"] < 0.05).to_list()
        assert 0.1 < is_clear.mean() < 0.9


def test_without_a_test_there_is_no_verdict(repeatable):
    verbs = accessor(repeatable(broken("day") | {"one": ROWS * 0}))
    days = columns(verbs.drift("y", "new", period="day", cluster="day"))
    assert days["verdict"] == ["reference", *["cannot be tested"] * 59]
    assert days["error_ratio"][43] > 1e6
    assert set(days["p_value"] + days["ci_low"]) == {None}
    assert verdicts(verbs.compare("y", ["live", "new"], cluster="one"))[1] == "cannot be tested"
    assert verdicts(verbs.slices("y", "new", over="one")) == ["cannot be tested"]
    assert set(verdicts(verbs.slices("y", "new", over="month", cluster="one"))) == {
        "cannot be tested"
    }
    found = verbs.report("y", "new", baseline="live", cluster="month")
    assert verdicts(found) == ["cannot be tested"]


def test_one_cluster_can_be_convicted_by_many_but_not_acquitted():
    frame = make("polars", broken("day")).cast({"day": pl.String})
    found = frame.r2.slices("y", "new", over="day", cluster="day")
    assert found["value"][0] == "43"
    assert verdicts(found) == ["worse", *["cannot be tested"] * 59]
    assert found["p_value"].null_count() == 59
