"""Columns copied out as plain arrays, and counts of their odd values."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from r2frame._engine.data.columns import Column, Columns, Storage, from_numpy
from r2frame._engine.data.reading import leading, least, pieces
from r2frame._engine.jit import LANES, Array, Buffer, Value, Variable, address, each, kernel, loop
from r2frame._engine.machine.precision import parts_of
from r2frame._engine.machine.threads import for_each_morsel

ORDINARY = 1e30
"""Between this and its inverse, no sum of fourth powers with squared weights leaves float64."""
_TILE = 128


def aligned_zeros(*shape: int, dtype: type = np.float64) -> Array:
    """Zeros of 8 bytes each, starting on a cache line if they are many."""
    size = math.prod(shape)
    if size < 4096:
        return np.zeros(shape, dtype)
    room: Array = np.zeros(size + 8, dtype)
    return room[-address(room) % 64 // 8 :][:size].reshape(shape)


@kernel
def _copy(
    storage: Storage,
    exact: bool,
    table: Buffer,
    first_column: Value,
    n_columns: Value,
    start: Value,
    stop: Value,
    out: Buffer,
    width: Value,
    stride: Value,
) -> None:
    for tile in each(start, stop, _TILE):
        end = least(tile + _TILE, stop)
        for column in each(first_column, first_column + n_columns):
            for first, last, (chunk,) in pieces([storage], table, tile, end, column):
                for row in each(first, last):
                    place, number = (row - start) * stride + column, chunk.number(row)
                    out[place] = leading(number)
                    if exact and storage.is_long:
                        out[place + width] = parts_of(number, 2)[1]
                for row in each(last, last + _TILE, 8):
                    chunk.prefetch(row)


def copy_rows(columns: Columns, start: int, stop: int, out: Array) -> None:
    """Fill out[row, part, column] with floats, and any second part with what they round off."""
    first, (_, parts, width) = 0, out.shape
    for storage, alike in groupby(columns.storages):
        count = len(list(alike))
        _copy(
            storage, parts > 1, columns.table, first, count, start, stop, out, width, parts * width
        )
        first += count


def _items(column: Column) -> Array:
    """A column's numbers as they are stored, without a copy if they are in one piece."""
    storage, source = column.storage, column.source
    dtype = np.dtype(f"{storage.kind.replace('M', 'i')}{storage.width}")
    if isinstance(source, np.ndarray):
        return source.view(dtype)
    chunks = [
        np.frombuffer(chunk.buffers()[1], dtype, len(chunk), storage.width * chunk.offset)
        for chunk in source.chunks
        if len(chunk)
    ]
    return chunks[0] if len(chunks) == 1 else np.concatenate([np.empty(0, dtype), *chunks])


def to_floats(column: Column) -> Array:
    """A whole column as float64, with NaN where missing. It is only to be read."""
    if column.storage[:3] == ("f", 8, False):
        return _items(column)
    out, columns = np.empty((len(column), 1, 1)), Columns([column])
    for_each_morsel(lambda a, b: copy_rows(columns, a, b, out[a:b]), len(column))
    return out.ravel()


def to_exact(column: Column) -> tuple[Array, Array | None]:
    """`to_floats`, but 64-bit integers stay so, beside a mask of any that are missing."""
    if not column.storage.is_long:
        return to_floats(column), None
    has_gaps = column.storage.nullable or column.storage.kind == "M"
    return _items(column), np.isnan(to_floats(column)) if has_gaps else None


def gather(exact: tuple[Array, Array | None], rows: Array) -> Column:
    """Some rows of what `to_exact` gave."""
    values, missing = exact
    taken = values.take(rows) if values.flags.c_contiguous else values[rows]  # take would copy all
    return from_numpy(taken, None if missing is None else missing[rows])


class Census(NamedTuple):
    missing: int
    extreme: int
    """Finite values beyond `ORDINARY`, either way, other than zero."""
    bad_weights: int
    """Negative or infinite values."""


def is_extreme(size: Any, bound: float = ORDINARY) -> Any:
    return ((size > bound) & (size < math.inf)) | ((size < 1 / bound) & (size > 0))


@kernel
def _count(
    storages: Sequence[Storage], bound: float, table: Buffer, start: Value, stop: Value, out: Buffer
) -> None:
    for first, last, (chunk,) in pieces(storages, table, start, stop):
        row = Variable(first)
        for lanes in (LANES, 1):
            counts = [Variable(Value(0).spread(lanes)) for _ in Census._fields]
            with loop() as leave:
                leave(row.value + lanes > last)
                value = leading(chunk.number(row.value, lanes))
                odd = (
                    value != value,
                    is_extreme(abs(value), bound),
                    (value < 0) | (value == math.inf),
                )
                for count, found in zip(counts, odd, strict=True):
                    count.value += found.to_int()
                row.value += lanes
            for at, count in enumerate(counts):
                out[at] += count.value.total() if lanes > 1 else count.value


def census(column: Column, bound: float = ORDINARY) -> Census:
    columns = Columns([column])

    def count(start: int, stop: int) -> Array:
        counts = np.zeros(len(Census._fields), np.int64)
        _count(columns.storages, bound, columns.table, start, stop, counts)
        return counts

    totals = sum(for_each_morsel(count, len(column), 0.5), np.zeros(len(Census._fields), np.int64))
    return Census(*totals.tolist())


def missing_in_any(values: Sequence[Column]) -> Array:
    missing = np.zeros(len(values[0]), np.bool_)
    for column in values:
        if census(column).missing:
            missing |= np.isnan(to_floats(column))
    return missing


def without_rows(column: Column, missing: Array) -> Column:
    """A column that is also missing in some further rows."""
    if not missing.any():
        return column
    values, own = to_exact(column)
    return from_numpy(values, missing if own is None else missing | own)
