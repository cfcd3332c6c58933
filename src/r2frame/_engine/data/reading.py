"""How a kernel reads a row, or a vector of rows, of any column."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from r2frame._engine.data.columns import (
    CHUNK_FIELDS,
    DATA,
    FIRST,
    FIRST_BIT,
    STEP,
    STOP,
    TEXT,
    VALID,
    Columns,
    Storage,
)
from r2frame._engine.jit import LANES, Buffer, Value, Variable, each, loop, vector, when, where
from r2frame._engine.machine.precision import DoubleDouble, Number, promote

INLINE = 12
"""A string view holds this many bytes itself."""
_MASKS = b"\xff" * 16 + b"\0" * 16


def least(a: Any, b: Any) -> Any:
    return where(a < b, a, b)


def _bits(bitmap: Buffer, first: Value, lanes: int) -> Any:
    if lanes == 1:
        return (bitmap[first >> 3] >> (first & 7)) & 1 != 0
    both = bitmap[first >> 3] | (bitmap[(first + (lanes - 1)) >> 3] << 8)
    return (both >> (first & 7)) & vector([1 << lane for lane in range(lanes)]) != 0


def short_words(length: Value, first: Value, second: Value) -> list[Value]:
    """Two words that hold a text of up to `INLINE` bytes, from the words of its bytes."""
    return [length | (second << 32), first]


class Text:
    """One row's bytes: `length` of them, from `start` in a buffer."""

    def __init__(self, buffer: Buffer, start: Value, length: Value) -> None:
        # A thread that changes the column can spoil the text, but not move it out of its buffer.
        start = where(start.below(buffer.size), start, buffer.size)
        self.bytes = buffer.after(start)
        self.length = where(length.below(self.bytes.size), length, self.bytes.size)

    def words(self, at: Any, count: int) -> list[Value]:
        """Some words of eight bytes from `at`, with zeros after the text's end."""
        left, padded = self.length - at, Buffer.local(8 * count, np.uint8)
        words = [Variable(0) for _ in range(count)]
        whole = self.bytes.size - at >= 8 * count
        with when(whole, likely=True):
            masks, kept = Buffer.constant(_MASKS), where(left > 0, least(left, 16), 0)
            for place, word in enumerate(words):
                mask = masks.after(16 - kept).view(np.int64)[place]
                word.value = self.bytes.after(at).view(np.int64)[place] & mask
        with when(~whole, likely=False):  # near the buffer's end
            for byte in each(0, 8 * count):
                padded[byte] = 0
                with when(byte < left):
                    padded[byte] = self.bytes[at + byte]
            for place, word in enumerate(words):
                word.value = padded.view(np.int64)[place]
        return [word.value for word in words]


