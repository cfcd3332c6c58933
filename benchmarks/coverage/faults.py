"""The gate on real errors: how often it stops an equal model, and one with a single bad row.

The two models' errors are drawn independently, which gives the most false alarms.
"""

import numpy as np
import pyarrow as pa

from benchmarks.coverage.real import HELD_OUT, TUNING
from r2frame import R2

SIZES, RATIOS = (100, 1000), (3, 10, 100)


def stopped_share(population, rng, size, replicates, ratio=1):
    """The fault is one row's error, which multiplies the expected squared error by `ratio`."""
    data, other = (population.draw(rng, size, replicates) for _ in range(2))
    errors = other["model"] - other["y"]
    mse = np.mean((population.rows["model"] - population.rows["y"]) ** 2)
    errors[::size] = np.sqrt(errors[::size] ** 2 + (ratio - 1) * size * mse)
    verbs = R2(pa.table(data | {"new": data["y"] + errors}))
    # The gate's one-sided test at 5% is the two-sided one at 10%, which has a `by`.
    table = verbs.compare("y", ["model", "new"], by="replicate", adjust=None, confidence=0.9)
    return np.mean(np.array(table["verdict"].to_pylist()[1::2]) == "worse")


def faults(replicates, seed):
    names = ["Equal", *(f"{ratio}×" for ratio in RATIOS)]
    yield "Data", *(f"{name}, {size:,}" for size in SIZES for name in names)
    for population in TUNING + HELD_OUT:
        rng = np.random.default_rng(seed)
        cells = ((size, replicates, ratio) for size in SIZES for ratio in (1, *RATIOS))
        yield population.name, *(stopped_share(population, rng, *cell) for cell in cells)
