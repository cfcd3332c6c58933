"""False alarms and power of the tests, on real errors. Faults are planted by rescaling those."""

import numpy as np
import pyarrow as pa

from benchmarks.coverage.real import HELD_OUT, TUNING
from r2frame import R2

SIZES = (100, 1000)


def share(table, *verdicts):
    """Of the second row of each replicate, which is the one that is tested."""
    return np.mean(np.isin(table["verdict"].to_pylist()[1::2], verdicts))


def _with_fault(data, rows, ratio):
    errors = (data["model"] - data["y"]) * np.where(rows, np.sqrt(ratio), 1)
    return R2(pa.table(data | {"model": data["y"] + errors}))


def _table(measure, sizes, replicates, seed):
    yield "Data", *(f"{name}, {n:,}" for n in sizes for name in ("False alarms", "Power"))
    for population in TUNING + HELD_OUT:
        rng = np.random.default_rng(seed)
        found = [measure(population, rng, size, replicates) for size in sizes]
        yield population.name, *(rate for pair in found for rate in pair)


def _compare(population, rng, size, replicates):
    """A bias and a noise each add a tenth to the mean squared error."""
    data = population.draw(rng, size, replicates)
    extra = np.sqrt((1 - population.r2) * np.var(population.rows["y"]) / 10)
    data["biased"] = data["model"] + extra
    data["noisy"] = data["model"] + extra * rng.normal(size=size * replicates)
    equal, unequal = (
        R2(pa.table(data)).compare("y", [reference, "noisy"], by="replicate", adjust=None)
        for reference in ("biased", "model")
    )
    return share(equal, "better", "worse"), share(unequal, "worse")


def _drift(population, rng, size, replicates):
    """Two periods of `size` rows. The fault doubles the second's mean squared error."""
    data = population.draw(rng, 2 * size, replicates)
    data["later"] = np.arange(len(data["y"])) % 2
    options = {"period": "later", "by": "replicate", "adjust": None}
    same, worse = (
        _with_fault(data, data["later"], r).drift("y", "model", **options) for r in (1, 2)
    )
    return share(same, "better", "worse"), share(worse, "worse")


def _slices(population, rng, size, replicates):
    """68 slices, of 3 columns and their pairs. The fault triples one value's mean squared error."""
    over, found = ["a", "b", "c"], []
    for _ in range(replicates):
        data = population.draw(rng, size, 1)
        data |= {
            name: rng.integers(count, size=size)
            for name, count in zip(over, (5, 5, 3), strict=True)
        }
        sound, faulty = (
            _with_fault(data, data["a"] == 0, ratio).slices("y", "model", over=over, depth=2)
            for ratio in (1, 3)
        )
        first = [faulty[name][0].as_py() for name in ("column", "value", "verdict")]
        found.append([sound["verdict"][0].as_py() == "worse", first == ["a", "0", "worse"]])
    return np.mean(found, axis=0)


def compare(replicates, seed):
    return _table(_compare, SIZES, replicates, seed)


def drift(replicates, seed):
    return _table(_drift, SIZES, replicates, seed)


def slices(replicates, seed):
    """It has no `by`, so each replicate takes its own calls, and there are fewer."""
    return _table(_slices, [2000], max(replicates // 20, 1), seed)
