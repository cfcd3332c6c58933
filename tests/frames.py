"""Every kind of source, made from one Arrow table, and every kind of result as plain lists."""

import math

import dask
import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds

from r2frame import R2


def _batches(table):
    return table.to_batches(max_chunksize=max(1, len(table) // 3))


def _pandas(table):
    """numpy columns, but nullable where integers or booleans have nulls."""
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and (pa.types.is_integer(column.type) or column.type == pa.bool_()):
            frame[name] = pd.array(column.to_pylist(), pd.ArrowDtype(column.type))
            frame[name] = frame[name].convert_dtypes()
    return frame


def _chunked(table):
    return pa.Table.from_batches(_batches(table), table.schema)


def _dask(table):
    frame = _pandas(table)
    objects = [table[name].type for name in table.column_names if frame[name].dtype == object]
    # Dask would turn every column of objects, such as decimals and dates, into text.
    with dask.config.set({"dataframe.convert-string": set(objects) <= {pa.string()}}):
        return dd.from_pandas(frame, npartitions=3)


EAGER = {
    "pandas": _pandas,
    "pandas-arrow": lambda table: _chunked(table).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda table: pl.from_arrow(_chunked(table), rechunk=False),
    "arrow": _chunked,
}
REPEATABLE = EAGER | {
    "polars-lazy": lambda table: pl.from_arrow(table).lazy(),
    "dask": _dask,
    "dataset": lambda table: ds.dataset(_chunked(table)),
    "duckdb": duckdb.from_arrow,
}
ALL = REPEATABLE | {
    "reader": lambda table: pa.RecordBatchReader.from_batches(table.schema, _batches(table)),
}


def make(kind, data):
    """A source of some kind from a dict of lists, numpy arrays or Arrow arrays."""
    return ALL[kind](pa.table(data))


def accessor(source):
    return source.r2 if hasattr(type(source), "r2") else R2(source)


def _plain(value):
    return None if value is pd.NA or value is pd.NaT or value != value else value


def values(series):
    """A Series of any library as a list, with None where undefined."""
    items = series.to_pylist() if isinstance(series, pa.ChunkedArray) else series.to_list()
    return [_plain(item) for item in items]


def collect(result):
    if isinstance(result, pl.LazyFrame):
        return result.collect()
    return result.compute(scheduler="sync") if isinstance(result, dd.DataFrame) else result


def columns(result):
    """A result frame, eager or lazy, as a dict of lists with None where undefined."""
    frame = collect(result)
    names = frame.column_names if isinstance(frame, pa.Table) else frame.columns
    return {name: values(frame[name]) for name in names}


def scalar(result):
    """An ungrouped score as a float, whether the source gave one or a lazy frame."""
    if isinstance(result, float):
        return result
    (r2,) = columns(result)["r2"]
    return math.nan if r2 is None else r2
