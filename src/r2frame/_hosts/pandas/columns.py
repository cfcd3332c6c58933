"""Find a pandas frame's columns and index levels, and take the values given in their place."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from r2frame._hosts.arrays.numbers import one_dimensional
from r2frame._hosts.messages import absent, duplicated, not_a_name
from r2frame._hosts.pandas.buckets import as_times, buckets
from r2frame._query.source import KEY_ROLES
from r2frame.errors import DataError

ARRAYS = (pd.Series, np.ndarray, pd.Index, pd.api.extensions.ExtensionArray)


def _level(frame: pd.DataFrame, level: Any) -> tuple[Hashable, Any]:
    values = frame.index.get_level_values(level)
    default = "index" if frame.index.nlevels == 1 else f"level_{level}"
    return default if values.name is None else values.name, pd.Series(values, copy=False)


def _column(frame: pd.DataFrame, role: str, label: Any) -> tuple[Hashable, Any]:
    is_values = callable(label) or getattr(label, "ndim", 0) != 0 or type(label).__name__ == "Expr"
    if is_values or not pd.api.types.is_hashable(label):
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


def is_labels(frame: pd.DataFrame, selector: Any) -> bool:
    """Whether it is like `df.columns[4:8]`, rather than a value per row like `df.index.month`."""
    if not isinstance(selector, pd.Index) or selector is frame.index:
        return False
    return len(selector) != len(frame.index) or all(label in frame.columns for label in selector)


def listed(frame: pd.DataFrame, selectors: list[Any]) -> list[Any]:
    return [one for given in selectors for one in (given if is_labels(frame, given) else [given])]


def as_series(frame: pd.DataFrame, role: str, values: Any) -> pd.Series:
    if isinstance(values, pd.Series):
        if not values.index.equals(frame.index):
            raise DataError(
                f"{role}: the Series has another index than the frame. Align it with "
                ".reindex(df.index), or pass .to_numpy() to pair the rows by position."
            )
        return values
    if not isinstance(values, ARRAYS):
        raise TypeError(f"{role} must give a Series or an array, not {type(values).__name__}.")
    if isinstance(values, np.ndarray):
        values = one_dimensional(role, values)
    return pd.Series(values.to_flat_index() if isinstance(values, pd.Index) else values, copy=False)
