"""Tables from keys to codes 0, 1, 2... in order of first appearance.

Keys are compared as they are stored. That may tell equal ones apart, such as 0.0 and -0.0, which
does no harm: the groups that the tables found are matched afterwards, by sorting their keys.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from r2frame._engine.data.columns import Storage
from r2frame._engine.data.memory import aligned_zeros
from r2frame._engine.data.reading import least
from r2frame._engine.jit import (
    Array,
    Buffer,
    Bundle,
    Integer,
    Items,
    Value,
    Variable,
    each,
    finish,
    kernel,
    loop,
    when,
)
from r2frame._engine.keys.hashing import home_slot, is_same_key, key_width, may_be_long, n_words
from r2frame._engine.keys.readers import ChunkKeys, KeyReader, KeySource, key_stretches
from r2frame._engine.machine.sizes import CACHED_BYTES

_TILE = 128
"""The rows whose slots are fetched together."""
_AHEAD = 32
_OUT_OF_RANGE = -1
_SPARSENESS, _MOST_SPARSE_SLOTS = 16, 1 << 16
"""A key outside its home slot costs a mispredicted branch, and free slots are never read."""


class OutOfRange(Exception):
    """A key is outside the range that a direct table was planned for."""


class _Met(Bundle):
    """The first row of each key that a table has met, with room for more, and their count."""

    first_rows: Items
    count: Items

    def add(self, row: Value, position: Value) -> Any:
        """Returns the new key's code + 1. Without room, the kernel returns its `position`."""
        code = self.count[0]
        with when(code == self.first_rows.size):
            finish(position)
        self.first_rows[code], self.count[0] = row, code + 1
        return code + 1


class KeyTable(ABC):
    def __init__(self, capacity: int) -> None:
        self._met = _Met(np.empty(capacity, np.int64), np.zeros(1, np.int64))

    def __len__(self) -> int:
        return int(self._met.count[0])

    @property
    def capacity(self) -> int:
        return len(self._met.first_rows)

    @property
    def first_rows(self) -> Array:
        rows: Array = self._met.first_rows[: len(self)]
        return rows

    def code(self, keys: KeySource, start: int, stop: int, codes: Array) -> None:
        """Write the codes of some rows, the first at codes[0]."""
        row = start
        while (row := self._code_until_full(keys, row, stop, codes[row - start :])) < stop:
            self._grow(4 * self.capacity)

    @abstractmethod
    def _code_until_full(self, keys: KeySource, start: int, stop: int, codes: Array) -> int:
        """Returns the row reached."""

    def _grow(self, capacity: int) -> None:
        known, self._met.first_rows = self.first_rows, np.empty(capacity, np.int64)
        self._met.first_rows[: len(known)] = known


class _DirectSlots(Bundle):
    """A slot for every key that is possible, which holds its code + 1 once it has been met."""

    slots: Items
    shift: Integer
    """The low bits of an index that its partition stands for, or None."""
    far: bool

    def slot(self, reader: KeyReader, row: Value) -> Any:
        (index,) = reader.key(row)
        return index if self.shift is None else index >> self.shift


@kernel
def _code_directly(
    table: _DirectSlots, met: _Met, keys: KeySource, start: Value, stop: Value, codes: Buffer
) -> Value:
    for first, last, reader in key_stretches(keys, start, stop):
        for row in each(first, last):
            if table.far:
                table.slots.prefetch(table.slot(reader, least(row + _AHEAD, last - 1)))
            slot = table.slot(reader, row)
            with when(~slot.below(table.slots.size), likely=False):
                finish(_OUT_OF_RANGE)
            entry = Variable(table.slots[slot])
            with when(entry.value == 0, likely=False):
                table.slots[slot] = entry.value = met.add(reader.number(row), row)
            codes[row - start] = entry.value - 1
    return stop


class DirectTable(KeyTable):
    """For `IndexedKeys`, which need no hash."""

    def __init__(self, possible: int, capacity: int, partition_bits: int = 0) -> None:
        slots = np.zeros((possible >> partition_bits) + 1, np.uint32)
        super().__init__(min(capacity, len(slots)))
        self._slots = _DirectSlots(slots, partition_bits or None, slots.nbytes > CACHED_BYTES)

    def _code_until_full(self, keys: KeySource, start: int, stop: int, codes: Array) -> int:
        reached = _code_directly(self._slots, self._met, keys, start, stop, codes)
        if reached == _OUT_OF_RANGE:
            raise OutOfRange
        return reached


class _HashSlots(Bundle):
    """Open addressing. A slot holds a code + 1, or 0 if it is free, and then a key."""

    storages: tuple[Storage, ...]
    slots: Items
    shift: Integer
    """What leaves as many bits of a hash as number the slots."""
    far: bool

    @property
    def width(self) -> int:
        return 1 + key_width(self.storages)

    def home(self, key: Sequence[Value]) -> Any:
        return home_slot(self.storages, key, self.shift)

    def at(self, place: Value) -> Any:
        return self.slots.after(place * self.width)

    def following(self, place: Value) -> Any:
        return (place + 1) & (Value(-1) >> self.shift)


