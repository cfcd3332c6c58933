"""Data that needs extra range, precision or room, against the same call on plain data."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from benchmarks.contest import Contest
from benchmarks.data import filled, generate, grouping, one_value
from benchmarks.suites.fit import fitting
from benchmarks.suites.score import scoring

HOST = ["polars"]  # One is enough: these costs arise after the columns have been read.
_y, _p0, _p1 = pl.col("y"), pl.col("p0"), pl.col("p1")


def _softmax(data):
    """A confident classifier's probabilities of one class, down to about 1e-60."""
    return [(_y > 0).cast(pl.Float64), (1 / (1 + (-30 * _p0).exp())).alias("p0")]


def _years(data):
    year = pl.Series(data.random("year", 35) + 1990.0)
    return [(year ** (i + 1)).alias(name) for i, name in enumerate(data.preds)]


def _one_hot(data):
    level = pl.Series(data.random("level", len(data.preds)))
    return [(level == i).cast(pl.Float64).alias(name) for i, name in enumerate(data.preds)]


def _noise(data):
    """Of variance 1."""
    return pl.Series((data.random("noise") - 0.5) * 12**0.5)


# Each case gives the columns that replace the plain ones.
VALUES = {
    "one value of 1e-40": lambda data: [one_value(data, "y", 1e-40)],
    "one value of 3.4e38": lambda data: [one_value(data, "y", 3.4e38)],
    "softmax outputs": _softmax,
    "weights decaying to e⁻¹⁰⁰": lambda data: [
        pl.Series("w", np.exp(np.linspace(-100, 0, data.rows)))
    ],
    "nanosecond integers": lambda data: [
        (pl.col("y", "p0") * 3.6e12).cast(pl.Int64) + 1_700_000_000 * 10**9
    ],
}
FITS = {
    "a correlation of 0.999": lambda data: [(_p0 + 0.0466 * _noise(data)).alias("p1")],
    "R² of 0.99999": lambda data: [(_p0 + _p1 + 0.00646 * _noise(data)).alias("y")],
    "a full one-hot": _one_hot,
    "powers of the year": _years,
}


def values_and_keys(options):
    groups = filled(options.rows, 1_000)
    for label, change in VALUES.items():
        # Among many groups, one odd value would leave nearly all rows in plain ones.
        for count in (0, 10 if label.startswith("one value") else groups):
            build = partial(_score, options, count, change, weighted=label.startswith("weights"))
            yield f"{label}, {grouping(count)}", build
    for label, build in {
        "one value of 1e-100 in rolling": _rolling,
        "one long key among short ones": _long_key,
        "report with nearly one cluster per row": _clusters,
    }.items():
        yield f"{label}, {grouping(groups)}", partial(build, options, groups)


def fits(options):
    for label, change in FITS.items():
        for groups in (0, filled(options.rows, 1_000)):
            build = partial(_fit, options, groups, change)
            yield f"{label}, 3 predictors, {grouping(groups)}", build


def _against_plain(plain, columns, call):
    awkward = replace(plain)
    awkward.change(*columns)
    ours, own = awkward.on_hosts(call, HOST), plain.on_hosts(call, HOST)
    return Contest(ours, own=own, own_name="plain data")


def _score(options, groups, change, weighted):
    data = generate(options.rows, options.seed, groups)
    if weighted:
        data.weights = "w"
        data.change(w=data.random("w") + 0.5)
    return _against_plain(data, change(data), scoring(data))


def _fit(options, groups, change):
    data = generate(options.rows, options.seed, groups, models=3)
    return _against_plain(data, change(data), fitting(data))


def _rolling(options, groups):
    data = generate(options.rows, options.seed, groups)
    columns = [one_value(data, "y", 1e-100)]
    return _against_plain(data, columns, lambda df: df.r2.rolling("y", "p0", window=20, by="g"))


def _long_key(options, groups):
    data = generate(options.rows, options.seed, groups, "short string")
    return _against_plain(data, [one_value(data, "g", "k" * 200)], scoring(data))


def _clusters(options, groups):
    data = generate(options.rows, options.seed, groups)
    data.add_key("unit", 5 * data.rows)
    return Contest(
        data.on_hosts(lambda frame: frame.r2.report("y", "p0", by="g", cluster="unit"), HOST),
        own=data.on_hosts(lambda frame: frame.r2.report("y", "p0", by="g"), HOST),
        own_name="no cluster",
    )
