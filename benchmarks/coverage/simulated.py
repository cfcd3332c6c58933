"""Simulated data with a known R². A scenario's replicates are the groups of one call."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from r2frame import R2

TRUE_R2 = 0.75


def normal(rng, size):
    return rng.normal(size=size)


def lognormal(rng, size):
    """Standardised, with skewness 6.2."""
    return (rng.lognormal(size=size) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))


def rarely_large(rng, size):
    """Variance 1, half of it from the 1% of values that are ten times as large."""
    return rng.normal(size=size) * np.where(rng.random(size) < 0.01, 10, 1) / np.sqrt(1.99)


@dataclass(frozen=True)
class Scenario:
    """y has variance 1, and two models have independent errors of variance 1 - TRUE_R2."""

    name: str
    units: int
    target: object = normal
    errors: object = normal
    """Those of the model that is reported on. Its rival's are normal."""
    skewed_weights: bool = False
    cluster_size: int = 1
    """Half of every variance is shared by the rows of a cluster."""
    uneven: bool = False
    declared: bool = True
    """Whether the clusters are passed as `cluster`."""

    def simulate(self, replicates, seed):
        rng, count = np.random.default_rng(seed), replicates * self.units
        sizes = np.full(count, self.cluster_size)
        if self.uneven:
            sizes = np.ceil(sizes * rng.lognormal(-0.5, 1, count)).astype(int)
        unit = np.repeat(np.arange(count), sizes)

        def draw(distribution):
            own = distribution(rng, len(unit))
            if self.cluster_size == 1:
                return own
            return (own + distribution(rng, count)[unit]) / np.sqrt(2)

        y, spread = draw(self.target), np.sqrt(1 - TRUE_R2)
        data = {"replicate": unit // self.units, "unit": unit, "y": y}
        data |= {"model": y + spread * draw(self.errors), "rival": y + spread * draw(normal)}
        return pa.table(data | {"weight": rng.lognormal(size=len(unit))})

    def measure(self, replicates, seed=0):
        """The share of 95% intervals that cover, and of tests at 5% that find a difference."""
        verbs = R2(self.simulate(replicates, seed))
        options = {
            "by": "replicate",
            "weights": "weight" if self.skewed_weights else None,
            "cluster": "unit" if self.cluster_size > 1 and self.declared else None,
        }
        report = verbs.report("y", "model", **options)
        low, high = report["ci_low"].to_numpy(), report["ci_high"].to_numpy()
        verdicts = verbs.compare("y", ["rival", "model"], adjust=None, **options)["verdict"]
        different = np.isin(verdicts.to_pylist()[1::2], ["better", "worse"])
        return np.mean((low <= TRUE_R2) & (high >= TRUE_R2)), np.mean(different)


SCENARIOS = [
    *(Scenario("Normal", rows) for rows in (10, 30, 100, 1000)),
    *(Scenario("Lognormal target", rows, target=lognormal) for rows in (100, 1000)),
    *(Scenario("Lognormal weights", rows, skewed_weights=True) for rows in (100, 1000)),
    *(Scenario("Rare large errors", rows, errors=rarely_large) for rows in (100, 1000)),
    *(Scenario("Clusters of 10", count, cluster_size=10) for count in (10, 30, 100)),
    *(Scenario("Uneven clusters", count, cluster_size=10, uneven=True) for count in (30, 100)),
    Scenario("Clusters of 10, without `cluster`", 100, cluster_size=10, declared=False),
]


def simulated(replicates, seed):
    yield "Data", "Rows or clusters", "Interval covers", "Called different"
    for scenario in SCENARIOS:
        yield scenario.name, scenario.units, *scenario.measure(replicates, seed)
