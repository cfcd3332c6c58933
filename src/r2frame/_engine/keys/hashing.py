"""One thread's table from keys to codes 0, 1, 2... in order of first appearance.

Keys are compared as they are stored. That may tell equal ones apart, such as 0.0 and -0.0, which
does no harm: the groups that the threads found are matched afterwards, by sorting their keys.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from r2frame._engine.data.arrays import aligned_zeros
from r2frame._engine.data.columns import Columns, Storage
from r2frame._engine.data.reading import INLINE, Chunk, Text, least, pieces, short_words
from r2frame._engine.jit import (
    CACHED_BYTES,
    LANES,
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

_SEEDS = (0x2545F4914F6CDD1D, -0x61C8864680B583EB, 0x5851F42D4C957F2D)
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


def _n_words(storages: Sequence[Storage]) -> int:
    return sum(2 if s.is_text else 1 + s.nullable for s in storages)


def _may_be_long(storage: Storage) -> bool:
    return storage.is_text and storage.kind != "inline"


def _slot_width(storages: Sequence[Storage]) -> int:
    """A slot has a code + 1, the key's words, and the address of each of its texts."""
    return 1 + _n_words(storages) + sum(map(_may_be_long, storages))


def _sixteens(text: Buffer, length: Value) -> Iterator[tuple[Buffer, ...]]:
    """Where to read pairs of words to cover a text of at least 8 bytes: a loop, and its end."""
    for at in each(0, length - 16, 16):
        yield text.after(at).view(np.int64), text.after(at + 8).view(np.int64)
    ends = (where(length > back, length - back, 0) for back in (16, 8))
    yield tuple(text.after(end).view(np.int64) for end in ends)


def _differs(a: Buffer, b: Buffer, length: Value) -> Any:
    """Whether two texts of one length, at least 8 bytes, differ."""
    found = Variable(0)
    with when(length < 32):
        for at in (0, least(8, length - 8), where(length > 16, length - 16, 0), length - 8):
            found.value |= a.after(at).view(np.int64)[0] ^ b.after(at).view(np.int64)[0]
    with when(length >= 32):
        bits = Variable(Value(0).spread(LANES))
        for at in chain(each(0, length - 32, 32), [length - 32]):
            own, other = (text.after(at).view(np.int64).load(0, LANES) for text in (a, b))
            bits.value |= own ^ other
        found.value = (~(bits.value == 0).all()).to_int()
    return found.value


def _text_words(chunk: Chunk, row: Value) -> tuple[list[Value], Value]:
    """Two words that hold a short text whole, or else a hash, and then the text's address."""
    valid, address = chunk.is_valid(row), Variable(0)

    def hash_long(text: Text) -> None:
        state = Variable(_SEEDS[0])
        for a, b in _sixteens(text.bytes, text.length):
            state.value = (a[0] ^ _SEEDS[1]).fold(b[0] ^ state.value)
        head.value, tail.value, address.value = text.length, state.value, text.bytes.address

    if chunk.storage.kind != "offsets":
        head, tail = map(Variable, chunk.view(row))
        with when(valid & (head.value & 0xFFFFFFFF > INLINE) & _may_be_long(chunk.storage)):
            text = chunk.text(row)
            with when(text.length > INLINE, likely=True):
                hash_long(text)
    else:
        text, head, tail = chunk.text(row), Variable(0), Variable(0)
        with when(text.length <= INLINE):
            head.value, tail.value = short_words(text.length, *text.words(0, 2))
        with when(valid & (text.length > INLINE)):
            hash_long(text)
    return [head.value, tail.value], address.value


def _words(chunk: Chunk, row: Value, text: Sequence[Value]) -> list[Value]:
    """One key's words, from those of its text if it is one. All nulls get the same."""
    valid = chunk.is_valid(row)
    if text:
        return [where(valid, text[0], -1), where(valid, text[1], 0)]
    item = chunk.item(row)
    word = where(valid, item.recast() if item.is_float else item, 0)
    return [word, valid.to_int()] if chunk.storage.nullable else [word]


