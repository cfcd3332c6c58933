"""Lists, arrays and series outside any frame, paired by position."""

import sys
from collections.abc import Hashable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa

from r2frame._engine import Array, Column, from_numpy
from r2frame._hosts import is_a
from r2frame._hosts.arrow.host import ARROW, ArrowHost
from r2frame._hosts.messages import not_numbers
from r2frame._verbs.source import Host, Selection, Source
from r2frame.errors import ColumnError, DataError

_NAMES = {"y": "y_true", "pred": "y_pred"}
_NUMBERS = (float, int, Real, Decimal, np.bool_)


def objects_as_numbers(objects: Array, missing: Array) -> Column | None:
    """Python numbers, as integers if they all are and fit. None if any is not a number."""
    present = objects[~missing]
    kinds = set(map(type, present))
    if not all(issubclass(kind, _NUMBERS) for kind in kinds):
        return None
    dtype: type = np.float64
    if any(issubclass(kind, Integral) for kind in kinds):
        floats = present.astype(np.float64)
        if np.abs(floats).max(initial=0) >= 2**53 and (floats == np.floor(floats)).all():
            low, high = min(present), max(present)
            if low >= -(2**63) and high < 2**63:
                dtype = np.int64
            elif low >= 0 and high < 2**64:
                dtype = np.uint64
    values: Array = np.zeros(len(objects), dtype)
    values[~missing] = present
    return from_numpy(values, missing)


def _not_numbers(name: Hashable, kind: object) -> ColumnError:
    return not_numbers(name, kind, f"np.asarray({name}, dtype=float)")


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
        gaps = (v is None or v is na or (isinstance(v, _NUMBERS) and v != v) for v in array)
        missing = np.fromiter(gaps, np.bool_, len(array))
        column = objects_as_numbers(array, missing if masked is None else missing | masked)
    if column is None:
        raise _not_numbers(name, array.dtype)
    return column


def _in_host(values: Any) -> tuple[Host, Any] | None:
    """The host that knows these values, and its series of them."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return ARROW, pa.chunked_array([values]) if isinstance(values, pa.Array) else values
    if is_a(values, "polars", "Series"):
        from r2frame._hosts.polars.host import POLARS

        return POLARS, values
    if any(is_a(values, "pandas", name) for name in ("Series", "Index")) or is_a(
        values, "pandas.api.extensions", "ExtensionArray"
    ):
        from r2frame._hosts.pandas.host import PANDAS

        return PANDAS, sys.modules["pandas"].Series(values, copy=False)
    return None


def _column(values: Any, name: Hashable) -> Column:
    found = _in_host(values)
    if found is None:
        return _from_sequence(values, name)
    host, series = found
    try:
        return host.values(series, name)
    except ColumnError:  # its advice is about a frame
        raise _not_numbers(name, series.type if host is ARROW else series.dtype) from None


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
            if is_a(values, "pandas", "Series")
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
