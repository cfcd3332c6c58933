"""Real clusters: samples of flights drawn a day at a time, with and without `cluster`."""

import numpy as np
import pyarrow as pa

from benchmarks.coverage.alarms import share
from benchmarks.coverage.intervals import covers, ours, slope
from benchmarks.coverage.real import TUNING, load
from r2frame import R2

FLIGHTS_A_DAY = 20


def _draw(population, rng, count, replicates):
    """Days are drawn in proportion to their flights, so that every flight is as likely."""
    flights = load(population.package, population.table)
    flights = flights.dropna(subset=[population.target, *population.predictors.split()])
    day = (flights["month"] * 31 + flights["day"]).to_numpy()
    order, sizes = np.argsort(day), np.bincount(day)
    drawn = rng.choice(day, count * replicates).repeat(FLIGHTS_A_DAY)
    rows = order[(np.cumsum(sizes) - sizes)[drawn] + rng.integers(sizes[drawn])]
    cluster = np.arange(len(rows)) // FLIGHTS_A_DAY
    data = {name: values[rows] for name, values in population.rows.items()}
    return data | {"day": cluster, "replicate": cluster // count, "later": cluster % 2}


def days(replicates, seed):
    yield "Data", "Days", "With", "`report` covers", "Slope covers", "`drift`'s false alarms"
    for population in (TUNING[0], TUNING[2]):
        data = _draw(population, np.random.default_rng(seed), 60, replicates)
        for cluster in (None, "day"):
            drift = R2(pa.table(data)).drift(
                "y", "model", period="later", by="replicate", adjust=None, cluster=cluster
            )
            yield (
                *(population.name, 60, "`cluster`" if cluster else "rows as units"),
                covers(*ours(data, cluster=cluster), population.r2),
                covers(*slope(data, errors="robust", cluster=cluster), population.slope),
                share(drift, "better", "worse"),
            )
