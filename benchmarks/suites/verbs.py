"""The verbs that judge a model, against the time that a rival needs for the bare scores."""

from functools import partial

from benchmarks.agreement import as_polars, same_r2, same_scores
from benchmarks.data import filled, generate, grouping
from benchmarks.rivals import score as rivals
from benchmarks.timing import race

AT_LEAST = 0.5


def workloads(options):
    groups = filled(options.rows, 1_000)
    for label, models, call, agree in [
        ("report", 1, lambda df: df.r2.report("y", "p0", by="g"), same_scores),
        ("pooled", 1, lambda df: df.r2.pooled("y", "p0", by="g"), _same_median),
        ("check", 1, lambda df: df.r2.check("y", "p0", by="g", at_least=AT_LEAST), _both_pass),
        ("compare 3", 3, lambda df: df.r2.compare("y", ["p0", "p1", "p2"], by="g"), same_scores),
    ]:
        run = partial(_run, groups=groups, models=models, call=call, agree=agree)
        yield f"{label}, {grouping(groups)}", run


def _run(options, call, agree, **layout):
    data = generate(options.rows, options.seed, **layout)
    return race(options, data.on_hosts(call), rivals.standard(data), partial(agree, data))


def _same_median(data, ours, theirs):
    same_r2(as_polars(ours)["median_r2"], [as_polars(theirs)["p0"].median()])


def _both_pass(data, ours, theirs):
    assert as_polars(theirs)["p0"].min() >= AT_LEAST, "we passed a group that should fail"