class _Coder:
    """Finds rows in a hash table, in a kernel. Row r's code goes to codes[r]."""

    def __init__(self, table: _HashSlots, met: _Met, codes: Buffer) -> None:
        self._table, self._met, self._codes = table, met, codes
        self._has_long = any(map(may_be_long, table.storages))

    def _find(self, reader: KeyReader, row: Value, home: Value, key: Sequence[Value]) -> None:
        table, place, entry = self._table, Variable(home), Variable(0)
        with loop() as leave:
            slot = table.at(place.value)
            entry.value = slot[0]
            with when(entry.value == 0, likely=False):
                slot[0] = entry.value = self._met.add(reader.number(row), row)
                for at, word in enumerate(key, 1):
                    slot[at] = word
                leave()
            leave(is_same_key(table.storages, slot.after(1), key), likely=True)
            place.value = table.following(place.value)
        self._codes[row] = entry.value - 1

    def _find_short(self, reader: ChunkKeys, row: Value, leave: Callable[..., None]) -> None:
        """Code a row in half the steps, or leave unless its text is short and in its home slot."""
        words = reader.short_words(row, leave)
        slot = self._table.at(self._table.home(words))
        for at, word in enumerate(words, 1):
            leave(slot[at] != word, likely=False)
        leave(slot[0] == 0, likely=False)
        self._codes[row] = slot[0] - 1

    def row_by_row(self, reader: KeyReader, first: Value, last: Value) -> None:
        row = Variable(first)
        with loop() as done:
            if self._has_long and isinstance(reader, ChunkKeys):
                with loop() as leave:
                    done(row.value >= last, likely=False)
                    self._find_short(reader, row.value, leave)
                    row.value += 1
            done(row.value >= last, likely=False)
            key = reader.key(row.value)
            self._find(reader, row.value, self._table.home(key), key)
            row.value += 1

    def tile_by_tile(self, reader: KeyReader, first: Value, last: Value) -> None:
        """Fetch a tile's slots, then any long texts to compare, and only then look at them."""
        table, width = self._table, self._table.width
        located = Buffer.local(_TILE * width, np.int64)
        """Each row's home slot, then its key."""
        for tile in each(first, last, _TILE):
            end = least(tile + _TILE, last)
            for row in each(tile, end):
                key = reader.key(row)
                home = table.home(key)
                table.at(home).prefetch(0)
                for at, word in enumerate([home, *key]):
                    located[(row - tile) * width + at] = word
            for row in each(tile, end) if self._has_long else ():
                found = located.after((row - tile) * width)
                for at in range(1 + n_words(table.storages), width):
                    with when(found[at] != 0):
                        for text in (found[at], table.at(found[0])[at]):
                            Buffer.at(text, 0, np.uint8).prefetch(0)
                            Buffer.at(text, 0, np.uint8).prefetch(48)
            for row in each(tile, end):
                home, *key = (located[(row - tile) * width + at] for at in range(width))
                self._find(reader, row, home, key)


@kernel
def _code_by_hash(
    table: _HashSlots, met: _Met, keys: KeySource, start: Value, stop: Value, codes: Buffer
) -> Value:
    coder = _Coder(table, met, codes.after(-start))
    for first, last, reader in key_stretches(keys, start, stop):
        (coder.tile_by_tile if table.far else coder.row_by_row)(reader, first, last)
    return stop


@kernel
def _rehash(old: Buffer, table: _HashSlots) -> None:
    for source in each(0, old.size, table.width):
        with when(old[source] != 0):
            words = [old[source + at] for at in range(table.width)]
            place = Variable(table.home(words[1:]))
            with loop() as leave:
                leave(table.at(place.value)[0] == 0)
                place.value = table.following(place.value)
            for at, word in enumerate(words):
                table.at(place.value)[at] = word


class HashTable(KeyTable):
    def __init__(
        self,
        storages: tuple[Storage, ...],
        capacity: int,
        zeros: Callable[..., Array] = aligned_zeros,
        is_cold: bool = False,
    ) -> None:
        """A table `is_cold` if it has few rows for each key before other tables evict it."""
        super().__init__(capacity)
        self._zeros, self._is_cold = zeros, is_cold
        self._slots = self._free_slots(storages)

    def _free_slots(self, storages: tuple[Storage, ...]) -> _HashSlots:
        count = 3 * self.capacity // 2 + 1
        if not self._is_cold:  # where there is room, nearly every key is then in its home slot
            count = max(2 * count, min(_SPARSENESS * self.capacity, _MOST_SPARSE_SLOTS))
        bits = (count - 1).bit_length()
        slots = self._zeros((1 + key_width(storages)) << bits, dtype=np.int64)
        far = self._is_cold or min(slots.nbytes, 64 * self.capacity) > CACHED_BYTES
        return _HashSlots(storages, slots, 64 - bits, far)

    def _code_until_full(self, keys: KeySource, start: int, stop: int, codes: Array) -> int:
        return _code_by_hash(self._slots, self._met, keys, start, stop, codes)

    def _grow(self, capacity: int) -> None:
        super()._grow(capacity)
        old, self._slots = self._slots, self._free_slots(self._slots.storages)
        _rehash(old.slots, self._slots)
