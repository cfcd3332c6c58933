"""The arguments of `r2frame.score` as a source for each output, paired by position."""

import sys
from collections.abc import Hashable
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa

from r2frame._engine import Array, Column, from_numpy
from r2frame._hosts import host_named, is_a
from r2frame._hosts.arrays.numbers import numpy_durations, objects_as_numbers
from r2frame._hosts.arrow.host import ARROW, ArrowHost
from r2frame._hosts.messages import not_numbers
from r2frame._query.source import Host, Selection, Source
from r2frame._query.text import counted
from r2frame.errors import ColumnError, DataError

_REMEDIES = {
    **dict.fromkeys(["text", "categories"], "np.array({1}, dtype=object).astype(float)"),
    **dict.fromkeys(["times", "zoned times"], "np.asarray({1}, 'M8[us]') - np.datetime64(0, 's')"),
    "durations": "np.asarray({1}, 'm8[ns]')",
}


def _arrow_type(array: Array) -> pa.DataType:
    head = array[:100]
    try:  # Arrow would follow a null pointer among objects
        return pa.array(head.tolist() if head.dtype == object else head, from_pandas=True).type
    except pa.ArrowException:
        return pa.null()


def _from_numpy(array: Array, name: str) -> Column:
    masked, array = np.ma.getmask(array), np.ma.getdata(array)
    column = None
    if array.dtype.kind in "fiub":
        column = from_numpy(array, masked if isinstance(masked, np.ndarray) else None)
    elif array.dtype.kind == "m":
        column = numpy_durations(np.where(masked, np.array("NaT", array.dtype), array), name)
    elif array.dtype.kind == "O":
        column = objects_as_numbers(np.where(masked, np.array(None), array), name)
    if column is None:
        raise not_numbers(name, array.dtype, _arrow_type(array), _REMEDIES)
    return column


def _in_host(values: Any) -> tuple[Host, Any] | None:
    """The host that knows these values, and its series of them."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return ARROW, pa.chunked_array([values]) if isinstance(values, pa.Array) else values
    if is_a(values, "polars", "Series"):
        return host_named("polars"), values
    is_extension = is_a(values, "pandas.api.extensions", "ExtensionArray")
    if is_extension or is_a(values, "pandas", "Series") or is_a(values, "pandas", "Index"):
        return host_named("pandas"), sys.modules["pandas"].Series(values, copy=False)
    return None


def _columns(values: Any, name: str) -> list[Column]:
    """One for each output."""
    if is_a(values, "pandas", "DataFrame"):
        return [_columns(series, name)[0] for _, series in values.items()]
    if is_a(values, "polars", "DataFrame") or isinstance(values, pa.Table):
        parts = values.columns if isinstance(values, pa.Table) else values.get_columns()
        return [_columns(series, name)[0] for series in parts]
    if found := _in_host(values):
        host, series = found
        try:
            return [host.values(series, name)]
        except ColumnError:  # its advice is about a frame
            kind = host.arrow_type(series)
            raise not_numbers(name, getattr(series, "dtype", kind), kind, _REMEDIES) from None
    if isinstance(values, str | bytes | dict | set) or not hasattr(values, "__len__"):
        raise TypeError(f"{name} must be a list, array or Series, not {type(values).__name__}.")
    # numpy would round a list's large integers on meeting a float.
    is_list = isinstance(values, list | tuple)
    array = np.asarray(values, object if is_list else None)
    if is_list and array.ndim == 2 and np.asarray(values[0]).dtype.kind == "m":
        array = np.asarray(values)  # as objects, rows of nanoseconds become bare integers
    array = values if isinstance(values, np.ma.MaskedArray) else array
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have one or two dimensions, but has shape {array.shape}.")
    return [_from_numpy(part, name) for part in (array.T if array.ndim == 2 else [array])]


def _labels(values: Any) -> list[Any]:
    """The index of each axis, or None."""
    if is_a(values, "xarray", "DataArray"):
        return [values.indexes.get(dimension) for dimension in values.dims]
    is_pandas = is_a(values, "pandas", "Series") or is_a(values, "pandas", "DataFrame")
    return list(values.axes) if is_pandas else []


def _refuse_misaligned(arrays: dict[str, Any]) -> None:
    """Labels that differ say that positions do not pair up. A frame's outputs may be renamed."""
    for (first, one), (second, other) in combinations(arrays.items(), 2):
        dims = [array.dims for array in (one, other) if is_a(array, "xarray", "DataArray")]
        differ = len(dims) == 2 and dims[0] != dims[1] and set(dims[0]) == set(dims[1])
        for axis, (ours, theirs) in enumerate(zip(_labels(one), _labels(other), strict=False)):
            if ours is not None and theirs is not None and not ours.equals(theirs):
                differ |= not axis or bool(dims) or set(ours) == set(theirs)
        if differ:
            raise DataError(
                f"{first} and {second} have different indexes. Align them, or pass "
                ".to_numpy() to pair them by position."
            )


class _ColumnHost(ArrowHost):
    def values(self, series: Column, name: Hashable) -> Column:
        return series


class ArraySource(Source):
    """One output's columns, by the names of their arguments."""

    host = _ColumnHost()

    def __init__(self, columns: dict[str, Column]) -> None:
        self.original = columns

    def select(self, selectors: dict[str, list[Any]]) -> Selection:
        batch = {role: [self.original[name] for name in given] for role, given in selectors.items()}
        return Selection(self.host, selectors, batch)


def open_outputs(arrays: dict[str, Any], weights: str) -> list[ArraySource]:
    """A source for each output of `y_true`. They share the array that `weights` names."""
    columns = {name: _columns(values, name) for name, values in arrays.items()}
    count = len(columns["y_true"])
    for name, outputs in columns.items():
        if len(outputs) != (wanted := 1 if name == weights else count) or not outputs:
            raise DataError(
                f"{name} has {counted(len(outputs), 'column')}, but needs {wanted or 1}."
            )
    _refuse_misaligned(arrays)
    return [
        ArraySource({name: outputs[at % len(outputs)] for name, outputs in columns.items()})
        for at in range(count)
    ]
