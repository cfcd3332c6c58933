"""pandas frames and groupbys: finding columns, index levels and calendar buckets."""

from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from r2frame._hosts.messages import absent, duplicated, not_a_name
from r2frame._hosts.pandas.host import PANDAS
from r2frame._verbs.source import Selection, Source, Table
from r2frame.errors import ColumnError

_KEY_ROLES = ("by", "period", "over", "cluster", "order_by")


@dataclass(frozen=True)
class _GroupKey:
    """Values that a groupby was given, or worked out, as a key. A fit keeps only the name."""

    name: Hashable
    series: Any


@dataclass(frozen=True)
class _PinnedBuckets:
    """A Grouper's buckets can depend on the earliest time, so a fit remembers its own."""

    grouper: Any
    earliest: Any


def _level(frame: pd.DataFrame, level: Any) -> tuple[Hashable, Any]:
    values = frame.index.get_level_values(level)
    unnamed = "index" if frame.index.nlevels == 1 else f"level_{level}"
    return unnamed if values.name is None else values.name, pd.Series(values, copy=False)


def _column(frame: pd.DataFrame, role: str, label: Any) -> tuple[Hashable, Any]:
    if not pd.api.types.is_hashable(label) or type(label).__name__ == "Expr":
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


def _grouped_values(frame: pd.DataFrame, role: str, grouper: Any) -> tuple[Hashable, Any]:
    if grouper.key is not None:
        return _column(frame, role, grouper.key)
    level = 0 if grouper.level is None else grouper.level
    count = frame.index.nlevels
    if level not in frame.index.names and level not in range(-count, count):
        raise absent(role, level, frame.index.names)
    return _level(frame, level)


def _buckets(times: Any, name: Hashable, grouper: Any, earliest: Any = None) -> Any:
    """Each time's bucket. pandas does the calendar, on the distinct times only."""
    if times.dtype.kind not in "Mm" and not isinstance(times.dtype, pd.PeriodDtype):
        raise ColumnError(
            f"Column {name!r} has type {times.dtype}, but a Grouper with freq needs times. "
            f"Convert it with pd.to_datetime(df[{name!r}])."
        )
    if isinstance(times.dtype, pd.ArrowDtype):
        times = PANDAS.to_arrow(times).to_pandas(date_as_object=False)
    codes, distinct = pd.factorize(times, sort=True)
    grouper = copy(grouper)
    grouper.key = grouper.level = None

    def label(index: Any) -> Any:
        if not len(index):
            return index
        sizes = pd.Series(0, index=index).groupby(copy(grouper)).size()
        return sizes.index.repeat(sizes.to_numpy())

    if earliest is None or pd.isna(earliest):
        labels = label(distinct)
    else:
        cut = distinct.searchsorted(earliest)
        labels = label(distinct[:cut]).append(label(distinct[cut:].insert(0, earliest))[1:])
    return pd.Series(labels.array.take(codes, allow_fill=True), copy=False)


def find(frame: pd.DataFrame, role: str, selector: Any) -> tuple[Hashable, Any]:
    """The name and values of what a selector stands for."""
    if isinstance(selector, _GroupKey):
        if selector.series is None:
            raise ColumnError(
                f"The key {selector.name!r} was computed outside the frame, so new rows have none. "
                "Add it as a column, and fit with that column as by."
            )
        return selector.name, selector.series
    earliest = None
    if isinstance(selector, _PinnedBuckets):
        selector, earliest = selector.grouper, selector.earliest
    if not (isinstance(selector, pd.Grouper) and role in _KEY_ROLES):
        return _column(frame, role, selector)
    name, values = _grouped_values(frame, role, selector)
    return name, values if selector.freq is None else _buckets(values, name, selector, earliest)


def _keys_of(groupby: Any) -> list[Any]:
    frame, keys, level = groupby.obj, groupby.keys, groupby.level
    levels = level if isinstance(level, list | tuple) else [level]
    if keys is None:
        return [pd.Grouper(level=level) for level in levels]
    if not isinstance(keys, list) or len(keys) == len(frame) != groupby._grouper.nkeys:
        keys = [keys]
    index = frame.index if level is None else frame.index.get_level_values(levels[0])
    return [
        key if _is_selector(key, frame) else _computed_key(key, at, index)
        for at, key in enumerate(keys)
    ]


def _unsorted(groupby: Any) -> Any:
    """The frame that was grouped. For calendar buckets, pandas keeps it sorted by time."""
    order = getattr(groupby._grouper, "indexer", None)
    return groupby.obj if order is None else groupby.obj.take(np.argsort(order))


def _is_selector(key: Any, frame: pd.DataFrame) -> bool:
    if not pd.api.types.is_hashable(key) or callable(key):
        return False
    return isinstance(key, pd.Grouper) or key in frame or key in frame.index.names


def _computed_key(key: Any, at: int, index: pd.Index) -> _GroupKey:
    if isinstance(key, pd.Series):
        key = key if key.index.equals(index) else key.reindex(index)
    elif isinstance(key, dict) or callable(key):
        key = index.map(key.get if isinstance(key, dict) else key)
    name = getattr(key, "name", None)
    return _GroupKey(f"key_{at}" if name is None else name, pd.Series(key, copy=False))


def select_from(frame: pd.DataFrame, selectors: dict[str, list[Any]]) -> Selection:
    found = {role: [find(frame, role, s) for s in own] for role, own in selectors.items()}
    names = {role: [name for name, _ in own] for role, own in found.items()}
    return Selection(PANDAS, names, {role: [s for _, s in own] for role, own in found.items()})


class PandasSource(Source):
    host = PANDAS

    def __init__(self, source: Any) -> None:
        self.original, self._groupby = source, None
        if not isinstance(source, pd.DataFrame):
            self.original, self._groupby = _unsorted(source), source
            alone = isinstance(source.keys, pd.Grouper) and source.keys.freq is None
            self.drop_missing_keys = (source.keys if alone else source).dropna

    def group_keys(self) -> list[Any] | None:
        return None if self._groupby is None else _keys_of(self._groupby)

    def select(self, selectors: dict[str, list[Any]]) -> Selection:
        return select_from(self.original, selectors)

    def pin(self, selectors: list[Any]) -> list[Any]:
        return [self._pin(selector) for selector in selectors]

    def _pin(self, selector: Any) -> Any:
        if isinstance(selector, _GroupKey):
            return _GroupKey(selector.name, None) if self._is_derived(selector) else selector.name
        if not isinstance(selector, pd.Grouper):
            return selector
        # A Grouper that pandas has used keeps the frame.
        if selector.freq is None:
            return pd.Grouper(key=selector.key, level=selector.level)
        fresh = copy(selector)
        for attribute, value in vars(selector).items():
            if isinstance(value, pd.DataFrame | pd.Series | pd.Index | np.ndarray):
                setattr(fresh, attribute, None)
        return _PinnedBuckets(fresh, _grouped_values(self.original, "by", selector)[1].min())

    def _is_derived(self, key: _GroupKey) -> bool:
        return not (key.name in self.original and key.series.equals(self.original[key.name]))

    def aligned(self, table: Table) -> pd.DataFrame:
        return PANDAS.frame(table, self.original.index)
