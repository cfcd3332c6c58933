"""One thread's table from keys to codes 0, 1, 2... in order of first appearance.

Keys are compared as they are stored. That may tell equal ones apart, such as 0.0 and -0.0, which
does no harm: the groups that the threads found are matched afterwards, by sorting their keys.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from r2frame._engine.data.arrays import aligned_zeros
from r2frame._engine.data.columns import Columns, Storage
from r2frame._engine.data.reading import Chunk, least, pieces
from r2frame._engine.jit import (
    CACHED_BYTES,
    Array,
    Buffer,
    Value,
    Variable,
    each,
    finish,
    kernel,
    loop,
    when,
    where,
)
from r2frame._engine.keys.hashing import (
    holds,
    home_slot,
    key_words,
    may_be_long,
    n_words,
    row_key,
    slot_width,
)

_MOST_DIRECT_SLOTS = 1 << 24
_SAMPLED_BLOCKS, _SAMPLED_ROWS = 32, 512
_TILE = 128
_OUT_OF_RANGE = -1


class OutOfRange(Exception):
    """A key is outside the range that a direct table was planned for."""


@kernel
def _sample(
    storages: Sequence[Storage], table: Buffer, rows: Value, gap: Value, ends: Buffer
) -> None:
    """Widen each column's least and greatest integer by blocks of rows, and the last rows."""
    start = Variable(0)
    with loop() as leave:
        leave(start.value >= rows + gap)
        stop = least(start.value + _SAMPLED_ROWS, rows)
        first = where(stop > _SAMPLED_ROWS, stop - _SAMPLED_ROWS, 0)
        for begin, last, chunks in pieces(storages, table, first, stop):
            for at, chunk in enumerate(chunks):
                low, high = Variable(ends[2 * at]), Variable(ends[2 * at + 1])
                for row in each(begin, last):
                    item, valid = chunk.item(row), chunk.is_valid(row)
                    low.value = where(valid & (item < low.value), item, low.value)
                    high.value = where(valid & (item > high.value), item, high.value)
                ends[2 * at], ends[2 * at + 1] = low.value, high.value
        start.value += gap


