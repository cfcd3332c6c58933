"""`fit`, from the call to `coefficients()`, and `predict`."""

from functools import partial

from benchmarks.agreement import same_coefficients, same_values
from benchmarks.data import HOSTS, filled, generate, grouping
from benchmarks.rivals import fit as rivals
from benchmarks.timing import race


def workloads(options):
    for run, name, predictors, rows in [
        (_fit, "1 predictor", 1, options.rows),
        (_fit, "3 predictors", 3, options.rows),
        (_fit, f"30 predictors, {options.rows // 5:,} rows", 30, options.rows // 5),
        (_predict, "predict, 3 predictors", 3, options.rows),
    ]:
        for groups in sorted({filled(rows, groups) for groups in (0, 1_000, 100_000)}):
            layout = {"rows": rows, "groups": groups, "models": predictors}
            yield f"{name}, {grouping(groups)}", partial(run, **layout)


def _model(data, frame):
    return frame.r2.fit("y", data.preds, by=data.by or None)


def _fit(options, **layout):
    data = generate(seed=options.seed, **layout)
    ours = data.on_hosts(lambda frame: _model(data, frame).coefficients())
    return race(options, ours, rivals.coefficients(data), partial(same_coefficients, data))


def _predict(options, **layout):
    data = generate(seed=options.seed, **layout)
    frames = {host: getattr(data, host) for host in HOSTS}
    ours = {host: partial(_model(data, frame).predict, frame) for host, frame in frames.items()}
    return race(
        options, ours, rivals.predictions(data), lambda a, b: same_values(a, b["predicted"])
    )
