"""polars series and eager frames."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from r2frame._engine.columns import Column, from_arrow, from_numpy
from r2frame._engine.jit import Array
from r2frame._hosts.arrow import ARROW, numeric_column, result_column
from r2frame._hosts.complaints import absent, not_a_name, not_groupable, not_numbers
from r2frame._verbs.source import Host, Labels, Selection, Source, Table
from r2frame.errors import ColumnError

_BEYOND_ARROW = (pl.Int128, pl.UInt128)


def _dense_ranks(series: pl.Series) -> Column:
    """For types that only polars can compare."""
    frame = series.to_frame("key").with_row_index("row").sort("key", nulls_last=True)
    ranks = np.empty(len(series), np.int64)
    ranks[frame["row"].to_numpy()] = frame["key"].rle_id().to_numpy()
    return from_numpy(ranks)


class PolarsHost(Host):
    def values(self, series: pl.Series, name: Hashable) -> Column:
        kind, column = type(series.dtype), None
        if kind in _BEYOND_ARROW:
            casts = (
                series.cast(narrow, strict=False) for narrow in (pl.Int64, pl.UInt64, pl.Float64)
            )
            series = next(cast for cast in casts if cast.null_count() == series.null_count())
        if kind is not pl.Object:
            column = numeric_column(pa.chunked_array(series))
        if column is None and series.null_count() == len(series) > 0:
            return self.values(pl.repeat(None, len(series), eager=True), name)
        if column is None:
            raise not_numbers(name, series.dtype, f"pl.col({name!r}).cast(pl.Float64)")
        return column

    def key(self, series: pl.Series, name: Hashable) -> Column:
        dtype = series.dtype
        kind = type(dtype)
        if kind is pl.Object:
            raise not_groupable(name, dtype)
        if kind in _BEYOND_ARROW or dtype.is_nested():
            return _dense_ranks(series)
        if kind is pl.Enum:
            series = series.to_physical()
        elif kind is pl.Categorical:
            series = series.cast(pl.String)
        return ARROW.key(pa.chunked_array(series), name)

    def stand_in(self, series: pl.Series) -> Column | None:
        if type(series.dtype) is pl.Categorical:
            return from_arrow(pa.chunked_array(series.to_physical()))
        return None

    def is_text(self, series: pl.Series) -> bool:
        return type(series.dtype) in (pl.String, pl.Categorical, pl.Enum)

    def is_missing(self, series: pl.Series) -> Array:
        if series.dtype.is_float():
            return series.is_nan().fill_null(True).to_numpy()
        return series.is_null().to_numpy()

    def take(self, series: pl.Series, rows: Array) -> pl.Series:
        taken = series[rows]
        if taken.dtype.is_float() and taken.is_nan().any():
            return taken.fill_nan(None)  # NaN is a missing key
        return taken

    def concat(self, parts: Sequence[pl.Series]) -> pl.Series:
        return parts[0] if len(parts) == 1 else pl.concat(parts, rechunk=False)

    def to_arrow(self, series: pl.Series) -> pa.ChunkedArray:
        return pa.chunked_array(series.cast(pl.String) if self.is_text(series) else series)

    def to_list(self, series: pl.Series) -> list[Any]:
        return series.to_list()

    def frame(self, table: Table) -> pl.DataFrame:
        return pl.DataFrame([self.series(str(name), column) for name, column in table])

    def series(self, name: str, column: Any) -> pl.Series:
        if isinstance(column, Labels):
            return pl.Series(name, [str(label) for label in column.names], pl.String)[column.codes]
        if isinstance(column, pl.Series):
            return column if column.name == name else column.alias(name)
        return pl.Series(name, result_column(column))


POLARS = PolarsHost()


def expand(role: str, selector: Any, frame: pl.DataFrame | pl.LazyFrame) -> list[pl.Expr]:
    """One expression for each column that a name, expression or selector stands for."""
    schema = frame.collect_schema()
    if isinstance(selector, str):
        if selector not in schema:
            raise absent(role, selector, schema)
        return [pl.nth(list(schema).index(selector))]  # pl.col would read "*" and "^a$" as patterns
    if not isinstance(selector, pl.Expr):
        raise not_a_name(role, selector, "a column name or a polars expression")
    try:
        names = frame.lazy().select(selector).collect_schema().names()
    except pl.exceptions.ColumnNotFoundError as error:
        lost = [name for name in selector.meta.root_names() if name not in schema]
        raise absent(role, lost[0], schema) if lost else ColumnError(f"{role}: {error}") from None
    if len(names) == 1 and not selector.meta.has_multiple_outputs():
        return [selector]
    if selector.meta.is_column_selection():
        return [expand(role, name, frame)[0] for name in names]
    return [pl.struct(selector).struct[at].alias(name) for at, name in enumerate(names)]


def output_name(expression: pl.Expr, frame: pl.DataFrame | pl.LazyFrame) -> str:
    return frame.lazy().select(expression).collect_schema().names()[0]


def pinned(selectors: list[Any], frame: pl.DataFrame | pl.LazyFrame) -> list[Any]:
    """Plain columns by their names, which any library's frame understands."""
    kept: list[Any] = []
    for selector in selectors:
        if isinstance(selector, pl.Expr) and selector.meta.is_column_selection():
            kept += frame.lazy().select(selector).collect_schema().names()
        else:
            kept.append(selector.name if isinstance(selector, _GroupKey) else selector)
    return kept


class _GroupKey:
    """A Series that a group_by was given as a key."""

    def __init__(self, series: pl.Series) -> None:
        self.series, self.name = series, series.name


class PolarsSource(Source):
    host = POLARS

    def __init__(self, source: Any) -> None:
        self.original = source
        if not isinstance(source, pl.DataFrame):
            if getattr(source, "predicates", None):
                raise TypeError("r2 cannot follow having(). Filter the result instead.")
            self.original = source.df
            keys = [
                k for key in source.by for k in (key if isinstance(key, list | tuple) else [key])
            ]
            for name, key in source.named_by.items():
                keys.append((pl.col(key) if isinstance(key, str) else key).alias(name))
            self.by = [_GroupKey(key) if isinstance(key, pl.Series) else key for key in keys]

    def _columns(self, role: str, selector: Any) -> list[pl.Series]:
        frame: pl.DataFrame = self.original
        if isinstance(selector, _GroupKey):
            return [selector.series]
        if (
            isinstance(selector, str)
            and (found := frame.get_column(selector, default=None)) is not None
        ):
            return [found]
        columns = [frame.select(part).to_series() for part in expand(role, selector, frame)]
        for at, column in enumerate(columns):
            if len(column) == 1 != frame.height:  # a literal or an aggregate
                columns[at] = column.new_from_index(0, frame.height)
            elif len(column) != frame.height:
                raise ColumnError(
                    f"{role}: {column.name!r} has {len(column):,} rows, but the frame has "
                    f"{frame.height:,}. Use an expression that keeps every row."
                )
        return columns

    def select(self, selectors: dict[str, list[Any]]) -> Selection:
        batch = {
            role: [column for selector in own for column in self._columns(role, selector)]
            for role, own in selectors.items()
        }
        return Selection(
            POLARS, {role: [s.name for s in own] for role, own in batch.items()}, batch
        )

    def pin(self, selectors: list[Any]) -> list[Any]:
        return pinned(selectors, self.original)
