"""One adapter per frame library. Each is imported only when its library is in use."""

import sys
from typing import Any

from r2frame._verbs.source import Source


def _is(source: Any, module: str, name: str) -> bool:
    return isinstance(source, getattr(sys.modules.get(module), name, ()))


def open_source(source: Any, progress: bool = False) -> Source:
    if _is(source, "polars", "DataFrame") or _is(source, "polars.dataframe.group_by", "GroupBy"):
        from r2frame._hosts.polars import PolarsSource

        return PolarsSource(source)
    if _is(source, "pandas", "DataFrame") or _is(source, "pandas.core.groupby", "DataFrameGroupBy"):
        from r2frame._hosts.pandas_frames import PandasSource

        return PandasSource(source)
    if _is(source, "polars", "LazyFrame"):
        from r2frame._hosts.polars_lazy import LazySource

        return LazySource(source, progress)
    if _is(source, "dask.dataframe", "DataFrame"):
        from r2frame._hosts.dask import DaskSource

        return DaskSource(source)

    from r2frame._hosts.arrow_sources import open_arrow

    return open_arrow(source, progress)
