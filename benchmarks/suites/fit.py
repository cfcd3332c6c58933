"""`fit`, from the call to `coefficients()`, and `predict`."""

from functools import partial

from benchmarks.agreement import same_columns, same_estimates, same_values
from benchmarks.contest import Contest
from benchmarks.data import HOSTS, filled, generate, grouping, with_text_predictors
from benchmarks.rivals import dummies
from benchmarks.rivals import fit as rivals

WIDE_ROWS = 100_000
MIXED = {"numeric": 20, "text": 5, "levels": 10}
MIXED_LABEL = "20 numeric and 5 text predictors of 10 levels"


def fit_and_predict(options):
    for build, name, predictors, rows in [
        (estimates, "1 predictor", 1, options.rows),
        (estimates, "3 predictors", 3, options.rows),
        (estimates, f"30 predictors, {options.rows // 5:,} rows", 30, options.rows // 5),
        (_predict, "predict, 3 predictors", 3, options.rows),
    ]:
        for groups in sorted({filled(rows, groups) for groups in (0, 1_000, 100_000)}):
            layout = rows, options.seed, groups, "dense int", predictors
            yield f"{name}, {grouping(groups)}", partial(build, layout)


def wide(options):
    rows, many = min(options.rows, WIDE_ROWS), {"numeric": 0, "text": 1, "levels": 1_000}
    for label, layout, solvers in [
        (MIXED_LABEL, MIXED, dummies.DENSE),
        ("a text predictor of 1,000 levels", many, {"scipy sparse": dummies.sparse_equations}),
    ]:
        yield f"{label}, {rows:,} rows", partial(_wide, rows, options.seed, layout, solvers)


def errors(options):
    groups = filled(options.rows, 1_000)
    for label, keywords in [
        ("robust", {"errors": "robust"}),
        ("50 clusters across the groups", {"cluster": "across"}),
        ("20 clusters within each group", {"cluster": "within"}),
    ]:
        build = partial(_errors, options, groups, keywords)
        yield f"{label}, 3 predictors, {grouping(groups)}", build


def fitting(data, **keywords):
    """The whole job for this data, as a function of the frame."""
    return lambda frame: _model(data, frame, **keywords).coefficients()


def _model(data, frame, **keywords):
    return frame.r2.fit("y", data.preds, by=data.by or None, **keywords)


def estimates(layout):
    data = generate(*layout)
    contenders = partial(rivals.coefficients, data)
    return Contest(data.on_hosts(fitting(data)), contenders, same_estimates, rivals.outsiders(data))


def _predict(layout):
    data = generate(*layout)
    frames = {host: getattr(data, host) for host in HOSTS}
    ours = {host: partial(_model(data, frame).predict, frame) for host, frame in frames.items()}
    return Contest(ours, partial(rivals.predictions, data), same_values)


def _wide(rows, seed, layout, solvers):
    data = with_text_predictors(rows, seed, **layout)
    calls = {name: partial(solve, data.preds, data.pandas) for name, solve in solvers.items()}
    return Contest(data.on_hosts(fitting(data), ["pandas"]), lambda: calls, same_estimates)


def _errors(options, groups, keywords):
    data = generate(options.rows, options.seed, groups, models=3)
    data.add_key("across", 50)
    data.change(within=data.polars["g"] * 20 + data.random("within", 20))
    return Contest(
        data.on_hosts(fitting(data, **keywords)),
        agree=partial(same_columns, data.by, ["estimate"]),
        own=data.on_hosts(fitting(data)),
        own_name="classical",
    )