def _key(chunks: Sequence[Chunk], row: Value) -> list[Value]:
    """A row's words, then the addresses of its long texts."""
    words, addresses = [], []
    for chunk in chunks:
        text, address = _text_words(chunk, row) if chunk.storage.is_text else ([], Value(0))
        words += _words(chunk, row, text)
        addresses += [address] * _may_be_long(chunk.storage)
    return words + addresses


def _home(words: Sequence[Value], shift: Value) -> Any:
    state = Value(_SEEDS[0])
    for at in range(0, len(words), 2):
        other = words[at + 1] ^ _SEEDS[2] if at + 1 < len(words) else _SEEDS[2]
        state = (words[at] ^ state).fold(other)
    return (state * _SEEDS[1]) >> shift


def _holds(storages: Sequence[Storage], slot: Buffer, key: Sequence[Value]) -> Any:
    """Whether a slot that is in use has this key."""
    n_words, mismatch = _n_words(storages), Variable(0)
    for at in range(n_words):
        mismatch.value |= slot[1 + at] ^ key[at]
    texts = [
        _n_words(storages[:at]) for at, storage in enumerate(storages) if _may_be_long(storage)
    ]
    for at, first_word in enumerate(texts, n_words):
        with when((key[at] != 0) & (mismatch.value == 0)):
            mismatch.value, length = 1, key[first_word]
            with when(slot[1 + at] != 0, likely=True):
                own, other = (
                    Buffer.at(place, length, np.uint8) for place in (key[at], slot[1 + at])
                )
                mismatch.value = _differs(own, other, length)
    return mismatch.value == 0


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
    width = 1 if ranges else _slot_width(storages)
    digits = [(ranges[2 * at], ranges[2 * at + 1]) for at in range(len(storages))] if ranges else []
    located, last_slot = Buffer.local(_TILE * width, np.int64), Value(-1) >> shift

    def locate(chunks: Sequence[Chunk], row: Value) -> list[Value]:
        """A row's home slot, then its key."""
        if not ranges:
            key = _key(chunks, row)
            return [_home(key[: _n_words(storages)], shift), *key]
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
            words += _words(
                chunk, row, chunk.short_text(row, leave) if chunk.storage.is_text else []
            )
        slot = slots.after(_home(words, shift) * width)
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
            leave(_holds(storages, slot, key) if key else True, likely=True)
            place.value = (place.value + 1) & last_slot
        codes[row - start] = entry.value - 1

    for first, last, chunks in pieces(storages, table, start, stop):
        if not far:
            next_row = Variable(first)
            with loop() as done:
                if any(map(_may_be_long, storages)):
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
            for row in each(tile, end) if any(map(_may_be_long, storages)) else ():
                slot = slots.after(located[(row - tile) * width] * width)
                for at in range(1 + _n_words(storages), width):  # and so is the text to compare
                    with when(slot[at] != 0):
                        for line in (0, 32):
                            Buffer.at(slot[at], 0, np.uint8).prefetch(line)
            for row in each(tile, end):
                find(row, *(located[(row - tile) * width + at] for at in range(width)))
    return stop


@kernel
def _rehash(storages: Sequence[Storage], old: Buffer, slots: Buffer, shift: Value) -> None:
    width = _slot_width(storages)
    for source in each(0, old.size, width):
        with when(old[source] != 0):
            words = [old[source + at] for at in range(width)]
            place = Variable(_home(words[1 : 1 + _n_words(storages)], shift))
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
            self._slots = aligned_zeros(_slot_width(storages) << bits, dtype=np.int64)
            if len(self):
                _rehash(storages, old, self._slots, self._shift)
        else:
            capacity = min(capacity, len(self._slots))
        known, self._first_rows = self.first_rows, np.empty(capacity, np.int64)
        self._first_rows[: len(known)] = known

    def freeze(self) -> None:
        """Leave no room for another key."""
        self._first_rows = self.first_rows
