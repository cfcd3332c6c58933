"""The coverage of `report`'s interval, beside a bootstrap's, and of `fit`'s for a slope."""

import numpy as np
import pyarrow as pa
from scipy.special import ndtr, ndtri

from benchmarks.coverage.real import HELD_OUT, TUNING
from r2frame import R2


def covers(low, high, truth):
    return np.mean((low <= truth) & (truth <= high))


def _ends(table):
    return table["ci_low"].to_numpy(), table["ci_high"].to_numpy()


def ours(data, **options):
    return _ends(R2(pa.table(data)).report("y", "model", by="replicate", **options))


def bca(data, size, rng, resamples=1000):
    """Efron's 95% interval. All replicates share their resamples, so sums are matrix products."""
    y, model = (data[name].reshape(-1, size) for name in ("y", "model"))
    centred = y - y.mean(axis=1, keepdims=True)
    terms = np.array([(y - model) ** 2, centred**2, centred])

    def r2(sums, rows):
        return 1 - sums[0] / (sums[1] - sums[2] ** 2 / rows)

    totals = terms.sum(axis=2, keepdims=True)
    counts = rng.multinomial(size, np.full(size, 1 / size), resamples).astype(float)
    drawn, left_out = np.sort(r2(terms @ counts.T, size)), r2(totals - terms, size - 1)
    influence = left_out.mean(axis=1, keepdims=True) - left_out
    acceleration = (influence**2 * influence).sum(axis=1) / (6 * (influence**2).sum(axis=1) ** 1.5)
    bias = ndtri((drawn < r2(totals, size)).mean(axis=1).clip(1 / resamples, 1 - 1 / resamples))
    z = bias + ndtri([[0.025], [0.975]])
    places = ndtr(bias + z / (1 - acceleration * z)) * (resamples - 1)
    return drawn[np.arange(len(y)), places.round().astype(int)]


def report(replicates, seed):
    sizes = (100, 300, 1000)
    yield "Data", "R²", *(f"n = {n:,}" for n in sizes), *(f"BCa, {n:,}" for n in sizes)
    for population in TUNING + HELD_OUT:
        rng, own, rival = np.random.default_rng(seed), [], []
        for size in sizes:
            data = population.draw(rng, size, replicates)
            own.append(covers(*ours(data), population.r2))
            rival.append(covers(*bca(data, size, rng), population.r2))
        yield population.name, f"{population.r2:.2f}", *own, *rival


def slope(data, **options):
    fit = R2(pa.table(data)).fit("y", "x", by="replicate", **options)
    return [ends[1::2] for ends in _ends(fit.coefficients())]


def slopes(replicates, seed):
    cases = [(size, errors) for size in (100, 1000) for errors in ("classical", "robust")]
    yield "Data", *(f"{errors}, {size:,}" for size, errors in cases)
    for population in TUNING + HELD_OUT:
        found = []
        for size, errors in cases:
            data = population.draw(np.random.default_rng(seed), size, replicates)
            found.append(covers(*slope(data, errors=errors), population.slope))
        yield population.name, *found
