"""The verbs that judge a model, against rivals that do only the plainest part of the job."""

from dataclasses import replace
from functools import partial

from benchmarks.agreement import as_polars, same_columns, same_r2
from benchmarks.contest import Contest
from benchmarks.data import filled, generate, grouping
from benchmarks.rivals import score as rivals
from benchmarks.suites.score import against_scores

AT_LEAST = 0.5
MARGIN = 0.1


def report(options):
    for groups in _group_counts(options):
        yield f"report, {grouping(groups)}", partial(reporting, options, groups)


def compare(options):
    for groups in _group_counts(options):
        yield f"compare 3 models, {grouping(groups)}", partial(comparing, options, groups)


def others(options):
    groups = filled(options.rows, 1_000)
    for label, verb, keywords, models, agree in [
        ("pooled", "pooled", {}, 1, _same_median),
        ("check at_least", "check", {"at_least": AT_LEAST}, 1, _none_low),
        ("check not_worse_than", "check", {"not_worse_than": "p1", "margin": MARGIN}, 2, _close),
    ]:
        build = partial(_other, options, groups, verb, keywords, models, agree)
        yield f"{label}, {grouping(groups)}", build


def _group_counts(options):
    return sorted({filled(options.rows, groups) for groups in (0, 1_000, 100_000)})


def reporting(options, groups):
    data = generate(options.rows, options.seed, groups)
    ours = data.on_hosts(lambda frame: frame.r2.report("y", "p0", by=data.by or None))
    agree = partial(same_columns, data.by, ["n", *rivals.METRICS])
    return Contest(ours, rivals.metrics(data).rivals, agree, rivals.outsiders(data))


def comparing(options, groups):
    data = generate(options.rows, options.seed, groups, models=3)
    ours = data.on_hosts(lambda frame: frame.r2.compare("y", data.preds, by=data.by or None))
    return against_scores(data, ours)


def _other(options, groups, verb, keywords, models, agree):
    data = generate(options.rows, options.seed, groups, models=models)
    ours = data.on_hosts(lambda frame: getattr(frame.r2, verb)("y", "p0", by="g", **keywords))
    return replace(against_scores(data, ours), agree=lambda a, b: agree(a, as_polars(b)))


def _same_median(ours, theirs):
    same_r2(ours["median_r2"], [theirs["p0"].median()])


def _none_low(_, theirs):
    assert theirs["p0"].min() >= AT_LEAST, "we passed a group that should fail"


def _close(_, theirs):
    assert (theirs["p1"] - theirs["p0"]).max() <= MARGIN, "we passed a group that is worse"
