"""`rolling` per group, on rows that arrive a second apart."""

from functools import partial

import polars as pl

from benchmarks.agreement import same_r2
from benchmarks.data import filled, generate, grouping
from benchmarks.rivals import rolling as rivals
from benchmarks.timing import race

WINDOWS = {"20 rows": 20, "2,000 rows": 2_000, "1 day": "1d", "30 days": "30d", "expanding": None}


def workloads(options):
    groups = filled(options.rows, 1_000)
    for label, window in WINDOWS.items():
        yield f"{label}, {grouping(groups)}", partial(_run, window=window, groups=groups)


def _run(options, window, groups):
    data = generate(options.rows, options.seed, groups)
    data.change(t=(pl.int_range(pl.len()) * 1_000_000).cast(pl.Datetime("us")))
    keywords = {"window": window, "by": "g", "order_by": "t" if isinstance(window, str) else None}
    ours = data.on_hosts(lambda frame: frame.r2.rolling("y", "p0", **keywords))
    return race(options, ours, rivals.expressions(data, window), lambda a, b: same_r2(a, b["r2"]))
