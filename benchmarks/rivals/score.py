"""R² per group. Each rival gives the sorted keys, a score per prediction, and the row counts.

SStot comes from raw sums: one pass, at least as quick as a variance, though less accurate.
"""

from functools import partial

import pandas as pd
import polars as pl
import polars_ds as pds
from sklearn.metrics import r2_score

from benchmarks.rivals.engines import DATABASE, aggregate, on_both_engines, sql_aggregate


def standard(data):
    rivals = on_both_engines(polars_query(data, data.polars.lazy()))
    table = data.arrow
    rivals["DuckDB"] = lambda: duckdb_sql(data, DATABASE.from_arrow(table))
    rivals["pandas"] = partial(vectorised, data, data.pandas)
    if not data.weights:  # polars-ds has no weighted R², and its R² is slower when streamed.
        rivals["polars-ds"] = partial(polars_ds(data).collect, engine="in-memory")
    return rivals


def _terms(data, column):
    """What to sum in each group. `column` looks a name up in polars, pandas or Dask."""
    y = column("y")
    terms = {pred: (y - column(pred)) ** 2 for pred in data.preds}
    if data.missing:  # Adding 0 * pred is the cheapest way to drop y with its prediction.
        y = y + 0 * column(data.preds[0])
    terms |= {"sum_y": y, "sum_yy": y * y}
    if data.weights:
        w = column(data.weights)
        terms = {name: w * term for name, term in terms.items()} | {"sum_w": w}
    return terms


def _finish(data, total):
    """The scores from the sums of `_terms`."""
    ss_tot = total("sum_yy") - total("sum_y") ** 2 / total("sum_w" if data.weights else "n")
    scores = {pred: 1 - total(pred) / ss_tot for pred in data.preds} | {"n": total("n")}
    return scores | ({"n_dropped": total("rows") - total("n")} if data.missing else {})


def polars_query(data, frame):
    terms = _terms(data, pl.col)
    sums = {name: pl.col(name).sum() for name in terms} | {"n": pl.len()}
    if data.missing:
        sums |= {"n": pl.col("sum_y").count(), "rows": pl.len()}
    totals = aggregate(frame.with_columns(**terms), data.by, **sums)
    return totals.select(*data.by, **_finish(data, pl.col))


def polars_expression(pred):
    y = pl.col("y")
    return 1 - ((y - pl.col(pred)) ** 2).mean() / y.var(ddof=0)


def polars_ds(data):
    frame = data.polars.lazy().drop_nulls() if data.missing else data.polars.lazy()
    scores = {pred: pds.query_r2("y", pred) for pred in data.preds}
    return aggregate(frame, data.by, **scores, n=pl.len())


def duckdb_sql(data, relation):
    y = f"(y + 0 * {data.preds[0]})" if data.missing else "y"
    n = f"count({y})" if data.missing else "count(*)"
    w, sum_w = (f"{data.weights} * ", f"sum({data.weights})") if data.weights else ("", n)
    ss_tot = f"(sum({w}{y} * {y}) - sum({w}{y}) * sum({w}{y}) / {sum_w})"
    columns = [f"1 - sum({w}(y - {p}) * (y - {p})) / {ss_tot} AS {p}" for p in data.preds]
    dropped = [f"count(*) - {n} AS n_dropped"] if data.missing else []
    return sql_aggregate(relation, data.by, [*columns, f"{n} AS n", *dropped])


def vectorised(data, frame):
    terms = _terms(data, frame.__getitem__)
    if not data.by:
        totals = {name: term.sum() for name, term in terms.items()} | {"n": len(frame)}
        return {name: [value] for name, value in _finish(data, totals.get).items()}
    groups = pd.DataFrame(terms, copy=False).groupby([frame[key] for key in data.by])
    totals = groups.sum()
    totals["n"] = groups["sum_y"].count() if data.missing else groups.size()
    if data.missing:
        totals["rows"] = groups.size()
    return pd.DataFrame(_finish(data, totals.__getitem__)).reset_index()


def dask_groupby(data, frame):
    terms = _terms(data, frame.__getitem__) | {"n": 1}
    totals = frame.assign(**terms).groupby(data.by)[list(terms)].sum().compute().sort_index()
    return pd.DataFrame(_finish(data, totals.__getitem__)).reset_index()


def scikit_learn(data):
    def scores(rows):
        return pd.Series({pred: r2_score(rows["y"], rows[pred]) for pred in data.preds})

    if not data.by:
        return scores(data.pandas).to_frame().T
    return data.pandas.groupby(data.by).apply(scores).reset_index()


def from_objects(data):
    """What a pandas user can do with a key of Python strings, conversion included."""
    frame = data.pandas

    def streamed(converted):
        return polars_query(data, converted.lazy()).collect(engine="streaming")

    def factorized():
        codes, labels = pd.factorize(frame["g"], sort=True)
        scores = streamed(pl.from_pandas(frame.assign(g=codes), nan_to_null=False))
        return scores.to_pandas().assign(g=labels)

    return {
        "factorize + polars": factorized,
        "to polars": lambda: streamed(pl.from_pandas(frame, nan_to_null=False)).to_pandas(),
        "DuckDB": lambda: duckdb_sql(data, DATABASE.from_df(frame)).to_pandas(),
        "pandas": partial(vectorised, data, frame),
    }
