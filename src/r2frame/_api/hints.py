"""Types for the public signatures.

An argument's type never names a frame library: where that library is not installed, the name
would mean `Any` and its overload would match everything. Each protocol here asks for a method
that only one kind of object has. Return types may name a library, which is then in use.
"""

from collections.abc import Callable, Hashable
from datetime import timedelta
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

import numpy as np

_Method: TypeAlias = Callable[..., Any]


class PandasFrame(Protocol):
    @property
    def to_records(self) -> _Method: ...


class PandasGroupBy(Protocol):
    @property
    def ngroup(self) -> _Method: ...


class PolarsFrame(Protocol):
    @property
    def get_column_index(self) -> _Method: ...


class PolarsLazyFrame(Protocol):
    @property
    def sink_parquet(self) -> _Method: ...


class PolarsGroupBy(Protocol):
    @property
    def map_groups(self) -> _Method: ...
    def __iter__(self) -> Any: ...


class PolarsExpression(Protocol):
    @property
    def over(self) -> _Method: ...


class PolarsSelector(PolarsExpression, Protocol):
    @property
    def as_expr(self) -> _Method: ...


class DaskFrame(Protocol):
    def __dask_graph__(self) -> Any: ...


class ArrowTable(Protocol):
    @property
    def append_column(self) -> _Method: ...


class ArrowDataset(Protocol):
    @property
    def scanner(self) -> _Method: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> Any: ...


class Values(Protocol):
    """A list, an array or a Series."""

    def __len__(self) -> int: ...


Lazy: TypeAlias = PolarsLazyFrame | DaskFrame
Column: TypeAlias = Hashable | PolarsExpression
Columns: TypeAlias = Column | list[Any]
CommonKeys: TypeAlias = str | int | tuple[Any, ...] | list[Any] | PolarsExpression
"""Unlike `Hashable`, these exclude None."""
Missing: TypeAlias = Literal["drop", "raise"]
Errors: TypeAlias = Literal["classical", "robust"]
Adjust: TypeAlias = Literal["holm", "fdr"] | None
Window: TypeAlias = int | timedelta | np.timedelta64 | str | None


# The overloads' shorthand for the keywords that do not decide the result's type.
class RowOptions(TypedDict, total=False):
    weights: Column | None
    missing: Missing


class ScoreOptions(RowOptions, total=False):
    baseline: float | Column | None
    min_n: int


class TableOptions(ScoreOptions, total=False):
    totals: bool


class RollingOptions(RowOptions, total=False):
    order_by: Column | None
    by: Columns | None
    baseline: float | Column | None
    min_n: int | None


class FitOptions(RowOptions, total=False):
    by: Columns | None
    intercept: bool
    errors: Errors
    cluster: Column | None


class CheckOptions(ScoreOptions, total=False):
    by: Columns | None
    max_missing: float
    skip_below: int
