"""The peak memory that a call adds to its loaded input, each in a new process."""

from functools import partial

from benchmarks.agreement import same_estimates, same_scores
from benchmarks.contest import Contest
from benchmarks.data import generate, grouping
from benchmarks.isolated import fit_memory, in_new_process, score_memory, stream_memory
from benchmarks.rivals.dummies import DENSE
from benchmarks.suites.fit import MIXED, MIXED_LABEL, WIDE_ROWS
from benchmarks.suites.sources import long_stream

_contest = partial(Contest, unit="MB", once=True)


def rivals(options):
    rows = min(options.rows, WIDE_ROWS)
    yield f"fit of {MIXED_LABEL}, {rows:,} rows", partial(_fit, rows, options.seed)
    label, layout = long_stream(options)
    yield label, partial(_stream, *layout)


def growth(options):
    rows, seed = options.rows, options.seed
    larger, smaller = ((rows, seed, 1_000_000, threads) for threads in (64, 2))
    yield f"64 threads, {grouping(1_000_000)}", partial(_growth, larger, smaller, "2 threads")
    larger, smaller = ((size, seed, 100_000) for size in (10 * rows, rows))
    label = f"{10 * rows:,} rows, {grouping(100_000)}"
    yield label, partial(_growth, larger, smaller, f"{rows:,} rows")


def _fit(rows, seed):
    fit = partial(in_new_process, fit_memory, rows, seed, MIXED)
    return _contest({"pandas": fit()}, lambda: {name: fit(name) for name in DENSE}, same_estimates)


def _stream(rows, seed, groups, repeats):
    stream = partial(in_new_process, stream_memory, rows, seed, groups, repeats)
    agree = partial(same_scores, generate(rows, seed, groups))
    return _contest({"pyarrow": stream(False)}, lambda: {"DuckDB": stream(True)}, agree)


def _growth(larger, smaller, name):
    ours, own = ({"polars": in_new_process(score_memory, *case)} for case in (larger, smaller))
    return _contest(ours, own=own, own_name=name)
