import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from tests import exact
from tests.frames import accessor, columns, make
from tests.verbs import formulas
from tests.verbs.formulas import HARD, OPTIONS, assert_row, records, sample

pytestmark = formulas.with_gaps

PREDS = ["a", "b", "c"]


def compare(data, preds=PREDS, kind="polars", **options):
    return columns(accessor(make(kind, data)).compare("y", preds, **options))


def assert_formulas(found, data, by, options, reference=0, confidence=0.95):
    rows = iter(records(found))
    for key, members in formulas.split(data, by).items():
        used = formulas.used(data, members, PREDS, **options)
        scores = [formulas.score(used, model) for model in range(3)]
        for model, r2 in enumerate(scores):
            row = next(rows)
            assert (row.get(by), row["prediction"], row["n"]) == (key, PREDS[model], len(used))
            exact.assert_close(row["r2"], r2)
            assert row["rank"] == 1 + sum(1 - other < (1 - r2) * (1 - 1e-12) for other in scores)
            if model == reference:
                assert (row["delta"], row["p_value"], row["verdict"]) == (0, None, "reference")
            else:
                expected = formulas.paired(used, model, reference, confidence)
                assert_row(row, {"delta": expected.pop("delta")}, 1e-10)
                assert_row(row, {"p_value": expected.pop("p_value")}, 1e-8, 1e-15)
                assert_row(row, expected, 1e-8, 1e-7 * abs(row["delta"]))
    assert next(rows, None) is None


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(("by", "reference"), [(None, 2), ("g", 1)])
def test_every_column_follows_its_formula(by, reference, options):
    found = compare(sample(), by=by, reference=PREDS[reference], confidence=0.8, **options)
    assert_formulas(found, sample(), by, options, reference, 0.8)


@pytest.mark.parametrize("options", OPTIONS[-3:-1], ids=str)
def test_every_source(source, options):
    found = columns(accessor(source(sample())).compare("y", PREDS, by="g", **options))
    assert " ".join(found) == (
        "g prediction r2 n n_dropped rank delta se ci_low ci_high p_value p_adjusted "
        "verdict rmse mae"
    )
    assert_formulas(found, sample(), "g", options)


@pytest.mark.parametrize("case", HARD)
@pytest.mark.slow
def test_hard_numbers(case):
    for options in (OPTIONS[1], OPTIONS[4], OPTIONS[5]):
        assert_formulas(compare(HARD[case], by="g", **options), HARD[case], "g", options)


@pytest.mark.parametrize("cluster", [None, "day"])
@pytest.mark.parametrize("change", [1e-13, 1e-200, 1e200])
def test_the_size_of_a_difference_does_not_decide_its_p_value(change, cluster):
    data = sample(gaps=False)
    data["a"][:9] = [0.0] * 9
    data["b"] = [change * (at - 3) for at in range(9)] + data["a"][9:]
    row = records(compare(data, ["a", "b"], cluster=cluster))[1]
    used = formulas.used(data, range(90), ["a", "b"], cluster=cluster)
    assert_row(row, {"p_value": formulas.paired_p_value(used, 1, 0)}, floor=1e-290)


@pytest.mark.parametrize(("adjust", "method"), [("holm", "holm"), ("fdr", "fdr_bh"), (None, None)])
def test_adjustment_is_over_the_whole_table_and_decides_the_verdict(adjust, method):
    data = sample(1200) | {"g": [at % 40 if at else 99 for at in range(1200)]}
    found = compare(data, by="g", adjust=adjust, confidence=0.9)
    tested = [row for row in records(found) if row["p_value"] is not None]
    raw = [row["p_value"] for row in tested]
    expected = multipletests(raw, method=method)[1] if method else raw
    assert len(tested) == 80
    assert [row["p_adjusted"] for row in tested] == pytest.approx(expected, rel=1e-12)
    for row, p in zip(tested, expected, strict=True):
        side = "better" if row["delta"] > 0 else "worse"
        assert row["verdict"] == (side if p < 0.1 else "no clear difference")
    assert {"worse", "no clear difference"} <= set(found["verdict"])
    assert found["ci_low"] == compare(data, by="g", adjust=None, confidence=0.9)["ci_low"]


