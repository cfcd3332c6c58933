"""Lists, arrays and series outside any frame, paired by position."""

import sys
from collections.abc import Hashable
from decimal import Decimal
from itertools import combinations
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa

from r2frame._engine import Array, Column, from_numpy
from r2frame._hosts import is_a
from r2frame._hosts.arrow.host import ARROW, ArrowHost
from r2frame._hosts.arrow.numbers import in_units
from r2frame._hosts.messages import not_numbers
from r2frame._verbs.arguments import SECOND, Duration, counted, nanoseconds, quotient
from r2frame._verbs.source import Host, Selection, Source
from r2frame.errors import ColumnError, DataError

_NUMBERS = (float, int, Real, Decimal, np.bool_)
_REMEDIES = {
    **dict.fromkeys(["text", "categories"], "np.array({1}, dtype=object).astype(float)"),
    **dict.fromkeys(["times", "zoned times"], "np.asarray({1}, 'M8[us]') - np.datetime64(0, 's')"),
    "durations": "np.asarray({1}, 'm8[ns]')",
}


def _from_objects(objects: Array, name: Hashable) -> Column | None:
    pandas = sys.modules.get("pandas")
    gaps = {type(getattr(pandas, gap, None)) for gap in ("NA", "NaT")} | {type(None)}
    kinds = set(map(type, objects))
    if not all(issubclass(kind, _NUMBERS) or issubclass(kind, Duration) for kind in kinds - gaps):
        return None
    missing = np.zeros(len(objects), np.bool_)
    if kinds & gaps:
        missing = np.fromiter(map(gaps.__contains__, map(type, objects)), np.bool_, len(objects))
    if kinds - gaps != {float}:  # a NaN among integers or durations
        missing[~missing] = objects[~missing] != objects[~missing]
    present = objects[~missing]
    dtype: type = np.float64
    if any(issubclass(kind, Duration) for kind in kinds):
        if not all(isinstance(one, Duration) for one in present):
            return None
        present = np.array([quotient(nanoseconds(name, one), SECOND) for one in present])
    elif any(issubclass(kind, Integral) for kind in kinds):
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


def objects_as_numbers(objects: Array, name: Hashable) -> Column | None:
    """Python numbers, as integers if they all are and fit, or durations. None for anything else."""
    try:
        return _from_objects(objects, name)
    except ArithmeticError:
        raise DataError(
            f"Column {name!r} holds a number that float64 cannot: one beyond 1e308, or a "
            "signalling NaN. Replace it with None."
        ) from None


def numpy_durations(durations: Array, name: Hashable) -> Column:
    tick = nanoseconds(name, np.ones(1, np.int64).astype(durations.dtype)[0])
    if (tick < SECOND and SECOND % tick) or (tick > SECOND and tick % SECOND):  # such as m8[7ms]
        durations, tick = durations.astype("m8[ns]"), 1
    return in_units(durations.astype(np.int64), tick, SECOND, np.isnat(durations))


def one_dimensional(name: str, array: Array) -> Array:
    """A column vector counts as one, as models often predict those."""
    if array.shape[1:] not in ((), (1,)) or not array.ndim:
        raise ValueError(f"{name} must be one-dimensional, but has shape {array.shape}.")
    return np.asanyarray(array.A if isinstance(array, np.matrix) else array).reshape(-1)


def _arrow_type(array: Array) -> pa.DataType:
    try:
        return pa.array(array[:100], from_pandas=True).type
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
        from r2frame._hosts.polars.host import POLARS

        return POLARS, values
    if any(is_a(values, "pandas", name) for name in ("Series", "Index")) or is_a(
        values, "pandas.api.extensions", "ExtensionArray"
    ):
        from r2frame._hosts.pandas.host import PANDAS

        return PANDAS, sys.modules["pandas"].Series(values, copy=False)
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
    array = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if (
        isinstance(values, list | tuple)
        and array.ndim == 2
        and np.asarray(values[0]).dtype.kind == "m"
    ):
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
        dims = [
            getattr(own, "dims", ()) for own in (one, other) if is_a(own, "xarray", "DataArray")
        ]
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
        batch = {role: [self.original[name] for name in own] for role, own in selectors.items()}
        return Selection(self.host, selectors, batch)


def open_outputs(arrays: dict[str, Any], weights: str) -> list[ArraySource]:
    """A source for each output of `y_true`. They share the array that `weights` names."""
    columns = {name: _columns(values, name) for name, values in arrays.items()}
    count = len(columns["y_true"])
    for name, own in columns.items():
        if len(own) != (wanted := 1 if name == weights else count) or not own:
            raise DataError(f"{name} has {counted(len(own), 'column')}, but needs {wanted or 1}.")
    _refuse_misaligned(arrays)
    return [
        ArraySource({name: own[at % len(own)] for name, own in columns.items()})
        for at in range(count)
    ]
