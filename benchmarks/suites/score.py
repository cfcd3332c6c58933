"""`score` on eager frames."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numba
import numpy as np
import pandas as pd
import polars as pl

import r2frame  # noqa: F401  (adds .r2)
from benchmarks.agreement import same_scores
from benchmarks.data import HOSTS, generate, grouping
from benchmarks.rivals import score as rivals
from benchmarks.rivals.engines import aggregate
from benchmarks.timing import race


def keys(options):
    yield "ungrouped", partial(_plain, scikit_learn=True)
    for key in ("dense int", "sparse int64", "categorical", "short string"):
        for groups in (10, 1_000, 100_000, 1_000_000):
            run = partial(_plain, key=key, groups=groups)
            slow_rival = key == "dense int" and groups <= 1_000
            yield f"{key}, {grouping(groups)}", partial(run, scikit_learn=slow_rival)
    for key, groups in [
        ("long string", 1_000),
        ("long string", 100_000),
        ("date", 1_000),
        ("multiples of 2^32", 100_000),
        ("int + string", 10_000),
        ("int + string + date", 100_000),
    ]:
        yield f"{key}, {grouping(groups)}", partial(_plain, key=key, groups=groups)
    yield "nearly one group per row", partial(_plain, key="sparse int64", groups=5 * options.rows)


def shapes(options):
    for shape, groups in [
        ("sorted", 1_000),
        ("sorted", 100_000),
        ("Zipf", 100_000),
        ("10% missing", 1_000),
        ("float32", 1_000),
        ("integer values", 1_000),
        ("weights", 1_000),
        ("1,000 chunks", 1_000),
    ]:
        yield f"{shape}, {grouping(groups)}", partial(_shaped, shape=shape, groups=groups)


def objects(options):
    yield "equal strings share an object, 1,000 groups", partial(_objects, shared=True)
    yield "an object per row, 1,000 groups", partial(_objects, shared=False)


def ungrouped(options):
    yield "against reading the two columns", _against_reading


def models(options):
    for count, groups in [(3, 0), (3, 1_000), (3, 100_000), (20, 1_000)]:
        yield f"{count} models, {grouping(groups)}", partial(_plain, groups=groups, models=count)


def small(options):
    for rows, run in [(500, _same_host), (100_000, _plain)]:
        for key, groups in [("", 0), ("dense int", 10), ("short string", 10)]:
            label = ", ".join(filter(None, [f"{rows:,} rows", key, grouping(groups)]))
            yield label, partial(_resized, run=partial(run, key=key, groups=groups), rows=rows)


def _race(options, data, contenders, hosts=HOSTS, agree=same_scores):
    pred = data.preds if len(data.preds) > 1 else data.preds[0]
    keywords = {"by": data.by or None, "weights": data.weights}
    ours = data.on_hosts(lambda frame: frame.r2.score("y", pred, **keywords), hosts)
    return race(options, ours, contenders, partial(agree, data))


def _plain(options, scikit_learn=False, **layout):
    data = generate(options.rows, options.seed, **layout)
    slow = {"scikit-learn": partial(rivals.scikit_learn, data)} if scikit_learn else {}
    return _race(options, data, rivals.standard(data) | slow)


def _resized(options, run, rows):
    return run(replace(options, rows=rows))


def _shaped(options, shape, groups):
    data = generate(options.rows, options.seed, groups)
    rng, rows, values = np.random.default_rng([options.seed, 1]), options.rows, pl.col("y", "p0")
    match shape:
        case "sorted":  # polars' own sort sets the flag that lets it take a fast path.
            data.change(pl.col("g").sort())
        case "Zipf":
            data.change(g=rng.permutation(groups)[rng.zipf(1.2, rows) % groups])
        case "10% missing":
            for name in ("y", "p0"):
                data.change(pl.when(pl.Series(rng.random(rows) > 0.05)).then(pl.col(name)))
        case "float32":
            data.change(values.cast(pl.Float32))
        case "integer values":
            data.change((values * 1_000).cast(pl.Int64))
        case "weights":
            data.weights = "w"
            data.change(w=rng.random(rows) + 0.5)
        case "1,000 chunks":
            data.split(1_000)
    return _race(options, data, rivals.standard(data))


def _objects(options, shared):
    data = generate(options.rows, options.seed, 1_000, "short string")
    if shared:
        codes, labels = pd.factorize(data.pandas["g"])
        strings = labels.to_numpy(object)[codes]
    else:
        strings = data.polars["g"].to_numpy()
    data.pandas["g"] = pd.Series(strings, dtype=object)
    return _race(options, data, rivals.from_objects(data), ["pandas"])


def _same_host(options, **layout):
    data = generate(options.rows, options.seed, **layout)
    columns = {"p0": rivals.polars_expression("p0"), "n": pl.len()}
    formulas = {
        "pandas": partial(rivals.vectorised, data, data.pandas),
        "polars": partial(aggregate, data.polars, data.by, **columns),
    }
    for host, formula in formulas.items():
        yield from _race(options, data, {f"{host} formula": formula}, [host])


@numba.njit(nogil=True, fastmath=True)
def _read(first, second):
    total = 0.0
    for i in range(len(first)):
        total += first[i] + second[i]
    return total


def _against_reading(options):
    data = generate(options.rows, options.seed)
    threads = pl.thread_pool_size()
    parts = [np.array_split(data.polars[name].to_numpy(), threads) for name in ("y", "p0")]
    _read(parts[0][0], parts[1][0])
    with ThreadPoolExecutor(threads) as pool:
        floor = {f"read on {threads} threads": lambda: sum(pool.map(_read, *parts))}
        yield from _race(options, data, floor, agree=lambda *_: None)  # A read has no answer.
