"""Rows of many columns copied to a matrix, so that a kernel can loop over the columns."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from r2frame._engine.data.columns import Columns
from r2frame._engine.data.reading import Chunk, leading, least, pieces, vectors
from r2frame._engine.jit import (
    LANES,
    Buffer,
    Bundle,
    Integer,
    Items,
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


class Matrix(Bundle):
    """Rows as floats, indexed [row, part, column] and padded to whole vectors."""

    floats: Items
    width: Integer
    long: bool
    """Whether a second part has what the first rounds off 64-bit integers."""

    @property
    def parts(self) -> int:
        return 2 if self.long else 1

    def rows(
        self, order: Buffer | None, start: Any, stop: Value
    ) -> Iterator[tuple[Value, Value, Numbers]]:
        """A kernel's loop over the places in an order: each with its row, and its numbers."""
        size = self.width * self.parts
        for place in each(start, stop):
            if order:
                for at in each(0, size, 8):
                    self.floats.prefetch(order[least(place + _AHEAD, stop - 1)] * size + at)
            row = order[place] if order else place
            yield place, row, Numbers(self.floats.after(row * size), self.parts, self.width)


@kernel
def _copy(
    alike: Columns,
    out: Matrix,
    *,
    first_column: Value,
    end_column: Value,
    start: Value,
    stop: Value,
) -> None:
    """Copy adjacent columns that all have the one storage in `alike`."""

    def copy(chunks: list[Chunk], column: Value, row: Value, lanes: int) -> None:
        numbers = [chunk.number(row, lanes) for chunk in chunks]
        for part in range(out.parts):
            values = [parts_of(number, 2)[part] for number in numbers]
            for lane, line in enumerate(transpose(values) if lanes > 1 else [vector(values)]):
                out.floats[((row + lane - start) * out.parts + part) * out.width + column] = line

    for tile in each(start, stop, _TILE):
        column = Variable(first_column)
        for count in (LANES, 1):  # squares of four columns and rows are turned as vectors
            with loop() as done:
                done(column.value + count > end_column)
                some, end = Columns(alike.storages * count, alike.table), least(tile + _TILE, stop)
                for first, last, chunks in pieces(some, tile, end, column.value):
                    singles = ((row, 1) for row in each(first, last))
                    for row, lanes in vectors(first, last) if count > 1 else singles:
                        copy(chunks, column.value, row, lanes)
                        for chunk in chunks:
                            chunk.prefetch(row + _TILE)
                column.value += count


def copy_rows(columns: Columns, start: int, stop: int) -> Matrix:
    out = Matrix(None, padded(len(columns.storages)), columns.is_long)
    out.floats, first = np.empty((stop - start, out.parts, out.width)), 0
    for storage, run in groupby(columns.storages):
        alike, end = Columns((storage,), columns.table), first + len(list(run))
        _copy(alike, out, first_column=first, end_column=end, start=start, stop=stop)
        first = end
    return out


def rows_at_once(n_columns: int, groups: int) -> int:
    """As many as stay in the cache or, so that a group's numbers do, several rows to a group."""
    return max(_CACHED_FLOATS, min(16 * groups * n_columns, _MOST_FLOATS)) // n_columns


def within(at: Any, size: Any, lanes: int = LANES) -> Any:
    """Which lanes of a vector that starts `at` some index are before the end."""
    return vector(list(range(lanes))) < size - at


def is_complete(values: Numbers, size: Any) -> Any:
    """Whether none of a row's first values is missing."""
    complete = Variable(Value(True).spread(LANES))
    for at in each(0, size, LANES):
        some: Number = where(within(at, size), leading(values.load(at, LANES)), 0.0)
        complete.value &= some == some
    return complete.value.all()
