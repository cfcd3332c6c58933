"""A job of sums per group, written once and run on each engine in that engine's fastest idiom."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import polars as pl

from benchmarks.data import Data

POLARS_ENGINES = ("streaming", "in-memory")
POLARS_DS = tuple(f"polars-ds {engine}" for engine in POLARS_ENGINES)
DATABASE = duckdb.connect()
DATABASE.execute("SET enable_progress_bar = false")


def on_both_engines(query, name="polars"):
    return {f"{name} {engine}": partial(query.collect, engine=engine) for engine in POLARS_ENGINES}


def followed_by(step, rivals):
    return {name: lambda call=call: step(call()) for name, call in rivals.items()}


def aggregate(frame, by, **columns):
    return frame.group_by(by).agg(**columns).sort(by) if by else frame.select(**columns)


def _infix(template):
    return lambda self, other: Sql(template.format(self, other))


class Sql(str):
    """SQL text with arithmetic."""

    __add__, __sub__ = _infix("({} + {})"), _infix("({} - {})")
    __mul__, __truediv__ = _infix("({} * {})"), _infix("({} / {})")
    __rsub__, __pow__ = _infix("({1} - {0})"), _infix("pow({}, {})")

    def __abs__(self):
        return Sql(f"abs({self})")


@dataclass
class Sums:
    """Each engine gives the sorted keys and the columns of `finish`."""

    data: Data
    terms: Callable
    """From a look-up of columns, what to sum. A row counts unless its `sum_y` is missing."""
    finish: Callable
    """From a look-up of those sums, `n` and `rows`, the result's columns."""

    def rivals(self):
        data, table = self.data, self.data.arrow
        rivals = on_both_engines(self.polars(data.polars.lazy()))
        rivals["DuckDB"] = lambda: self.duckdb(DATABASE.from_arrow(table))
        if not any(kind.is_decimal() or kind.is_nested() for kind in data.polars.dtypes):
            rivals["pandas"] = partial(self.pandas, data.pandas)
            if (data.dense or not data.by) and not data.missing:
                rivals["numpy"] = partial(self.numpy, data.polars)
        return rivals

    def polars(self, frame):
        terms = self.terms(lambda name: self._as_number(pl.col(name), name))
        sums = {name: pl.col(name).sum() for name in terms} | {"n": pl.len()}
        if self.data.missing:
            sums |= {"n": pl.col("sum_y").count(), "rows": pl.len()}
        totals = aggregate(frame.with_columns(**terms), self.data.by, **sums)
        return totals.select(*self.data.by, **self.finish(pl.col))

    def duckdb(self, relation):
        by = self.data.by
        grouping = f"GROUP BY ALL ORDER BY {', '.join(by)}" if by else ""
        sql = f"SELECT {', '.join([*by, *self.sql_columns()])} FROM source {grouping}"
        return relation.query("source", sql).to_arrow_table()

    def sql_columns(self):
        terms = self.terms(lambda name: self._as_number(Sql(name), name))
        sums = {name: f"sum({term})" for name, term in terms.items()} | {"rows": "count(*)"}
        sums["n"] = f"count({terms['sum_y']})" if self.data.missing else "count(*)"
        return [f"{sql} AS {name}" for name, sql in self.finish(lambda n: Sql(sums[n])).items()]

    def on_stream(self, reader):
        return self.duckdb(DATABASE.from_arrow(reader))

    def pandas(self, frame):
        terms = self.terms(frame.__getitem__)
        if not self.data.by:
            return self._ungrouped(terms)
        keys = [frame[key] for key in self.data.by]
        groups = pd.DataFrame(terms, copy=False).groupby(keys, observed=True)
        totals = groups.sum()
        totals["n"] = groups["sum_y"].count() if self.data.missing else groups.size()
        if self.data.missing:
            totals["rows"] = groups.size()
        return self._finish_frame(totals)

    def dask(self, frame):
        terms = self.terms(frame.__getitem__) | {"n": 1}
        totals = frame.assign(**terms).groupby(self.data.by)[list(terms)].sum()
        return self._finish_frame(totals.compute().sort_index())

    def numpy(self, frame):
        columns = {column.name: column.to_numpy() for column in frame}  # Views, unless chunked.
        terms = self.terms(columns.get)
        if not self.data.by:
            return self._ungrouped(terms)
        ids = columns["g"].copy()  # Or bincount would copy the read-only view for every sum.
        counts = np.bincount(ids)
        keys = np.flatnonzero(counts)
        totals = {name: np.bincount(ids, term)[keys] for name, term in terms.items()}
        with np.errstate(all="ignore"):
            return {"g": keys} | self.finish((totals | {"n": counts[keys]}).get)

    def _ungrouped(self, terms):
        totals = {name: term.sum() for name, term in terms.items()} | {"n": len(terms["sum_y"])}
        return {name: [value] for name, value in self.finish(totals.get).items()}

    def _finish_frame(self, totals):
        return pd.DataFrame(self.finish(totals.__getitem__)).reset_index()

    def _as_number(self, column, name):
        """Every engine multiplies floats faster than decimals."""
        if not self.data.polars[name].dtype.is_decimal():
            return column
        return Sql(f"{column}::DOUBLE") if isinstance(column, Sql) else column.cast(pl.Float64)