def direct_ranges(keys: Columns, rows: int, slots: int) -> Array | None:
    """Each key's start and size, if keys are integers that can index `slots` without a hash."""
    if any(storage.kind == "f" or storage.is_text for storage in keys.storages):
        return None
    ends = np.array([2**63 - 1, -(2**63)] * len(keys.storages))
    _sample(keys.storages, keys.table, rows, max(rows // _SAMPLED_BLOCKS, _SAMPLED_ROWS), ends)
    ranges = []
    for low, high in ends.reshape(-1, 2).tolist():
        margin = max(high - low, 0) // 4 + 1  # for what the sample missed
        ranges.append((max(min(low, high) - margin, -(2**63)), max(high - low, 0) + 2 * margin + 1))
    fits = math.prod(size + 1 for _, size in ranges) <= min(slots, _MOST_DIRECT_SLOTS)
    return np.array(ranges) if fits else None


@kernel
def _code(
    storages: Sequence[Storage],
    ranges: Buffer | None,
    far: bool,
    table: Buffer,
    start: Value,
    stop: Value,
    slots: Buffer,
    shift: Value,
    first_rows: Buffer,
    size: Buffer,
    codes: Buffer,
) -> Value:
    """Code rows until `first_rows` is full. Returns the row reached.

    If the slots are `far`, beyond the cache, they are fetched a tile of rows ahead of their use.
    """
    width = 1 if ranges else slot_width(storages)
    digits = [(ranges[2 * at], ranges[2 * at + 1]) for at in range(len(storages))] if ranges else []
    located, last_slot = Buffer.local(_TILE * width, np.int64), Value(-1) >> shift

    def locate(chunks: Sequence[Chunk], row: Value) -> list[Value]:
        """A row's home slot, then its key."""
        if not ranges:
            key = row_key(chunks, row)
            return [home_slot(key[: n_words(storages)], shift), *key]
        index = Value(0)
        for chunk, (low, radix) in zip(chunks, digits, strict=True):
            digit, valid = chunk.item(row) - low, chunk.is_valid(row)
            with when(valid & ~digit.below(radix), likely=False):
                finish(_OUT_OF_RANGE)
            index = index * (radix + 1) + where(valid, digit, radix)
        return [index]

    def find_short(chunks: Sequence[Chunk], row: Value, leave: Callable[..., None]) -> None:
        """Code a row in half the steps, or leave unless its text is short and in its home slot."""
        words: list[Value] = []
        for chunk in chunks:
            words += key_words(
                chunk, row, chunk.short_text(row, leave) if chunk.storage.is_text else []
            )
        slot = slots.after(home_slot(words, shift) * width)
        for at, word in enumerate(words, 1):
            leave(slot[at] != word, likely=False)
        leave(slot[0] == 0, likely=False)
        codes[row - start] = slot[0] - 1

    def find(row: Value, home: Value, *key: Value) -> None:
        place, entry = Variable(home), Variable(0)
        with loop() as leave:
            slot = slots.after(place.value * width)
            entry.value = slot[0]
            with when(entry.value == 0, likely=False):
                with when(size[0] == first_rows.size):
                    finish(row)
                first_rows[size[0]] = row
                size[0] = slot[0] = entry.value = size[0] + 1
                for at, word in enumerate(key):
                    slot[1 + at] = word
                leave()
            leave(holds(storages, slot, key) if key else True, likely=True)
            place.value = (place.value + 1) & last_slot
        codes[row - start] = entry.value - 1

    for first, last, chunks in pieces(storages, table, start, stop):
        if not far:
            next_row = Variable(first)
            with loop() as done:
                if any(map(may_be_long, storages)):
                    with loop() as leave:
                        done(next_row.value >= last, likely=False)
                        find_short(chunks, next_row.value, leave)
                        next_row.value += 1
                done(next_row.value >= last, likely=False)
                find(next_row.value, *locate(chunks, next_row.value))
                next_row.value += 1
            continue
        for tile in each(first, last, _TILE):
            end = least(tile + _TILE, last)
            for row in each(tile, end):
                for at, word in enumerate(found := locate(chunks, row)):
                    located[(row - tile) * width + at] = word
                slots.prefetch(found[0] * width)
            for row in each(tile, end) if any(map(may_be_long, storages)) else ():
                slot = slots.after(located[(row - tile) * width] * width)
                for at in range(1 + n_words(storages), width):  # and so is the text to compare
                    with when(slot[at] != 0):
                        for line in (0, 32):
                            Buffer.at(slot[at], 0, np.uint8).prefetch(line)
            for row in each(tile, end):
                find(row, *(located[(row - tile) * width + at] for at in range(width)))
    return stop


@kernel
def _rehash(storages: Sequence[Storage], old: Buffer, slots: Buffer, shift: Value) -> None:
    width = slot_width(storages)
    for source in each(0, old.size, width):
        with when(old[source] != 0):
            words = [old[source + at] for at in range(width)]
            place = Variable(home_slot(words[1 : 1 + n_words(storages)], shift))
            with loop() as leave:
                leave(slots[place.value * width] == 0)
                place.value = (place.value + 1) & (Value(-1) >> shift)
            for at, word in enumerate(words):
                slots[place.value * width + at] = word


class KeyTable:
    """A hash table or, given the keys' `ranges`, one that they index directly."""

    def __init__(self, keys: Columns, ranges: Array | None) -> None:
        self._keys, self._ranges, self._shift = keys, ranges, 63
        self._size, self._first_rows = np.zeros(1, np.int64), np.empty(0, np.int64)
        self._slots = np.zeros(0, np.int64)
        if ranges is not None:
            self._slots = np.zeros(math.prod(size + 1 for _, size in ranges.tolist()), np.uint32)

    def __len__(self) -> int:
        return int(self._size[0])

    @property
    def capacity(self) -> int:
        return len(self._first_rows)

    @property
    def first_rows(self) -> Array:
        return self._first_rows[: len(self)]

    def code(self, start: int, stop: int, codes: Array) -> int:
        """Write the rows' codes until the table is full. Returns the row reached."""
        keys, slots = self._keys, (self._slots, self._shift, self._first_rows, self._size)
        far = min(self._slots.nbytes, 64 * self.capacity) > CACHED_BYTES
        row = _code(keys.storages, self._ranges, far, keys.table, start, stop, *slots, codes)
        if row == _OUT_OF_RANGE:
            raise OutOfRange
        return row

    def grow(self, capacity: int) -> None:
        if self._ranges is None:
            # Small tables can afford to be sparse, and then nearly every key is in its home slot.
            bits = (max(min(8 * capacity, 1 << 17), 3 * capacity // 2 + 1) - 1).bit_length()
            old, storages, self._shift = self._slots, self._keys.storages, 64 - bits
            self._slots = aligned_zeros(slot_width(storages) << bits, dtype=np.int64)
            if len(self):
                _rehash(storages, old, self._slots, self._shift)
        else:
            capacity = min(capacity, len(self._slots))
        known, self._first_rows = self.first_rows, np.empty(capacity, np.int64)
        self._first_rows[: len(known)] = known

    def freeze(self) -> None:
        """Leave no room for another key."""
        self._first_rows = self.first_rows
