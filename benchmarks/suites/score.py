"""`score` on eager frames."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.agreement import same_scores
from benchmarks.contest import Contest
from benchmarks.data import HOSTS, generate, grouping, one_value
from benchmarks.rivals import score as rivals
from benchmarks.rivals.engines import aggregate, on_both_engines

FEW_GROUPS = 10  # Here the outsiders run too, as a loop over groups costs next to nothing.
SMALL_KEYS = [("dense int", 0), ("dense int", FEW_GROUPS), ("short string", FEW_GROUPS)]


def keys_and_shapes(options):
    common = ("dense int", "sparse int64", "categorical", "short string")
    for key, groups in [
        ("dense int", 0),
        *((key, groups) for key in common for groups in (FEW_GROUPS, 1_000, 100_000, 1_000_000)),
        ("long string", 1_000),
        ("long string", 100_000),
        ("UUID string", 100_000),
        ("150-byte string", 1_000),
        ("date", 1_000),
        ("multiples of 2^32", 100_000),
        ("struct of int and string", 10_000),
        ("int + string", 10_000),
        ("int + string + date", 100_000),
    ]:
        yield _label(key, groups), partial(plain, options, groups, key)
    yield "nearly one group per row", partial(plain, options, 5 * options.rows, "sparse int64")
    yield _label("one long key among short ones", 1_000), partial(_one_long_key, options)
    for shape, groups in [
        ("sorted", 1_000),
        ("sorted", 100_000),
        ("Zipf", 100_000),
        ("10% missing", 1_000),
        ("float32", 1_000),
        ("integer values", 1_000),
        ("decimals", 1_000),
        ("weights", 1_000),
        ("1,000 chunks", 1_000),
    ]:
        yield _label(shape, groups), partial(shaped, options, shape, groups)
    yield _label("Python strings, shared", 1_000), partial(_objects, options, shared=True)
    yield _label("Python strings, one per row", 1_000), partial(_objects, options, shared=False)


def read(options):
    yield "ungrouped", partial(_against_reading, options)


def models(options):
    for count, groups in [(3, 0), (3, 1_000), (3, 100_000), (20, 1_000)]:
        yield f"{count} models, {grouping(groups)}", partial(plain, options, groups, models=count)


def tiny(options):
    for key, groups in SMALL_KEYS:
        for host in HOSTS:
            yield f"500 rows, {_label(key, groups)}", partial(_tiny, options, groups, key, host)


def small(options):
    options = replace(options, rows=100_000)
    for key, groups in SMALL_KEYS:
        yield f"100,000 rows, {_label(key, groups)}", partial(_small, options, groups, key)


def scoring(data):
    """The call of `score` that suits this data, as a function of the frame."""
    pred = data.preds if len(data.preds) > 1 else data.preds[0]
    keywords = {"by": data.by or None, "weights": data.weights}
    return lambda frame: frame.r2.score("y", pred, **keywords)


def against_scores(data, ours):
    """A contest with every rival that gives the data's scores."""
    agree = partial(same_scores, data)
    return Contest(ours, partial(rivals.standard, data), agree, rivals.outsiders(data))


def _label(kind, groups):
    return f"{kind}, {grouping(groups)}" if groups else "ungrouped"


def _contest(data, hosts=HOSTS):
    return against_scores(data, data.on_hosts(scoring(data), hosts))


def plain(options, groups, key="dense int", models=1):
    data = generate(options.rows, options.seed, groups, key, models)
    contest = _contest(data, ["polars"] if key.startswith("struct") else HOSTS)
    open_to_all = key == "dense int" and groups <= FEW_GROUPS and models == 1
    return replace(contest, outsiders=()) if open_to_all else contest


def _one_long_key(options):
    data = generate(options.rows, options.seed, 1_000, "short string")
    data.change(one_value(data, "g", "k" * 200))
    return _contest(data)


def shaped(options, shape, groups):
    data, values = generate(options.rows, options.seed, groups), pl.col("y", "p0")
    match shape:
        case "sorted":  # polars' own sort sets the flag that lets it take a fast path.
            data.change(pl.col("g").sort())
        case "Zipf":
            rng = np.random.default_rng([options.seed, 1])
            data.change(g=rng.permutation(groups)[rng.zipf(1.2, data.rows) % groups])
        case "10% missing":
            for name in ("y", "p0"):
                data.change(pl.when(pl.Series(data.random(f"has {name}") > 0.05)).then(name))
        case "float32":
            data.change(values.cast(pl.Float32))
        case "integer values":
            data.change((values * 1_000).cast(pl.Int64))
        case "decimals":
            data.change((values * 1_000).cast(pl.Decimal(18, 2)))
        case "weights":
            data.weights = "w"
            data.change(w=data.random("w") + 0.5)
        case "1,000 chunks":
            data.split(1_000)
    return _contest(data)


def _objects(options, shared):
    data = generate(options.rows, options.seed, 1_000, "short string")
    if shared:
        codes, labels = pd.factorize(data.pandas["g"])
        strings = labels.to_numpy(object)[codes]
    else:
        strings = data.polars["g"].to_numpy()
    data.pandas["g"] = pd.Series(strings, dtype=object)
    contest = _contest(data, ["pandas"])
    return replace(contest, rivals=partial(rivals.from_objects, data), outsiders=())


def _small(options, groups, key):
    return replace(plain(options, groups, key), outsiders=(), repeats=3)


def _tiny(options, groups, key, host):
    data = generate(500, options.seed, groups, key)
    job, frame = rivals.scores(data), getattr(data, host)

    def on_polars():
        return aggregate(frame, data.by, p0=rivals.formula("p0"), n=pl.len())

    def formulas():
        if host == "pandas":
            return {"pandas": partial(job.pandas, frame)}
        eager = {"polars eager": on_polars, "polars-ds": partial(rivals.polars_ds, data, frame)}
        return eager | on_both_engines(job.polars(frame.lazy()))

    return replace(_contest(data, [host]), rivals=formulas, outsiders=(), repeats=10)


def _against_reading(options):
    data = generate(options.rows, options.seed)
    y, pred = (data.polars[name].to_numpy() for name in ("y", "p0"))
    threads = pl.thread_pool_size()
    pool = ThreadPoolExecutor(threads)
    parts = [part for column in (y, pred) for part in np.array_split(column.view("i8"), threads)]
    reads = {"a dot product": lambda: y @ pred, "a maximum": lambda: max(pool.map(np.max, parts))}
    return Contest(data.on_hosts(scoring(data)), lambda: reads)
