"""The verbs on a model of 16 cores, which `benchmarks.cores` describes."""

import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from unittest.mock import patch

from benchmarks import cores
from benchmarks.contest import Contest, Reading
from benchmarks.data import filled, grouping
from benchmarks.rivals.engines import DATABASE
from benchmarks.suites import fit, rolling, score, verbs
from benchmarks.timing import race

THREADS, FEW_THREADS = 16, 2
KEYS = ("dense int", "sparse int64", "categorical", "short string")
OTHER_KEYS = [
    ("long string", 1_000),
    ("long string", 100_000),
    ("int + string + date", 100_000),
]


def _scores(options):
    counts = (1_000, 20_000, 100_000, 1_000_000)
    for key, groups in [*((key, groups) for key in KEYS for groups in counts), *OTHER_KEYS]:
        yield f"{key}, {grouping(groups)}", partial(score.plain, options, groups, key)
    for shape in ("sorted", "Zipf"):
        yield f"{shape}, {grouping(100_000)}", partial(score.shaped, options, shape, 100_000)


def _verbs(options):
    for groups in (filled(options.rows, 1_000), filled(options.rows, 100_000)):
        layout = options.rows, options.seed, groups, "dense int", 1
        for verb, build in {
            "report": partial(verbs.reporting, options, groups),
            "compare 3 models": partial(verbs.comparing, options, groups),
            "fit 1 predictor": partial(fit.estimates, layout),
            "rolling 20 rows": partial(rolling.contest, options, 20, groups),
        }.items():
            yield f"{verb}, {grouping(groups)}", build


def scores(options):
    return [(label, partial(_spans, options, build)) for label, build in _scores(options)]


def other_verbs(options):
    return [(label, partial(_spans, options, build)) for label, build in _verbs(options)]


def work(options):
    return [(label, partial(_work, build)) for label, build in _scores(options)]


def _reading(model, call, figure="span", threads=THREADS):
    found = model(call, threads)
    return Reading(getattr(found, figure), found.answer)


def _race(options, build):
    DATABASE.execute(f"SET threads = {THREADS}")
    contest = build()
    ours = {host: partial(_reading, cores.ours, call) for host, call in contest.ours.items()}
    rivals = {
        name: partial(_reading, cores.rival, call)
        for name, call in ({} if options.ours_only else contest.rivals()).items()
        if name.startswith(("polars", "DuckDB"))  # the others have one thread
    }
    return race("", replace(contest, ours=ours, rivals=lambda: rivals, repeats=3), options)


def _spans(options, build):
    """polars sizes its pool when it is imported, so the race runs in a new process."""
    with (
        patch.dict(os.environ, POLARS_MAX_THREADS=str(THREADS)),
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
    ):
        results = pool.submit(_race, options, build).result()
    ours = {result.host: partial(Reading, result.value) for result in results}
    rivals = {name: partial(Reading, span) for name, span in results[0].others.items()}
    return Contest(ours, lambda: rivals, once=True)


def _work(build):
    call = build().ours["polars"]
    many, few = (
        {"polars": partial(_reading, cores.ours, call, "work", threads)}
        for threads in (THREADS, FEW_THREADS)
    )
    return Contest(many, own=few, own_name=f"{FEW_THREADS} threads", repeats=2)