class Chunk:
    """The chunk of a column that holds some row."""

    def __init__(self, storage: Storage, table: Buffer, column: Any, row: Value) -> None:
        place, end = Variable(table[column]), table[column + 1]
        step = Variable(CHUNK_FIELDS)
        with loop() as leave:  # a search in doubling steps
            leave(table[place.value + STOP] > row)
            ahead = least(place.value + step.value, end - CHUNK_FIELDS)
            passed = table[ahead + (STOP - CHUNK_FIELDS)] <= row
            place.value = where(passed, ahead, place.value)
            step.value = where(passed, 2 * step.value, CHUNK_FIELDS)
        fields, kind = table.after(place.value), storage.kind
        dtype = {"f": "f", "pair": "f", "u": "u", "b": "u", "bits": "u"}.get(kind, "i") + str(
            storage.width
        )
        self.storage, self.stop, self._first = storage, fields[STOP], fields[FIRST]
        self._step = fields[STEP] if storage.step is None else storage.step
        self._data = Buffer.at(fields[DATA], fields[DATA + 1], dtype)
        if storage.nullable:
            self._first_bit = fields[FIRST_BIT]
            self._valid = Buffer.at(fields[VALID], fields[VALID + 1], np.uint8)
        if storage.is_text:
            self._text = Buffer.at(fields[TEXT], fields[TEXT + 1], np.uint8)

    def item(self, row: Value, lanes: int = 1, part: int = 0) -> Any:
        """A number as it is stored, whether or not it is null."""
        at, step = self._first + self._step * row + part, self.storage.step
        if self.storage.kind == "bits":
            return _bits(self._data, at, lanes).to_int()
        if step == 1:
            item = self._data.load(at, lanes)
        elif step == 0:
            item = self._data[at].spread(lanes)
        else:
            item = vector([self._data[at + self._step * lane] for lane in range(lanes)])
        return (item != 0).to_int() if self.storage.kind == "b" else item

    def prefetch(self, row: Value) -> None:
        if self.storage.step == 1 and self.storage.kind != "bits":
            self._data.prefetch(self._first + row)

    def is_valid(self, row: Value, lanes: int = 1) -> Any:
        if not self.storage.nullable:
            return Value(True)
        valid = Variable(Value(True).spread(lanes))
        with when(self._valid.low != 0):
            valid.value = _bits(self._valid, self._first_bit + row, lanes)
        return valid.value

    def number(self, row: Value, lanes: int = 1) -> Number:
        """A float, NaN where null. A 64-bit integer comes whole, as a `DoubleDouble`."""
        item, low, storage = self.item(row, lanes), None, self.storage
        if storage.kind == "pair":
            return DoubleDouble(item, self.item(row, lanes, part=1))
        valid = self.is_valid(row, lanes)
        if storage.kind == "M":
            valid = valid & (item != -(2**63))
        if storage.is_long:
            # Each half becomes a float by taking the place of one's last bits, which vectorises.
            sign = 0 if storage.kind == "u" else 2**31
            upper = ((item >> 32) ^ (0x453 << 52 | sign)).recast() - (2.0**84 + sign * 2.0**32)
            lower = ((item & 0xFFFFFFFF) | 0x433 << 52).recast() - 2.0**52
            item = upper + lower
            low = lower - (item - upper)
        elif storage.kind != "f":
            item = item.to_float()
        if storage.nullable or storage.kind == "M":
            item = where(valid, item, math.nan)
        return item if low is None else DoubleDouble(item, low)

    def view(self, row: Value) -> tuple[Value, Value]:
        """The two words of a string view."""
        at = 2 * (self._first + row)
        return self._data[at], self._data[at + 1]

    def short_text(self, row: Value, leave: Callable[..., None]) -> Sequence[Value]:
        """A row's view or `short_words`, in few steps. It leaves a loop if that takes more."""
        if self.storage.kind != "offsets":
            leave(self.view(row)[0] & 0xFFFFFFFF > INLINE, likely=False)
            return self.view(row)
        start = self._data[self._first + row]
        length = self._data[self._first + row + 1] - start
        leave(~length.below(INLINE + 1), likely=False)
        leave(~start.below(where(self._text.size > 16, self._text.size - 16, 0)), likely=False)
        text, mask = self._text.after(start), Buffer.constant(_MASKS).after(16 - length)
        return short_words(
            length, *(text.view(np.int64)[at] & mask.view(np.int64)[at] for at in (0, 1))
        )

    def text(self, row: Value) -> Text:
        if self.storage.kind == "offsets":
            start = self._data[self._first + row]
            return Text(self._text, start, self._data[self._first + row + 1] - start)
        head, tail = self.view(row)
        length, buffers = head & 0xFFFFFFFF, self._text.view(np.int64)
        address, size = Variable(self._data.low), Variable(self._data.high - self._data.low)
        start, buffer = Variable(16 * (self._first + row) + 4), 2 * (tail & 0xFFFFFFFF)
        with when((length > INLINE) & (buffer < buffers.size)):
            address.value, size.value = buffers[buffer], buffers[buffer + 1]
            start.value = tail >> 32
        return Text(Buffer.at(address.value, size.value, np.uint8), start.value, length)


def pieces(
    columns: Columns, start: Value, stop: Value, first_column: Any = 0
) -> Iterator[tuple[Value, Value, list[Chunk]]]:
    """A loop over the stretches of rows that lie in one chunk of every column."""
    row = Variable(start)
    with loop() as leave:
        first, last = row.value, stop
        leave(first >= stop)
        chunks = [
            Chunk(storage, columns.table, first_column + at, first)
            for at, storage in enumerate(columns.storages)
        ]
        for chunk in chunks:
            last = least(last, chunk.stop)
        yield first, last, chunks
        row.value = last


def vectors(start: Value, stop: Value) -> Iterator[tuple[Value, int]]:
    """Two loops over rows and their count: a vector at a time, then the rest one by one."""
    row = Variable(start)
    for lanes in (LANES, 1):
        with loop() as leave:
            leave(row.value + lanes > stop)
            yield row.value, lanes
            row.value += lanes


def leading(number: Number) -> Any:
    """The first part of what `Chunk.number` gave: the nearest float."""
    return number.parts[0] if isinstance(number, DoubleDouble) else number


def settled(number: Number, precision: int) -> Number:
    """What `Chunk.number` gave, in exactly some precision."""
    return leading(number) if precision == 1 else promote(number, precision)


def difference(a: Number, b: Number, precision: int) -> Number:
    """a - b, where either may be a 64-bit integer that only the difference is rounded from."""
    if precision > 1:
        return promote(a, precision) - b
    result = leading(a) - leading(b)
    low_a, low_b = (n.parts[1] if isinstance(n, DoubleDouble) else None for n in (a, b))
    if low_b is None:
        return result if low_a is None else result + low_a
    return result - low_b if low_a is None else result + (low_a - low_b)


def is_used(values: Sequence[Number], weighted: bool) -> Any:
    """Whether a row has every value and, if the last is its weight, a finite one above zero."""
    weight = leading(values[-1])
    used = (weight > 0) & (weight < math.inf) if weighted else Value(True)
    for value in values[:-1] if weighted else values:
        used = used & (leading(value) == leading(value))
    return used
