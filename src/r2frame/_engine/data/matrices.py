"""Rows of many columns copied to a matrix, so that a kernel can loop over the columns."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from r2frame._engine.data.columns import Columns, Storage
from r2frame._engine.data.reading import Chunk, leading, least, pieces, vectors
from r2frame._engine.jit import (
    LANES,
    Array,
    Buffer,
    Value,
    Variable,
    each,
    kernel,
    loop,
    padded,
    transpose,
    vector,
    where,
)
from r2frame._engine.machine.precision import Number, Numbers, parts_of

_TILE = 256
_CACHED_FLOATS, _MOST_FLOATS = 1 << 18, 1 << 23
_AHEAD = 8


@kernel
def _copy(
    storage: Storage,
    long: bool,
    table: Buffer,
    first_column: Value,
    last_column: Value,
    start: Value,
    stop: Value,
    width: Value,
    out: Buffer,
) -> None:
    def copy(chunks: list[Chunk], column: Value, row: Value, lanes: int) -> None:
        numbers = [chunk.number(row, lanes) for chunk in chunks]
        for part in range(1 + long):
            values = [parts_of(number, 2)[part] for number in numbers]
            for lane, own in enumerate(transpose(values) if lanes > 1 else [vector(values)]):
                out[((row + lane - start) * (1 + long) + part) * width + column] = own

    for tile in each(start, stop, _TILE):
        column = Variable(first_column)
        for count in (LANES, 1):  # squares of four columns and rows are turned as vectors
            with loop() as done:
                done(column.value + count > last_column)
                ends = tile, least(tile + _TILE, stop)
                for first, last, chunks in pieces([storage] * count, table, *ends, column.value):
                    singles = ((row, 1) for row in each(first, last))
                    for row, lanes in vectors(first, last) if count > 1 else singles:
                        copy(chunks, column.value, row, lanes)
                        for chunk in chunks:
                            chunk.prefetch(row + _TILE)
                column.value += count


def copy_rows(columns: Columns, start: int, stop: int) -> Array:
    """Some rows as floats, indexed [row, part, column] and padded to whole vectors. If any column
    is `long`, a second part has what the first rounds off."""
    first, width = 0, padded(len(columns.storages))
    out = np.empty((stop - start, 1 + columns.is_long, width))
    for storage, alike in groupby(columns.storages):
        last = first + len(list(alike))
        _copy(storage, columns.is_long, columns.table, first, last, start, stop, width, out)
        first = last
    return out


def rows_at_once(n_columns: int, groups: int) -> int:
    """As many as stay in the cache or, so that a group's numbers do, several rows to a group."""
    return max(_CACHED_FLOATS, min(16 * groups * n_columns, _MOST_FLOATS)) // n_columns


def within(at: Any, size: Any, lanes: int = LANES) -> Any:
    """Which lanes of a vector that starts `at` some index are before the end."""
    return vector(list(range(lanes))) < size - at


def matrix_rows(
    matrix: Buffer, n_columns: Any, long: bool, order: Buffer | None, start: Any, stop: Value
) -> Iterator[tuple[Value, Value, Numbers]]:
    """A loop over the places in an order: each with its row, and that row's numbers."""
    width = padded(n_columns)
    for place in each(start, stop):
        if order:
            for at in each(0, width * (1 + long), 8):
                matrix.prefetch(order[least(place + _AHEAD, stop - 1)] * width * (1 + long) + at)
        row = order[place] if order else place
        yield place, row, Numbers(matrix.after(row * width * (1 + long)), 1 + long, width)


def is_complete(values: Numbers, size: Any) -> Any:
    """Whether none of a row's first values is missing."""
    complete = Variable(Value(True).spread(LANES))
    for at in each(0, size, LANES):
        own: Number = where(within(at, size), leading(values.load(at, LANES)), 0.0)
        complete.value &= own == own
    return complete.value.all()
