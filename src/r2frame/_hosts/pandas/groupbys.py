"""Read a pandas groupby's frame, keys and order. pandas has no public way to get them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from r2frame._hosts.pandas.columns import as_series, find
from r2frame._query.keys import Keys


def _given_keys(groupby: Any) -> list[Any]:
    return groupby.keys if isinstance(groupby.keys, list) else [groupby.keys]


def _group_key(groupby: Any, frame: pd.DataFrame, grouping: Any) -> Any:
    """A selector for one key of a groupby, from what pandas made of it."""
    given, values = grouping._orig_grouper, grouping.grouping_vector
    if isinstance(given, pd.Grouper):
        return given
    # Of a Series, `in_axis` says only that it shares memory with the column of its name.
    series_names = [key.name for key in _given_keys(groupby) if isinstance(key, pd.Series)]
    if grouping.in_axis and grouping.name not in series_names:
        return grouping.name
    if given is None:
        return pd.Grouper(level=grouping.level) if grouping.name is None else grouping.name
    if grouping._orig_cats is not None:  # pandas has dropped or reordered categories
        values = pd.Categorical(values).set_categories(grouping._orig_cats)
    return as_series(frame, "by", values).set_axis(frame.index).rename(grouping.name)


def original_frame(groupby: Any) -> Any:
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


def group_keys(groupby: Any, frame: pd.DataFrame) -> list[Any]:
    if isinstance(groupby.keys, pd.Grouper):
        return [groupby.keys]
    if groupby.keys is None:
        levels = groupby.level if isinstance(groupby.level, list | tuple) else [groupby.level]
        return [pd.Grouper(level=level) for level in levels]
    return [_group_key(groupby, frame, grouping) for grouping in groupby._grouper.groupings]


def group_order(groupby: Any, keys: Keys) -> Keys | None:
    """The groups in the order of its own aggregates, unless that is sorted."""
    groupers = [key for key in _given_keys(groupby) if isinstance(key, pd.Grouper)]
    if groupby.keys.sort if isinstance(groupby.keys, pd.Grouper) else groupby.sort:
        return None
    if not groupers and (groupby.observed or all(key.dtype != "category" for key in keys.series)):
        return keys.first_seen()
    # Here pandas has rules of its own, which differ between versions.
    options = {"sort": groupby.sort, "observed": groupby.observed, "dropna": groupby.dropna}
    found = groupby.obj.groupby(groupby._grouper, **options).size()  # with the keys as its index
    levels = [pd.Series(found.index.get_level_values(at)) for at in range(len(keys))]
    return Keys(keys.host, keys.names, levels)


def in_each_group(
    frame: pd.DataFrame, role: str, function: Callable[[Any], Any], keys: Keys, dropna: bool
) -> Any:
    """A function's values on each group's rows, in the frame's order. It may give one for all."""
    groups = keys.segments()
    members = np.split(groups.order, groups.starts[1:-1])
    if dropna:
        missing = keys.is_missing()
        members = [rows for rows in members if len(rows) and not missing[rows[0]]]
    if not len(frame) or not members:
        return function(frame)
    parts = []
    for rows in members:
        group = frame.take(rows)
        values = function(group)
        if pd.api.types.is_scalar(values):
            values = pd.Series(values, group.index)
        parts.append(as_series(group, role, values))
    places = np.zeros(len(frame), np.int64)  # any value will do for rows that are in no group
    places[np.concatenate(members)] = np.arange(sum(map(len, members)))
    return pd.concat(parts, ignore_index=True).take(places).set_axis(frame.index)
