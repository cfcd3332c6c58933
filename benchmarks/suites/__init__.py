"""The workloads.

A suite yields `(label, run)` pairs, and `run(options)` yields a Result per host. Data is made
inside `run`, so a workload that is filtered out costs nothing.
"""

from benchmarks.suites import fit, memory, rolling, score, start, verbs, ways

SUITES = {
    "score": score.keys,
    "shapes": score.shapes,
    "objects": score.objects,
    "ungrouped": score.ungrouped,
    "models": score.models,
    "verbs": verbs.workloads,
    "fit": fit.workloads,
    "rolling": rolling.workloads,
    "ways": ways.workloads,
    "small": score.small,
    "scaling": memory.scaling,
    "stream": memory.stream,
    "start": start.workloads,
}
