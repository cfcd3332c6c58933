"""pandas series: numpy-backed, masked, Arrow-backed, categorical and object."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from r2frame._engine import Array, Column, constant, copy_strings, from_arrow, from_numpy, take
from r2frame._hosts.arrays.numbers import numpy_durations, objects_as_numbers
from r2frame._hosts.arrow.host import ARROW
from r2frame._hosts.arrow.numbers import days_column, numeric_column
from r2frame._hosts.arrow.rows import merged_order
from r2frame._hosts.messages import not_groupable, unusable
from r2frame._query.source import Host, Labels, Table
from r2frame._query.times import is_instant
from r2frame.errors import ColumnError

_SAMPLE = 1 << 14
_TEXT_OBJECTS = ("string", "empty")
_TEXT_ENDS_AT_NUL = len(pd.factorize(np.array(["", "\0"], object))[1]) == 1
"""In older pandas, texts that differ only after a NUL character get one code."""
_REMEDIES = {
    "text": "df[{0}].astype('Float64')",
    "categories": "df[{0}].astype(object).astype('Float64')",
    "times": "df[{0}].astype('datetime64[us]') - pd.Timestamp(0, unit='us')",
    "zoned times": "df[{0}].astype('datetime64[us, UTC]') - pd.Timestamp(0, unit='us', tz='UTC')",
    "durations": "df[{0}].astype('timedelta64[ns]')",
    "times of day": "df[{0}].astype('string').astype('timedelta64[us]')",
    "periods": "df[{0}].dt.start_time - pd.Timestamp(0)",
    "dates as text": "pd.to_datetime(df[{0}].astype(object), format='%m/%d/%Y')",
}


def _is_objects(series: Any) -> bool:
    dtype = series.dtype
    return bool(dtype == np.object_ or getattr(dtype, "storage", None) == "python")


def _arrow(series: Any) -> pa.ChunkedArray:
    # An array of objects can hold null pointers, which numpy reads as None and Arrow follows.
    items = series.tolist() if series.dtype == np.object_ else series.array
    values = pa.array(items, from_pandas=True)
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


def _dense(series: Any) -> Any:
    return series.sparse.to_dense() if isinstance(series.dtype, pd.SparseDtype) else series


def _from_arrow(values: pa.ChunkedArray, dtype: Any) -> Any:
    """In the dtype that they came from, but for an Arrow encoding that they have lost."""
    dtype = pd.ArrowDtype(values.type) if isinstance(dtype, pd.ArrowDtype) else dtype
    return pd.Series(dtype.__from_arrow__(values), copy=False)


def _shares_objects(objects: Array) -> bool:
    """Whether equal values tend to be one object, as they are from read_csv or a lookup."""
    sample = objects[:: max(1, len(objects) // _SAMPLE)].tolist()
    try:
        values = len(set(sample))
    except TypeError:
        return False
    repeats, shared = len(sample) - values, len(sample) - len(set(map(id, sample)))
    return 2 * shared > repeats


def _as_text(objects: Array) -> Column | None:
    """Many strings, with or without missing values, as Arrow text."""
    if len(objects) <= _SAMPLE or pd.api.types.infer_dtype(objects[:_SAMPLE]) != "string":
        return None
    text, others = copy_strings(objects)
    return from_arrow(text) if pd.isna(objects[others]).all() else None


def _factorize(values: Any, sort: bool = False) -> tuple[Array, Any]:
    if _TEXT_ENDS_AT_NUL and _is_objects(values):
        # With one item that is not text, pandas compares whole objects.
        codes, levels = pd.factorize(np.append(np.asarray(values), np.array([None])), sort=sort)
        return codes[:-1], levels
    return pd.factorize(values, sort=sort)


def _factorized(series: Any, name: Hashable) -> Column:
    try:
        codes, levels = _factorize(series)
    except TypeError:
        raise not_groupable(name, series.dtype) from None
    try:
        places = _factorize(levels, sort=True)[0]
    except TypeError:  # values with no order keep that of their first rows, as in groupby
        places = np.arange(len(levels))
    return from_numpy(np.append(places, len(levels))[codes])


class PandasHost(Host):
    name = "pandas"
    remedies = _REMEDIES

    def values(self, series: Any, name: Hashable) -> Column:
        series = _dense(series)
        dtype, column = series.dtype, None
        if isinstance(dtype, np.dtype):
            if dtype.kind in "fiub":
                return from_numpy(series.values)
            if dtype.kind == "m":
                return numpy_durations(series.values, name)
            if dtype.kind == "O":
                column = objects_as_numbers(series.values, name)
        elif dtype.kind in "fiub" or isinstance(dtype, pd.ArrowDtype):
            column = numeric_column(_arrow(series))
        if column is None and len(series) and series.isna().all():
            return constant(np.nan, len(series))
        if column is None:
            raise unusable(self, series, name, dtype)
        return column

    def predictor(self, series: Any, name: Hashable) -> Column:
        if series.dtype.kind in "MO" and is_instant(self.arrow_type(series)):
            return days_column(self.to_arrow(series))
        return self.values(series, name)

    def key(self, series: Any, name: Hashable) -> Column:
        series = _dense(series)
        dtype = series.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            codes = series.array.codes
            return from_numpy(codes.view(f"u{codes.itemsize}"))  # -1, for missing, sorts last
        if isinstance(dtype, np.dtype) and dtype.kind in "fiubMm":
            return from_numpy(series.values)
        if isinstance(dtype, pd.DatetimeTZDtype):
            return from_numpy(series.array.tz_convert(None).to_numpy())
        if _is_objects(series):
            return _as_text(np.asarray(series)) or _factorized(series, name)
        if dtype.kind in "fiub" or isinstance(series.array, pd.arrays.ArrowExtensionArray):
            return ARROW.key(_arrow(series), name)
        return _factorized(series, name)

    def surrogate_keys(self, series: Any, name: Hashable) -> list[Column]:
        if len(series) > _SAMPLE and _is_objects(series) and _shares_objects(np.asarray(series)):
            return [from_numpy(np.asarray(series))]
        if isinstance(series.dtype, pd.ArrowDtype):
            return ARROW.surrogate_keys(_arrow(series), name)
        return [self.key(series, name)]

    def is_text(self, series: Any) -> bool:
        if series.dtype == np.object_:
            return pd.api.types.infer_dtype(series) in _TEXT_OBJECTS
        if isinstance(series.dtype, pd.ArrowDtype):
            return ARROW.is_text(_arrow(series))
        return isinstance(series.dtype, pd.CategoricalDtype | pd.StringDtype)

    def arrow_type(self, series: Any) -> pa.DataType:
        objects = series.dtype == np.object_
        try:
            head = series.dropna().iloc[:1] if objects else series.iloc[:0]
            return _arrow(_dense(head)).type
        except (pa.ArrowException, ArithmeticError):
            return pa.null()

    def is_missing(self, series: Any) -> Array:
        if series.dtype.kind == "f":  # nullable floats can hold NaN besides NA
            return np.isnan(series.to_numpy(float, na_value=np.nan))  # type: ignore[no-any-return]
        return series.isna().to_numpy()  # type: ignore[no-any-return]

    def take(self, series: Any, rows: Array) -> Any:
        dtype = series.dtype
        if isinstance(series.array, pd.arrays.ArrowExtensionArray):
            return _from_arrow(ARROW.take(_arrow(series), rows), series.dtype)
        if isinstance(dtype, np.dtype) and dtype.kind in "fiubMm":
            native = dtype.newbyteorder("=")  # few of pandas' operations accept any other
            return pd.Series(take(series.values, rows).astype(native, copy=False), copy=False)
        if isinstance(dtype, pd.CategoricalDtype):
            codes = take(series.array.codes, rows)
            return pd.Series(pd.Categorical.from_codes(codes, dtype=dtype, validate=False))
        return pd.Series(series.array.take(rows), dtype=series.dtype, copy=False)

    def with_missing(self, series: Any) -> Any:
        series = _dense(series)
        if isinstance(series.array, pd.arrays.ArrowExtensionArray):
            return _from_arrow(ARROW.with_missing(_arrow(series)), series.dtype)
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iub":
            series = pd.Series(pd.array(series.to_numpy()))  # floats would round large integers
        values = series.array.take(np.append(np.arange(len(series)), -1), allow_fill=True)
        return pd.Series(values, dtype=values.dtype, copy=False)

    def concat(self, parts: Sequence[Any]) -> Any:
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        kinds = [part.dtype for part in parts]
        if any(kind != kinds[0] for kind in kinds) and all(kind == "category" for kind in kinds):
            return _union(parts)
        return pd.concat(parts, ignore_index=True)

    def to_arrow(self, series: Any) -> pa.ChunkedArray:
        try:
            return ARROW.to_arrow(_arrow(_dense(series)))
        except pa.ArrowException:
            raise ColumnError(
                f"Column {series.name!r} mixes values of several types. Convert it to one."
            ) from None

    def to_list(self, series: Any) -> list[Any]:
        missing = self.is_missing(series)
        return [None if gap else value for value, gap in zip(series.tolist(), missing, strict=True)]

    def frame(self, table: Table, index: Any = None) -> pd.DataFrame:
        columns = {at: _result_column(column) for at, (_, column) in enumerate(table)}
        frame = pd.DataFrame(columns, copy=False)
        frame.columns = pd.Index([name for name, _ in table], tupleize_cols=False)
        if index is not None:
            frame.index = index
        return frame


def _union(parts: Sequence[Any]) -> Any:
    """Join categoricals whose categories differ, as those of Dask partitions may."""
    known = [part.cat.categories for part in parts if len(part.cat.categories)]
    levels = known[0].append(known[1:]).unique()
    if parts[0].cat.ordered:
        levels = levels.take(merged_order([levels.get_indexer(categories) for categories in known]))
    else:
        levels = levels.sort_values()
    return pd.concat([part.cat.set_categories(levels) for part in parts], ignore_index=True)


def _result_column(column: Any) -> Any:
    if isinstance(column, Labels):
        names = pd.Index(list(column.names), tupleize_cols=False)
        return pd.Series(names.array.take(column.codes), dtype=names.dtype, copy=False)
    if isinstance(column, np.ma.MaskedArray):
        return pd.arrays.IntegerArray(column.data, np.ma.getmaskarray(column))
    return column


PANDAS = PandasHost()
