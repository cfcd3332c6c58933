"""Read a pandas groupby's frame and keys. pandas has no public way to get either."""

from typing import Any

import numpy as np
import pandas as pd

from r2frame._hosts.pandas.columns import as_series, find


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
    return [_group_key(frame, grouping) for grouping in groupby._grouper.groupings]
