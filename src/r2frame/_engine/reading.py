"""Read a block of any column as 64-bit numbers, in place where the memory allows."""

import numpy as np

from r2frame._engine.columns import (
    ADDRESS,
    BITS,
    FIRST,
    FLOAT,
    KIND,
    MASK_BYTES,
    NO_NULLS,
    NULL_KIND,
    NULLS,
    SIGNED,
    SIZE,
    START,
    STEP,
    STOP,
    UNSIGNED,
    WIDTH,
    Column,
    ColumnSet,
)
from r2frame._engine.jit import BLOCK, Array, helper, inlined, kernel, view
from r2frame._engine.threads import for_each_morsel

EXACT_INTEGERS = 2.0**53
"""From here on, float64 cannot hold every integer."""


@helper
def chunk_at(table: Array, column: int, row: int) -> Array:
    low, high = table[column, START], table[column, STOP] - 1
    while low < high:
        middle = (low + high) >> 1
        if table[middle, STOP] <= row:
            low = middle + 1
        else:
            high = middle
    chunk: Array = table[low]
    return chunk


@helper
def block_rows(table: Array, row: int, stop: int) -> int:
    """How many rows from `row` lie in one chunk of every column, at most a block."""
    if stop > row + BLOCK:
        stop = row + BLOCK
    for column in range(table[0, START]):
        end = chunk_at(table, column, row)[STOP]
        if end < stop:
            stop = end
    return stop - row


@inlined
def item_at(chunk: Array, row: int) -> int:
    item: int = chunk[FIRST] + chunk[STEP] * (row - chunk[START])
    return item


@inlined
def _bit(bits: Array, at: int) -> int:
    bit: int = (np.int64(bits[np.uint64(at >> 3)]) >> (at & 7)) & 1
    return bit


@helper
def fill_nulls(chunk: Array, row: int, n: int, out: Array, filler: float) -> None:
    """Overwrite the items of `out` whose rows are null."""
    if chunk[NULL_KIND] == MASK_BYTES:
        mask = view(chunk[NULLS] + row - chunk[START], n, np.uint8)
        for i in range(n):
            out[i] = filler if mask[i] else out[i]
    elif chunk[NULL_KIND] != NO_NULLS:
        at = item_at(chunk, row)
        bits = view(chunk[NULLS], (at + n + 7) >> 3, np.uint8)
        for first in range(0, n, 56):  # 56 bits at any offset fit one word
            count = n - first if n - first < 56 else 56
            word, byte = 0, (at + first) >> 3
            for j in range(((at + first + count + 7) >> 3) - byte):
                word |= np.int64(bits[np.uint64(byte + j)]) << (8 * j)
            word >>= (at + first) & 7
            for i in range(count):
                place = np.uint64(first + i)
                out[place] = out[place] if (word >> i) & 1 else filler


@helper
def read_integers(chunk: Array, row: int, n: int, out: Array) -> Array:
    """Integers as int64, unsigned ones by their bits. Null rows hold any value."""
    at, step, width = item_at(chunk, row), chunk[STEP], chunk[WIDTH]
    spare = 64 - 8 * width if chunk[KIND] == SIGNED else 0  # shifted out to extend the sign
    if chunk[KIND] == BITS:
        bits = view(chunk[ADDRESS], chunk[SIZE], np.uint8)
        for i in range(n):
            out[i] = _bit(bits, at + i)
    elif width == 8:
        longs: Array = view(chunk[ADDRESS], chunk[SIZE], np.int64)
        if step == 1:
            return longs[at : at + n]
        for i in range(n):
            out[i] = longs[np.uint64(at + i * step)]
    elif width == 4:
        ints = view(chunk[ADDRESS], chunk[SIZE], np.uint32)
        for i in range(n):
            out[i] = np.int64(ints[np.uint64(at + i * step)]) << spare >> spare
    elif width == 2:
        shorts = view(chunk[ADDRESS], chunk[SIZE], np.uint16)
        for i in range(n):
            out[i] = np.int64(shorts[np.uint64(at + i * step)]) << spare >> spare
    else:
        octets = view(chunk[ADDRESS], chunk[SIZE], np.uint8)
        for i in range(n):
            out[i] = np.int64(octets[np.uint64(at + i * step)]) << spare >> spare
    return out[:n]


@helper
def read_floats(chunk: Array, row: int, n: int, out: Array, spare: Array) -> Array:
    """Numbers as float64, with NaN for null. `spare` is room for a block of integers."""
    at, step = item_at(chunk, row), chunk[STEP]
    if chunk[KIND] != FLOAT:
        integers = read_integers(chunk, row, n, spare)
        if chunk[KIND] == UNSIGNED:
            for i in range(n):
                out[i] = np.uint64(integers[i])
        else:
            for i in range(n):
                out[i] = integers[i]
    elif chunk[WIDTH] == 8:
        doubles: Array = view(chunk[ADDRESS], chunk[SIZE], np.float64)
        if step == 1 and chunk[NULL_KIND] == NO_NULLS:
            return doubles[at : at + n]
        for i in range(n):
            out[i] = doubles[np.uint64(at + i * step)]
    else:
        singles = view(chunk[ADDRESS], chunk[SIZE], np.float32)
        for i in range(n):
            out[i] = singles[np.uint64(at + i * step)]
    fill_nulls(chunk, row, n, out, np.nan)
    return out[:n]


@helper
def read_with_remainders(
    chunk: Array, row: int, n: int, out: Array, remainders: Array, spare: Array
) -> None:
    """Numbers as float64 in `out`, and what that rounded off 64-bit integers in `remainders`."""
    floats = read_floats(chunk, row, n, out, spare)
    for i in range(n):
        out[i], remainders[i] = floats[i], 0.0
    if chunk[KIND] != FLOAT:
        integers = read_integers(chunk, row, n, spare)
        for i in range(n):
            upper = integers[i] & ~0x7FF  # 53 bits, which convert exactly
            exact = np.float64(np.uint64(upper)) if chunk[KIND] == UNSIGNED else np.float64(upper)
            remainders[i] = (exact - out[i]) + (integers[i] & 0x7FF)


@kernel
def _copy(table: Array, row: int, stop: int, out: Array, remainders: Array, spare: Array) -> None:
    while row < stop:
        n = block_rows(table, row, stop)
        lost = remainders[row:] if len(remainders) == len(out) else remainders
        read_with_remainders(chunk_at(table, 0, row), row, n, out[row:], lost, spare)
        row += n


def to_floats(column: Column) -> Array:
    """A whole column as one float64 array, to read only. It is valid while the column lives."""
    if len(column.chunks) == 1 and column.kind == FLOAT and not column.nullable:
        chunk, source = column.chunks[0], column.source
        if chunk[WIDTH] == 8 and isinstance(source, np.ndarray):
            return np.ascontiguousarray(source)
        if chunk[WIDTH] == 8 and source.num_chunks == 1:
            data = source.chunk(0).buffers()[1]
            return np.frombuffer(data, np.float64, len(column), 8 * chunk[FIRST])
    return _copy_out(column, None)


def to_remainders(column: Column) -> Array:
    """What `to_floats` rounds off each row."""
    remainders = np.empty(len(column))
    _copy_out(column, remainders)
    return remainders


def _copy_out(column: Column, remainders: Array | None) -> Array:
    columns, out = ColumnSet([column]), np.empty(len(column))

    def copy(start: int, stop: int) -> None:
        lost = np.empty(BLOCK) if remainders is None else remainders
        _copy(columns.table, start, stop, out, lost, np.empty(BLOCK, np.int64))

    for_each_morsel(copy, len(out))
    return out
