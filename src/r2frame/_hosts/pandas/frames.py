"""pandas frames and groupbys: finding columns, index levels and the values given in their place."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from r2frame._hosts import is_a
from r2frame._hosts.arrays.numbers import one_dimensional
from r2frame._hosts.messages import absent, duplicated, not_a_name, unnamed
from r2frame._hosts.pandas.buckets import as_times, buckets, fixed, unused
from r2frame._hosts.pandas.host import PANDAS
from r2frame._query.source import KEY_ROLES, Selection, Source, Table, not_repeatable
from r2frame.errors import DataError

_VALUES = (pd.Series, np.ndarray, pd.Index, pd.api.extensions.ExtensionArray)


def _level(frame: pd.DataFrame, level: Any) -> tuple[Hashable, Any]:
    values = frame.index.get_level_values(level)
    default = "index" if frame.index.nlevels == 1 else f"level_{level}"
    return default if values.name is None else values.name, pd.Series(values, copy=False)


def _column(frame: pd.DataFrame, role: str, label: Any) -> tuple[Hashable, Any]:
    if not pd.api.types.is_hashable(label) or callable(label) or type(label).__name__ == "Expr":
        raise not_a_name(role, label)
    try:
        found = frame[label] if label in frame.columns else None
    except (KeyError, TypeError):
        found = None
    if isinstance(found, pd.Series):
        return label, found
    if found is not None and list(frame.columns).count(label) > 1:
        raise duplicated(role, label)
    if found is None and label is not None and label in frame.index.names:
        return _level(frame, label)
    raise absent(role, label, [*frame.columns, *filter(None, frame.index.names)])


def grouped_values(frame: pd.DataFrame, role: str, grouper: Any) -> tuple[Hashable, Any]:
    """What a Grouper reads."""
    if grouper.key is not None:
        name, values = _column(frame, role, grouper.key)
    else:
        level, count = 0 if grouper.level is None else grouper.level, frame.index.nlevels
        if level not in frame.index.names and level not in range(-count, count):
            raise absent(role, level, frame.index.names)
        name, values = _level(frame, level)
    return name, values if grouper.freq is None else as_times(values, name)


def find(frame: pd.DataFrame, role: str, selector: Any) -> tuple[Hashable, Any]:
    """The name and values of a label or a Grouper."""
    if not (isinstance(selector, pd.Grouper) and role in KEY_ROLES):
        return _column(frame, role, selector)
    name, values = grouped_values(frame, role, selector)
    return name, values if selector.freq is None else buckets(values, selector)


def _is_labels(frame: pd.DataFrame, selector: Any) -> bool:
    """Whether it is like `df.columns[4:8]`, rather than a value per row like `df.index.month`."""
    if not isinstance(selector, pd.Index) or selector is frame.index:
        return False
    return len(selector) != len(frame.index) or all(label in frame.columns for label in selector)


def listed(frame: pd.DataFrame, selectors: list[Any]) -> list[Any]:
    return [one for own in selectors for one in (own if _is_labels(frame, own) else [own])]


def _as_series(frame: pd.DataFrame, role: str, values: Any) -> pd.Series:
    if isinstance(values, pd.Series):
        if not values.index.equals(frame.index):
            raise DataError(
                f"{role}: the Series has another index than the frame. Align it with "
                ".reindex(df.index), or pass .to_numpy() to pair the rows by position."
            )
        return values
    if not isinstance(values, _VALUES):
        raise TypeError(f"{role} must give a Series or an array, not {type(values).__name__}.")
    if isinstance(values, np.ndarray):
        values = one_dimensional(role, values)
    return pd.Series(values.to_flat_index() if isinstance(values, pd.Index) else values, copy=False)


def _group_key(frame: pd.DataFrame, grouping: Any) -> Any:
    """A selector for one key of a groupby, from what pandas made of it."""
    given, values = grouping._orig_grouper, grouping.grouping_vector
    if isinstance(given, pd.Grouper):
        return given
    if grouping.in_axis:
        return grouping.name
    if given is None:
        return pd.Grouper(level=grouping.level) if grouping.name is None else grouping.name
    if grouping._orig_cats is not None:  # pandas has dropped or reordered categories
        values = pd.Categorical(values).set_categories(grouping._orig_cats)
    return _as_series(frame, "by", values).set_axis(frame.index).rename(grouping.name)


def _unsorted(groupby: Any) -> Any:
    """The frame that was grouped. pandas sorts it for a lone Grouper with `freq` or `sort`."""
    frame, key, order = groupby.obj, groupby.keys, getattr(groupby._grouper, "indexer", None)
    if not isinstance(key, pd.Grouper) or key.freq is not None:
        return frame if order is None else frame.take(np.argsort(order))
    # Here only the Grouper has the order, which may be that of another frame it was used on.
    order = vars(key)["_indexer_deprecated"]
    if order is None or order is vars(key)["_indexer"] or len(order) != len(frame):
        return frame
    unsorted = frame.take(np.argsort(order))
    again = find(unsorted, "by", key)[1].array.argsort(kind="mergesort", na_position="first")
    return unsorted if np.array_equal(again, order) else frame


class PandasSelectors(Source):
    """What pandas and Dask frames share. `rows` is a pandas frame with the columns."""

    host, rows = PANDAS, pd.DataFrame()

    def can_select_several(self, selector: Any) -> bool:
        return _is_labels(self.rows, selector) or super().can_select_several(selector)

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
        if not (isinstance(selector, _VALUES) or callable(selector)):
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
            self.original, self._groupby = _unsorted(source), source
            alone = isinstance(source.keys, pd.Grouper) and source.keys.freq is None
            self.drop_missing_keys = (source.keys if alone else source).dropna
        self.rows = self.original

    def group_keys(self) -> list[Any] | None:
        if (groupby := self._groupby) is None:
            return None
        if isinstance(groupby.keys, pd.Grouper):
            return [groupby.keys]
        if groupby.keys is None:
            levels = groupby.level if isinstance(groupby.level, list | tuple) else [groupby.level]
            return [pd.Grouper(level=level) for level in levels]
        return [_group_key(self.rows, grouping) for grouping in groupby._grouper.groupings]

    def _find(self, role: str, selector: Any) -> tuple[Hashable, Any]:
        if is_a(selector, "pandas.api.typing", "Expression"):
            selector = selector._eval_expression(self.rows)
        elif callable(selector):
            selector = selector(self.rows)
        elif not isinstance(selector, _VALUES):
            return find(self.rows, role, selector)
        series = _as_series(self.rows, role, selector)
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
