"""Subtotals, and the columns of absolute errors."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics

from r2frame import CheckError, ColumnError
from tests.frames import accessor, columns, make
from tests.verbs import formulas
from tests.verbs.formulas import assert_row, records

pytestmark = formulas.with_gaps

DATA = formulas.sample(240) | {"h": [1, 2, None] * 80}


def rollup():
    """The keys and level of each row of a result, and its members."""
    for g, members in formulas.split(DATA, "g").items():
        for h in (1, 2, None):
            yield (g, h, 2), [row for row in members if DATA["h"][row] == h]
        yield (g, None, 1), members
    yield (None, None, 0), range(240)


@pytest.mark.parametrize("options", [{}, formulas.OPTIONS[-2]], ids=str)
@pytest.mark.slow
def test_each_total_is_the_report_of_its_rows(source, options):
    table = accessor(source(DATA)).report("y", ["a", "b"], by=["g", "h"], totals=True, **options)
    table = columns(table)
    assert list(table)[:5] == ["g", "h", "level", "prediction", "r2"]
    expected = [(place, members, model) for place, members in rollup() for model in (0, 1)]
    for row, (place, members, model) in zip(records(table), expected, strict=True):
        assert (row["g"], row["h"], row["level"], row["prediction"]) == (*place, "ab"[model])
        assert_row(row, formulas.report(formulas.used(DATA, members, "ab", **options), model))
    shares = pd.DataFrame(table).groupby(["level", "prediction"])["error_share"].sum()
    assert shares.to_list() == pytest.approx([1] * 6)


@pytest.mark.parametrize(("verb", "options"), [("score", {}), ("compare", {"cluster": "day"})])
def test_each_level_is_a_call_with_those_keys(verb, options):
    call = getattr(make("polars", DATA).r2, verb)
    table = call("y", ["a", "b", "c"], by=["g", "h"], totals=True, **options)
    for level in range(3):
        alone = call("y", ["a", "b", "c"], by=["g", "h"][:level], **options)
        found = table.filter(level=level).select(alone.columns)
        for row, expected in zip(found.rows(), alone.rows(), strict=True):
            assert row == pytest.approx(expected)


@pytest.mark.parametrize(
    "key",
    [
        pa.array([2**63 - 2, 2**63 - 1]),
        pa.array([False, True]),
        pa.array([0.5, 1.5], pa.float32()),
        pa.array([dt.date(2024, 1, 1), dt.date(2024, 1, 2)]),
        pa.array([dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 2)], pa.timestamp("us", "UTC")),
        pa.array([Decimal("1.5"), Decimal("2.5")]),
        pa.array(["a", "b"]).dictionary_encode(),
    ],
    ids=lambda key: str(key.type),
)
def test_keys_keep_their_values(source, key):
    data = {"g": key.take([0, 0, 1, 1]), "y": [1, 2, 3, 5], "a": [1, 2, 3, 4]}
    table = columns(accessor(source(data)).score("y", "a", by="g", totals=True))
    assert (table["g"], table["n"]) == ([*key.to_pylist(), None], [2, 2, 4])


def test_the_grand_total_is_there_without_rows_or_keys(source):
    empty = source({name: np.zeros(0) for name in "ghya"})
    table = columns(accessor(empty).score("y", "a", by=["g", "h"], totals=True))
    assert records(table) == [
        {"g": None, "h": None, "level": 0, "r2": None, "n": 0, "n_dropped": 0}
    ]
    table = columns(accessor(source({"y": [1, 3], "a": [1, 2]})).score("y", "a", totals=True))
    assert table == {"level": [0], "r2": [0.5], "n": [2], "n_dropped": [0]}


def test_bad_totals_are_refused():
    frame = make("polars", DATA)
    with pytest.raises(ColumnError, match=r"'level'.*Rename"):
        frame.r2.score("y", "a", by=pl.col("g").alias("level"), totals=True)
    with pytest.raises(TypeError, match="totals must be True or False"):
        frame.r2.score("y", "a", by="g", totals="g")


def test_absolute_errors_are_those_of_scikit_learn(source):
    data = formulas.sample(gaps=False)
    data["y"][0] = -4.0
    y, w = np.array(data["y"]), data["w"]
    report = records(columns(accessor(source(data)).report("y", ["a", "b"], weights="w")))
    compared = records(columns(accessor(source(data)).compare("y", ["a", "b"], weights="w")))
    for name, reported, other in zip("ab", report, compared, strict=True):
        mae = metrics.mean_absolute_error(y, data[name], sample_weight=w)
        rmse = metrics.mean_squared_error(y, data[name], sample_weight=w) ** 0.5
        assert_row(reported, {"mae": mae, "wape": mae / np.average(abs(y), weights=w)})
        assert_row(other, {"mae": mae, "rmse": rmse})


def test_errors_and_ranks_stand_for_a_constant_target():
    data = {"g": [*"aabbcc"], "y": [2, 2, 0, 0, 1, 2], "a": [3, 5, 1, 1, 1, np.inf], "b": [2] * 6}
    frame = make("polars", data)
    found = frame.r2.report("y", "a", by="g").select("r2", "mae", "wape").rows()
    assert found == [(None, 2, 1), (None, 1, None), (None, None, None)]
    found = frame.r2.compare("y", ["a", "b"], by="g").select("rank", "mae").rows()
    assert found == [(2, 2), (1, 0), (1, 1), (2, 2), (None, None), (1, 0.5)]


def test_a_baseline_column_is_a_rival(source):
    y, miss, other = np.random.default_rng(0).normal(size=(3, 2000))
    data = {"y": y, "base": y + miss, "a": y + 0.9 * miss, "b": y + 1.1 * miss, "c": y + other}

    def verdicts(**options):
        return columns(accessor(source(data)).report("y", [*"abc"], **options))["verdict"]

    clear = ["better than baseline", "worse than baseline", "no clear difference"]
    assert verdicts(baseline="base") == clear
    assert verdicts(baseline="base", bands={"some": 0.1})[0] == "some"
    assert verdicts(baseline=0)[0] == "poor"
    with pytest.raises(CheckError, match="against 'y' with baseline 'base' failed"):
        make("pandas", data).r2.check("y", "b", baseline="base", at_least=0)


@pytest.mark.parametrize("baseline", ["base", 9.5])
def test_pooled_against_a_baseline(source, baseline):
    options = {"weights": "w", "baseline": baseline}
    groups = [
        formulas.used(DATA, own, "a", **options) for own in formulas.split(DATA, "g").values()
    ]

    def between(miss):
        return sum(formulas.total(rows, miss) * formulas.mean(rows, miss) for rows in groups)

    r2 = formulas.score([row for rows in groups for row in rows], 0)
    expected = {
        "r2": r2,
        "r2_within": r2,
        "r2_between": 1 - between(lambda r: r.preds[0] - r.y) / between(lambda r: r.base - r.y),
        "median_r2": np.median([float(formulas.score(rows, 0)) for rows in groups]),
    }
    (found,) = records(columns(accessor(source(DATA)).pooled("y", "a", by="g", **options)))
    assert_row(found, expected)
