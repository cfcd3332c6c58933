"""Read a block of any column as 64-bit numbers, in place where the memory allows."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from r2frame._engine.data.columns import (
    ADDRESS,
    BITS,
    FIRST,
    FLOAT,
    NULLS,
    OFFSETS,
    SIGNED,
    SIZE,
    START,
    STEP,
    STOP,
    TEXT_SIZE,
    UNSIGNED,
    VIEWS,
    Column,
)
from r2frame._engine.machine.jit import BLOCK, Array, helper, inlined, kernel, routine
from r2frame._engine.machine.primitives import address_of, call, unaligned_word, view
from r2frame._engine.machine.threads import for_each_morsel

# A `ColumnSet` adds to each chunk's fields: the routines that read its items and fill its nulls,
# an item's bytes, and its kind if it holds 64-bit integers, which float64 can round, or else FLOAT.
_READ, _FILL, _WIDTH, LONG_KIND, CHUNK_FIELDS = range(TEXT_SIZE + 1, TEXT_SIZE + 6)

EXACT_INTEGERS = 2.0**53
"""From here on, float64 cannot hold every integer."""
_NAN_BITS = 0x7FF8 << 48
_Routine = Callable[..., int]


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
def source_address(chunk: Array, row: int) -> int:
    place: int = chunk[ADDRESS] + chunk[_WIDTH] * item_at(chunk, row)
    return place


def _item_reader(source: Any, target: Any) -> _Routine:
    in_place = source is target

    def read(place: int, row: int, n: int, out: int) -> int:
        chunk = view(place, CHUNK_FIELDS, np.int64)
        at, step = item_at(chunk, row), chunk[STEP]
        items, converted = view(chunk[ADDRESS], chunk[SIZE], source), view(out, n, target)
        if in_place and step == 1 and not chunk[NULLS]:
            return int(address_of(items[at:]))
        for i in range(n if step else 0):
            converted[i] = items[np.uint64(at + i * step)]
        for i in range(0 if step else n):
            converted[i] = items[np.uint64(at)]
        return out

    return read


def _bit_reader(target: Any) -> _Routine:
    def read(place: int, row: int, n: int, out: int) -> int:
        chunk = view(place, CHUNK_FIELDS, np.int64)
        at, bits = item_at(chunk, row), view(chunk[ADDRESS], chunk[SIZE], np.uint8)
        converted = view(out, n, target)
        for i in range(n):
            converted[i] = (np.int64(bits[np.uint64((at + i) >> 3)]) >> ((at + i) & 7)) & 1
        return out

    return read


def _length_reader(item: Any, views: bool) -> _Routine:
    def read(place: int, row: int, n: int, out: int) -> int:
        chunk = view(place, CHUNK_FIELDS, np.int64)
        at, lengths = item_at(chunk, row), view(out, n, np.int64)
        items = view(chunk[ADDRESS], chunk[SIZE] << views, item)
        for i in range(n):
            if views:
                lengths[i] = items[np.uint64(2 * (at + i))] & 0x7FFFFFFF
            else:
                lengths[i] = items[np.uint64(at + i + 1)] - items[np.uint64(at + i)]
        return out

    return read


def _mask_filler() -> _Routine:
    def fill(place: int, row: int, n: int, out: int, filler: int) -> int:
        chunk, words = view(place, CHUNK_FIELDS, np.int64), view(out, n, np.int64)
        mask = view(chunk[NULLS] + row - chunk[START], n, np.uint8)
        for i in range(n):
            words[i] = filler if mask[i] else words[i]
        return out

    return fill


def _validity_filler() -> _Routine:
    def fill(place: int, row: int, n: int, out: int, filler: int) -> int:
        chunk, words = view(place, CHUNK_FIELDS, np.int64), view(out, n, np.int64)
        at = item_at(chunk, row)
        bits = view(chunk[NULLS], (at + n + 7) >> 3, np.uint8)
        for first in range(0, n, 64):
            byte, skip, valid = (at + first) >> 3, (at + first) & 7, np.int64(0)
            if byte + 9 <= len(bits):
                valid = np.int64(unaligned_word(chunk[NULLS] + byte) >> np.uint64(skip))
                valid |= np.int64(bits[byte + 8]) << 1 << (63 - skip)
            else:
                for i in range(min(64, n - first)):
                    valid |= (
                        (np.int64(bits[byte + ((skip + i) >> 3)]) >> ((skip + i) & 7)) & 1
                    ) << i
            own = words[first : first + 64]
            for i in range(len(own)):
                keep = -((valid >> i) & 1)
                own[i] = (own[i] & keep) | (filler & ~keep)
        return out

    return fill


@cache
def _reader(kind: int, width: int, floats: bool) -> int:
    target = np.float64 if floats or kind == FLOAT else np.int64
    if kind == BITS:
        return routine(_bit_reader, target)
    if kind >= OFFSETS:
        return routine(_length_reader, np.int32 if width == 4 else np.int64, kind == VIEWS)
    letter: str = (
        "f" if kind == FLOAT else "i" if kind == SIGNED or (width, floats) == (8, False) else "u"
    )
    source: Any = np.dtype(f"{letter}{width}").type
    return routine(_item_reader, source, target)


class ColumnSet:
    """Columns of one length as one integer table, which lives as long as their memory.

    Row c of the table gives the range of later rows that are column c's chunks. Values are read
    as floats. Keys are read as floats if they are, as lengths if they are text, else as int64.
    """

    def __init__(self, columns: Sequence[Column], keys: bool = False) -> None:
        self.columns = columns
        heads = []
        chunks: list[tuple[int, ...]] = []
        for column in columns:
            first, fill = len(columns) + len(chunks), 0
            if column.nullable:
                is_masked = isinstance(column.source, np.ndarray)
                fill = routine(_mask_filler if is_masked else _validity_filler)
            long_kind = column.kind if column.width == 8 else FLOAT
            added = (_reader(column.kind, column.width, not keys), fill, column.width, long_kind)
            heads.append((first, first + len(column.chunks)) + (0,) * (CHUNK_FIELDS - 2))
            chunks += [chunk + added for chunk in column.chunks]
        self.table = np.array(heads + chunks, np.int64)


@inlined
def read(chunk: Array, row: int, n: int, out: int) -> int:
    """The address of some rows as 64-bit items: `out`, unless they can stay where they are."""
    return int(call(chunk[_READ], (address_of(chunk), row, n, out)))


@inlined
def fill_nulls(chunk: Array, row: int, n: int, out: int, filler: int) -> None:
    """Overwrite the 64-bit items at `out` whose rows are null."""
    if chunk[NULLS]:
        call(chunk[_FILL], (address_of(chunk), row, n, out, filler))


@inlined
def read_floats(chunk: Array, row: int, n: int, out: Array) -> int:
    """The address of some rows as float64, with NaN for null."""
    place: int = read(chunk, row, n, address_of(out))
    fill_nulls(chunk, row, n, place, _NAN_BITS)
    return place


@helper
def read_with_remainders(chunk: Array, row: int, n: int, out: Array, remainders: Array) -> None:
    """Numbers as float64 in `out`, and what that rounded off 64-bit integers in `remainders`."""
    floats = view(read_floats(chunk, row, n, out), n, np.float64)
    for i in range(n):
        out[i], remainders[i] = floats[i], 0.0
    longs = view(chunk[ADDRESS], chunk[SIZE], np.int64)
    for i in range(0 if chunk[LONG_KIND] == FLOAT else n):
        integer = longs[np.uint64(item_at(chunk, row + i))]
        upper = integer & ~0x7FF  # 53 bits, which convert exactly
        exact = np.float64(np.uint64(upper)) if chunk[LONG_KIND] == UNSIGNED else np.float64(upper)
        remainders[i] = (exact - out[i]) + (integer & 0x7FF)


@kernel
def _copy(table: Array, row: int, stop: int, out: Array, remainders: Array) -> None:
    while row < stop:
        n = block_rows(table, row, stop)
        lost = remainders[row:] if len(remainders) == len(out) else remainders
        read_with_remainders(chunk_at(table, 0, row), row, n, out[row:], lost)
        row += n


def to_floats(column: Column) -> Array:
    """A whole column as one float64 array, to read only. It is valid while the column lives."""
    if len(column.chunks) == 1 and (column.kind, column.width, column.nullable) == (
        FLOAT,
        8,
        False,
    ):
        chunk, source = column.chunks[0], column.source
        if isinstance(source, np.ndarray):
            return np.ascontiguousarray(source)
        if source.num_chunks == 1:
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
        _copy(columns.table, start, stop, out, lost)

    for_each_morsel(copy, len(out))
    return out
