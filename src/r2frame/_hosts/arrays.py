"""Lists, arrays and series outside any frame, paired by position."""

import sys
from collections.abc import Hashable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa

from r2frame._engine.columns import Column, from_numpy
from r2frame._engine.jit import Array
from r2frame._hosts.arrow import ARROW, ArrowHost
from r2frame._hosts.complaints import not_numbers
from r2frame._verbs.source import Selection, Source
from r2frame.errors import DataError

_NAMES = {"y": "y_true", "pred": "y_pred"}


def objects_as_numbers(objects: Array, missing: Array) -> Column | None:
    """Python numbers, as integers if they all are and fit. None if any is not a number."""
    present = objects[~missing]
    kinds = set(map(type, present))
    if not all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds):
        return None
    dtype: type = np.float64
    integers = all(issubclass(kind, Integral) for kind in kinds)
    if integers or any(issubclass(kind, Integral) for kind in kinds):
        floats = present.astype(np.float64)
        if np.abs(floats).max(initial=0) >= 2**53 and (floats == np.floor(floats)).all():
            low, high = min(present), max(present)
            if low >= -(2**63) and high < 2**63:
                dtype = np.int64
            elif low >= 0 and high < 2**64:
                dtype = np.uint64
    values = np.zeros(len(objects), dtype)
    values[~missing] = present
    return from_numpy(values, missing)


def _is_library(values: Any, library: str) -> bool:
    return type(values).__module__.partition(".")[0] == library


def _from_sequence(values: Any, name: Hashable) -> Column:
    if isinstance(values, str | bytes | dict | set) or not hasattr(values, "__len__"):
        raise TypeError(f"{name} must be a list, array or Series, not {type(values).__name__}.")
    # numpy would round a list's large integers on meeting a float.
    array = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but has shape {array.shape}.")
    masked = np.ma.getmaskarray(values) if isinstance(values, np.ma.MaskedArray) else None
    if array.dtype.kind in "fiub":
        return from_numpy(array, masked)
    column = None
    if array.dtype.kind == "O":
        na = getattr(sys.modules.get("pandas"), "NA", None)
        missing = np.array([v is None or v is na or v != v for v in array], np.bool_)
        column = objects_as_numbers(array, missing if masked is None else missing | masked)
    if column is None:
        raise not_numbers(name, array.dtype, f"np.asarray({name}, dtype=float)")
    return column


def _column(values: Any, name: Hashable) -> Column:
    kind = type(values).__name__
    if _is_library(values, "pandas") and kind != "DataFrame":
        import pandas as pd

        from r2frame._hosts.pandas import PANDAS

        return PANDAS.values(values if kind == "Series" else pd.Series(values), name)
    if _is_library(values, "polars") and kind == "Series":
        from r2frame._hosts.polars import POLARS

        return POLARS.values(values, name)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return ARROW.values(
            pa.chunked_array([values]) if isinstance(values, pa.Array) else values, name
        )
    return _from_sequence(values, name)


class _ColumnHost(ArrowHost):
    def values(self, series: Column, name: Hashable) -> Column:
        return series


class ArraySource(Source):
    """Its selectors are the arrays themselves, each wrapped in a tuple."""

    host = _ColumnHost()

    def select(self, selectors: dict[str, list[Any]]) -> Selection:
        arrays = {_NAMES.get(role, role): own[0][0] for role, own in selectors.items() if own}
        columns = {name: _column(values, name) for name, values in arrays.items()}
        lengths = {name: len(column) for name, column in columns.items()}
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{name} has {rows:,}" for name, rows in lengths.items())
            raise DataError(f"The inputs must have equal lengths, but {listed}.")
        indexed = [
            (name, values.index)
            for name, values in arrays.items()
            if _is_library(values, "pandas") and hasattr(values, "index")
        ]
        for name, index in indexed[1:]:
            if not index.equals(indexed[0][1]):
                raise DataError(
                    f"{indexed[0][0]} and {name} have different indexes. Align them, or pass "
                    ".to_numpy() to pair them by position."
                )
        names: dict[str, list[Any]] = {
            role: [_NAMES.get(role, role)] * len(own) for role, own in selectors.items()
        }
        return Selection(
            self.host, names, {r: [columns[n] for n in own] for r, own in names.items()}
        )
