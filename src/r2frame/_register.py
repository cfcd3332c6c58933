"""Add `.r2` to each host's classes as soon as that host is imported, and not before."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

from wrapt import register_post_import_hook

import r2frame


class _Accessor:
    """Unlike the hosts' own accessors, it is not cached, so it never keeps a frame alive."""

    def __init__(self, name: str = "R2") -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        accessor = getattr(r2frame, self._name)
        return self if instance is None else accessor(instance)


class _YieldingAccessor(_Accessor):
    """Gives way to a column or attribute named `r2`, as if it were not there."""

    def __init__(self, columns: Callable[[Any], Any]) -> None:
        super().__init__()
        self._columns = columns

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is not None:
            if "r2" in vars(instance):
                return vars(instance)["r2"]
            if "r2" in self._columns(instance):
                return instance["r2"]
        return super().__get__(instance, owner)

    def __set__(self, instance: Any, value: Any) -> None:
        if hasattr(instance, "__setitem__") and "r2" not in vars(instance):
            if "r2" in self._columns(instance):
                instance["r2"] = value
                return
            if sys.modules["pandas"].api.types.is_list_like(value):  # pandas' own warning
                warnings.warn(
                    "Pandas doesn't allow columns to be created via a new attribute name. "
                    "Use df['r2'] = ... instead.",
                    stacklevel=3,
                )
        vars(instance)["r2"] = value

    def __delete__(self, instance: Any) -> None:
        if vars(instance).pop("r2", self) is self:
            raise AttributeError("r2")


def _on_pandas(pandas: Any) -> None:
    pandas.DataFrame.r2 = _YieldingAccessor(lambda frame: frame.columns)
    pandas.api.typing.DataFrameGroupBy.r2 = _YieldingAccessor(lambda groupby: groupby.obj.columns)


def _on_polars(polars: Any) -> None:
    for host in (polars.DataFrame, polars.LazyFrame, polars.dataframe.group_by.GroupBy):
        host.r2 = _Accessor()
    polars.Expr.r2 = _Accessor("R2Expr")


def _on_dask(dataframe: Any) -> None:
    dataframe.DataFrame.r2 = _YieldingAccessor(lambda frame: frame.columns)


def register() -> None:
    register_post_import_hook(_on_pandas, "pandas")
    register_post_import_hook(_on_polars, "polars")
    register_post_import_hook(_on_dask, "dask.dataframe")
