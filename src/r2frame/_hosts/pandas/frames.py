"""pandas frames and groupbys as sources."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from r2frame._hosts import is_a
from r2frame._hosts.messages import unnamed
from r2frame._hosts.pandas.buckets import buckets, fixed, unused
from r2frame._hosts.pandas.columns import ARRAYS, as_series, find, grouped_values, is_labels, listed
from r2frame._hosts.pandas.groupbys import group_keys, original_frame
from r2frame._hosts.pandas.host import PANDAS
from r2frame._query.source import Selection, Source, Table, not_repeatable


class PandasSelectors(Source):
    """What pandas and Dask frames share. `rows` is a pandas frame with the columns."""

    host, rows = PANDAS, pd.DataFrame()

    def can_select_several(self, selector: Any) -> bool:
        return is_labels(self.rows, selector) or super().can_select_several(selector)

    def _find(self, role: str, selector: Any) -> tuple[Hashable, Any]:
        return find(self.rows, role, selector)

    def select(self, selectors: dict[str, list[Any]]) -> Selection:
        names: dict[str, list[Any]] = {role: [] for role in selectors}
        batch: dict[str, list[Any]] = {role: [] for role in selectors}
        for role, own in selectors.items():
            for at, selector in enumerate(listed(self.rows, own)):
                name, series = self._find(role, selector)
                names[role].append(unnamed(role, at, len(own)) if name is None else name)
                batch[role].append(series)
        return Selection(PANDAS, names, batch, rows=len(self.rows))

    def pin(self, role: str, selectors: list[Any]) -> list[Any]:
        own = listed(self.rows, selectors)
        return [self._pin(role, one, unnamed(role, at, len(own))) for at, one in enumerate(own)]

    def _pin(self, role: str, selector: Any, default: str) -> Any:
        if isinstance(selector, pd.Grouper):
            name, times = grouped_values(self.rows, role, selector)
            if selector.freq is None and selector.key is not None:
                return name
            ends = selector.freq and pd.Index([times.min(), times.max()], dtype=times.dtype)
            return {"kind": "pandas", "name": name, "grouper": unused(selector), "ends": ends}
        if not (isinstance(selector, ARRAYS) or callable(selector)):
            return selector
        name, values = self._find(role, selector)
        if callable(selector):  # nothing tells whether it reads other rows, but for a bare pd.col
            is_column = repr(selector) == f"col({name!r})"
        else:
            known = name is not None and [*self.rows, *self.rows.index.names].count(name) == 1
            is_column = known and values.array.equals(find(self.rows, role, name)[1].array)
        name = default if name is None else name
        return name if is_column else {"kind": "computed", "name": name}


class PandasSource(PandasSelectors):
    def __init__(self, source: Any) -> None:
        self.original, self._groupby = source, None
        if not isinstance(source, pd.DataFrame):
            self.original, self._groupby = original_frame(source), source
            alone = isinstance(source.keys, pd.Grouper) and source.keys.freq is None
            self.drop_missing_keys = (source.keys if alone else source).dropna
        self.rows = self.original

    def group_keys(self) -> list[Any] | None:
        return None if self._groupby is None else group_keys(self._groupby, self.rows)

    def _find(self, role: str, selector: Any) -> tuple[Hashable, Any]:
        if is_a(selector, "pandas.api.typing", "Expression"):
            selector = selector._eval_expression(self.rows)
        elif callable(selector):
            selector = selector(self.rows)
        elif not isinstance(selector, ARRAYS):
            return find(self.rows, role, selector)
        series = as_series(self.rows, role, selector)
        return series.name, series

    def unpin(self, role: str, pinned: Any) -> Any:
        if not (isinstance(pinned, dict) and pinned["kind"] == "pandas"):
            return super().unpin(role, pinned)
        grouper, ends = pinned["grouper"], pinned["ends"]
        if ends is None:
            return grouper
        name, times = grouped_values(self.rows, role, grouper)
        zone, kind = getattr(ends, "tz", None), ends.dtype.kind
        if (zone is None) != (getattr(times.dtype, "tz", None) is None) or kind != times.dtype.kind:
            raise not_repeatable(role, name, "is bucketed, and was another kind of time in the fit")
        times = times if zone is None else times.dt.tz_convert(zone)
        if ends.hasnans or fixed(grouper, times):
            ends = None
        elif isinstance(ends[0], pd.Period):
            raise not_repeatable(role, name, "has buckets that depend on the first period")
        return buckets(times, grouper, ends).set_axis(self.rows.index).rename(name)

    def aligned(self, table: Table) -> pd.DataFrame:
        return PANDAS.frame(table, self.original.index)