@pytest.mark.parametrize("options", OPTIONS[:4], ids=str)
@pytest.mark.parametrize("ordered", [False, True])
def test_identical_predictions_tie(options, ordered):
    data = sample(6000)
    data |= {"c": data["a"], "g": [at // 200 if ordered else at % 30 for at in range(6000)]}
    found = compare(data, by="g", **options)
    assert found["rank"] == [1, 3, 1] * 30
    for row in records(found)[2::3]:
        assert (row["delta"], row["se"], row["p_value"]) == (0, 0, 1)
        assert row["verdict"] == "no clear difference"


def test_ranks_follow_the_errors_and_not_their_rounding():
    data = {"y": [0.0] * 3, "a": [0.1, 0.6, 0.8], "b": [0.8, 0.6, 0.1], "c": [0.6, 0.8, 0.1]}
    assert compare(data, baseline=1)["rank"] == [1, 1, 1]
    data = {"y": [0.0, 1.0], "a": [2e-12, 1.0], "b": [1e-12, 1.0], "c": [0.0, 1.0]}
    assert compare(data)["rank"] == [3, 2, 1]


def test_two_perfect_models_do_not_differ():
    row = records(compare({name: [1, 2, 4] for name in "yab"}, ["a", "b"]))[1]
    assert (row["rank"], row["delta"], row["p_value"]) == (1, 0, 1)


def test_models_are_compared_on_the_same_rows():
    """Skipping its hardest row would make b the winner."""
    data = {"y": [1, 2, 3, 50], "a": [1, 2, 3.5, 20], "b": [2, 2, 2, None]}
    found = compare(data, ["a", "b"])
    assert (found["rank"], found["n"], found["n_dropped"]) == ([1, 2], [3, 3], [1, 1])


def test_undefined_groups_and_models(source):
    data = {
        "g": [0, 1, 1, 2, 2, 2, 3, 3, 3],
        "y": [1.0, 2, 2, 1, 2, 4, 1, 2, 4],
        "a": [1.0, 1, 3, 1, 2, 3, math.inf, 2, 3],
        "b": [1.0, 2, 2, 1, math.inf, 3, 1, 2, 3],
    }
    found = columns(accessor(source(data)).compare("y", ["a", "b"], by="g"))
    causes = ["too few rows"] * 2 + ["constant target"] * 2 + ["reference"]
    assert found["verdict"] == causes + ["infinite values"] * 3
    assert found["rank"] == [None, None, 2, 1, 1, None, None, 1]
    assert found["delta"] == [None] * 4 + [0] + [None] * 3
    assert found["p_adjusted"] == found["se"] == [None] * 8


def test_one_cluster_allows_no_test():
    row = records(compare(sample() | {"day": [1] * 90}, cluster="day"))[1]
    assert row["delta"] < 0
    assert (row["se"], row["p_value"], row["verdict"]) == (None, None, "cannot be tested")


@pytest.mark.parametrize("cluster", [None, "day"])
def test_no_rows(source, cluster):
    data = {name: np.zeros(0) for name in ("y", "a", "b", "g", "day")}
    for by, expected in (("g", []), (None, ["too few rows"] * 2)):
        found = accessor(source(data)).compare("y", ["a", "b"], by=by, cluster=cluster)
        assert columns(found)["verdict"] == expected


def test_a_reference_may_be_an_expression_or_any_label():
    blend = ((pl.col("a") + pl.col("b")) / 2).alias("blend")
    assert compare(sample(), ["a", blend], reference=blend)["verdict"][1] == "reference"
    frame = make("pandas", sample()).rename(columns={"a": 1, "b": 0})
    assert frame.r2.compare("y", [1, 0], reference=0).verdict.to_list() == ["better", "reference"]


@pytest.mark.parametrize(
    "options",
    [
        {"preds": "a"},
        {"preds": ["a"]},
        {"reference": "w"},
        {"adjust": "bonferroni"},
        {"confidence": 1},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        compare(sample(), **options)


@given(st.lists(st.tuples(*[st.integers(-9, 9)] * 3), min_size=3))
def test_swapping_the_reference_only_flips_the_sign(rows):
    data = dict(zip("yab", map(list, zip(*rows, strict=True)), strict=True))
    first, second = records(compare(data, ["a", "b"]))
    swapped = records(compare(data, ["a", "b"], reference="b"))[0]
    if first["r2"] is not None:
        assert second["delta"] == pytest.approx(second["r2"] - first["r2"], abs=1e-9)
        assert_row(swapped, {"delta": -second["delta"], "se": second["se"]}, floor=1e-12)


def test_a_model_that_wins_every_row_is_better_beside_an_outlier():
    y = np.append(np.arange(199) % 10, 1000.0)
    data = {"y": y, "a": y + 2 + np.arange(200) % 2, "b": y + 1}
    row = records(compare(data, ["a", "b"]))[1]
    expected = stats.ttest_rel((data["a"] - y) ** 2, (data["b"] - y) ** 2).pvalue
    assert row["p_value"] == pytest.approx(expected, rel=1e-9)
    assert (row["verdict"], row["ci_high"]) == ("better", math.inf)
    assert 0 < row["ci_low"] < row["delta"]


@pytest.mark.parametrize("cluster", [None, "day"])
def test_the_interval_leaves_out_zero_exactly_when_the_test_does(cluster):
    rng, rows = np.random.default_rng(4), 40_000
    y = rng.lognormal(0, 1.5, rows)
    data = {"y": y, "g": np.arange(rows) // 10, "day": np.arange(rows) % 5}
    data |= {"a": y * rng.uniform(0, 2, rows), "b": y + rng.normal(size=rows)}
    found = compare(data, ["a", "b"], by="g", cluster=cluster)
    low, high, p = (np.array(found[name][1::2]) for name in ("ci_low", "ci_high", "p_value"))
    assert ((low > 0) | (high < 0)).tolist() == (p < 0.05).tolist()
    assert (p < 0.05).any()
    assert np.isinf(low).any()


def test_a_long_table_can_be_pivoted_as_the_error_says():
    wide, keys = make("polars", sample()).with_row_index("id"), ["id", "y"]
    long = wide.unpivot(PREDS, index=keys, variable_name="model", value_name="pred")
    with pytest.raises(ValueError, match=r"pivot\(index=keys, columns='model', values='pred'\)"):
        long.r2.compare("y", "pred", by="model")
    for pivoted in (
        long.to_pandas().pivot(index=keys, columns="model", values="pred"),
        long.pivot(index=keys, on="model", values="pred"),
    ):
        assert_formulas(columns(pivoted.r2.compare("y", PREDS)), sample(), None, {})
