"""Intervals and tests mean what they say, by simulation and against a bootstrap."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.coverage import Scenario


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario("normal", 100),
        Scenario("normal", 400),
        Scenario("clusters", 30, cluster_size=10),
        Scenario("clusters", 100, cluster_size=4),
    ],
    ids=lambda scenario: f"{scenario.name}-{scenario.units}",
)
def test_intervals_cover_and_equal_models_are_seldom_called_different(scenario):
    covered, different = scenario.measure(replicates=4000, seed=1)
    assert 0.93 <= covered <= 0.97
    assert 0.035 <= different <= 0.065


@pytest.mark.parametrize("cluster_size", [1, 5])
def test_standard_errors_match_a_bootstrap(cluster_size):
    rng, units = np.random.default_rng(9), 600
    unit = np.repeat(np.arange(units), cluster_size)
    y, a, b = rng.normal(size=(3, units))[:, unit] + rng.normal(size=(3, len(unit)))
    w = rng.uniform(0.2, 2, len(unit))
    frame = pd.DataFrame({"y": y, "a": y + a / 2, "b": y + a / 3 + b / 2, "w": w, "unit": unit})

    drawn = rng.multinomial(units, np.full(units, 1 / units), 2000)[:, unit] * w
    ss_tot = drawn @ y**2 - (drawn @ y) ** 2 / drawn.sum(axis=1)
    loss_a, loss_b = (drawn @ (frame[name].to_numpy() - y) ** 2 / ss_tot for name in "ab")

    options = {"weights": "w", "cluster": "unit" if cluster_size > 1 else None}
    report = frame.r2.report("y", "a", **options).iloc[0]
    se = np.log((1 - report.ci_low) / (1 - report.r2)) / stats.norm.ppf(0.975)
    assert se == pytest.approx(np.log(loss_a).std(), rel=0.06)
    se = frame.r2.compare("y", ["a", "b"], **options).se[1]
    assert se == pytest.approx((loss_a - loss_b).std(), rel=0.06)
