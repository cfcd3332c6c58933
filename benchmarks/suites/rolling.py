"""`rolling` per group, on rows that arrive a second apart."""

from functools import partial

from benchmarks.agreement import same_r2
from benchmarks.contest import Contest
from benchmarks.data import filled, generate, grouping, with_times
from benchmarks.rivals import rolling as rivals

WINDOWS = {"20 rows": 20, "2,000 rows": 2_000, "1 day": "1d", "30 days": "30d", "expanding": None}


def windows(options):
    groups = filled(options.rows, 1_000)
    for label, window in WINDOWS.items():
        yield f"{label}, {grouping(groups)}", partial(contest, options, window, groups)


def contest(options, window, groups):
    data = with_times(generate(options.rows, options.seed, groups))
    keywords = {"window": window, "by": "g", "order_by": "t" if isinstance(window, str) else None}
    ours = data.on_hosts(lambda frame: frame.r2.rolling("y", "p0", **keywords))
    return Contest(ours, partial(rivals.expressions, data, window), same_r2)
