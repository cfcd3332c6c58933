"""One thread's table from packed keys to codes 0, 1, 2... in order of first appearance."""

import numpy as np

from r2frame._engine.jit import BLOCK, Array, helper, inlined, kernel
from r2frame._engine.key_words import OutsideSample, Packing, pack_block
from r2frame._engine.primitives import address_of, prefetch
from r2frame._engine.reading import block_rows
from r2frame._engine.threads import MORSEL, Span

_MOST_DIRECT_SLOTS = 1 << 24
_SPREAD = 0x9E3779B97F4A7C15
_AHEAD = 48
CODE_PADDING = 32
"""Room after a buffer of codes, so that kernels can look ahead without a check."""
_NO_CODE = 0xFFFFFFFF


@inlined
def _mix(state: np.uint64, word: np.uint64) -> np.uint64:
    # Folding the halves around each product keeps patterned keys apart.
    state ^= word
    state = (state ^ (state >> np.uint64(32))) * np.uint64(_SPREAD)
    return (state ^ (state >> np.uint64(29))) * np.uint64(_SPREAD)


@inlined
def _slot(state: np.uint64, slots: Array) -> np.uint64:
    return ((state >> np.uint64(32)) * np.uint64(len(slots))) >> np.uint64(32)


@inlined
def _next_slot(slot: np.uint64, slots: Array) -> np.uint64:
    return (slot + np.uint64(1)) & np.uint64(len(slots) - 1)


@kernel
def _rehash(keys: Array, slots: Array, homes: Array) -> None:
    for first in range(0, len(keys), BLOCK):
        n = min(BLOCK, len(keys) - first)
        for i in range(n):
            state = np.uint64(0)
            for j in range(keys.shape[1]):
                state = _mix(state, keys[first + i, j])
            homes[i] = _slot(state, slots)
            prefetch(address_of(slots[homes[i]]))
        for i in range(n):
            slot = homes[i]
            while slots[slot, 0]:
                slot = _next_slot(slot, slots)
            slots[slot, 0] = first + i + 1
            for j in range(keys.shape[1]):
                slots[slot, j + 1] = keys[first + i, j]


@helper
def _guess(words: Array, homes: Array, slots: Array, codes: Array) -> None:
    """Give each row the code in its home slot if that holds its key.

    No loop here branches on the data, so the processor overlaps their cache misses.
    """
    n = len(codes)
    for j in range(len(words)):
        for i in range(n):
            homes[i] = _mix(homes[i] if j else np.uint64(0), words[j, i])
    for i in range(n):
        homes[i] = _slot(homes[i], slots)
    base, stride = address_of(slots), slots.strides[0]
    for i in range(n):
        prefetch(base + stride * np.int64(homes[i + _AHEAD]))
        slot = slots[homes[i]]
        codes[i] = np.int64(slot[0] * np.uint64(slot[1] == words[0, i])) - 1
    for j in range(1, len(words)):
        for i in range(n):
            codes[i] |= np.uint32(-np.int64(slots[homes[i], j + 1] != words[j, i]))


@inlined
def _probe(words: Array, at: np.uint64, slot: np.uint64, slots: Array) -> np.uint64:
    """The slot that holds a row's key, or the empty one where it belongs."""
    while slots[slot, 0]:
        j = 0
        while j < len(words) and slots[slot, j + 1] == words[j, at]:
            j += 1
        if j == len(words):
            break
        slot = _next_slot(slot, slots)
    return slot


@kernel
def _code_rows(
    table: Array,
    fields: Array,
    row: int,
    stop: int,
    out: Array,
    direct: Array,
    slots: Array,
    keys: Array,
    first_rows: Array,
    size: int,
    complete: bool,
    words: Array,
    scratch: Array,
    homes: Array,
) -> tuple[int, int]:
    """Code rows until `stop` or a full table. Returns the row reached, or -1 if a key does not
    fit its packing, and the table's size.

    `direct`, unless empty, holds each word's code + 1. Otherwise a slot holds that and its key.
    """
    start, misses = row, scratch[0]
    while row < stop:
        n = block_rows(table, row, stop)
        if size + n > len(keys) and not complete:
            break
        if not pack_block(table, fields, row, n, words, scratch):
            return -1, size
        codes = out[row - start : row - start + n]
        if len(direct):
            for i in range(n):
                codes[i] = direct[words[0, i]] - np.uint32(1)
        else:
            _guess(words, homes, slots, codes)
        highest, unknown = np.uint32(0), 0
        for i in range(n):
            highest = codes[i] if codes[i] > highest else highest
        for i in range(n if highest == _NO_CODE else 0):
            misses[np.uint64(unknown)] = i
            unknown += codes[i] == _NO_CODE
        for miss in range(unknown):
            at = np.uint64(misses[miss])
            if len(direct):
                entry = np.int64(direct[words[0, at]]) or size + 1
                direct[words[0, at]] = entry
            else:
                slot = slots[_probe(words, at, homes[at], slots)]
                entry = slot[0] = np.int64(slot[0]) or size + 1
            if entry > size:
                first_rows[size] = row + misses[miss]
                for j in range(len(words)):
                    keys[size, j] = words[j, at]
                    if not len(direct):
                        slot[j + 1] = words[j, at]
                size += 1
            codes[at] = entry - 1
        row += n
    return row, size


class KeyTable:
    """Codes the rows of one span. Keys of a narrow range index a table without a hash."""

    def __init__(self, packing: Packing, span: Span) -> None:
        self.span, self.size, self._packing, self._reached = span, 0, packing, 0
        rows = len(span)
        limit = min(_MOST_DIRECT_SLOTS, 4 * rows + BLOCK)
        is_narrow = packing.n_words == 1 and packing.distinct <= limit
        self._direct = np.zeros(packing.distinct if is_narrow else 0, np.uint32)
        self._allocate(min(rows, 4 * BLOCK))
        self._codes = np.empty(min(rows, MORSEL) + CODE_PADDING, np.uint32)
        self._homes = np.empty(BLOCK + _AHEAD, np.uint64)
        self._workspace = packing.workspace()

    @property
    def keys(self) -> Array:
        return self._keys[: self.size]

    @property
    def first_rows(self) -> Array:
        return self._first_rows[: self.size]

    def code(self, start: int, stop: int) -> Array:
        """The codes of a morsel, valid until the next call."""
        packing, row, complete = self._packing, start, stop <= self._reached
        self._reached = max(self._reached, stop)
        while True:
            row, self.size = _code_rows(
                *(packing.keys.table, packing.fields, row, stop, self._codes[row - start :]),
                *(self._direct, self._slots, self._keys, self._first_rows, self.size, complete),
                *(*self._workspace, self._homes),
            )
            if row == stop:
                return self._codes[: stop - start]
            if row < 0:
                raise OutsideSample
            self._grow(row - self.span.start)

    def _allocate(self, capacity: int) -> None:
        n_words = self._packing.n_words
        self.capacity = capacity
        self._keys = np.empty((capacity, n_words), np.uint64)
        self._first_rows = np.empty(capacity, np.int64)
        # Small tables can afford to be sparse, and then nearly every key is in its home slot.
        sparsity = 8 if capacity < len(self.span) and capacity <= 1 << 14 else 2
        n_slots = 0 if len(self._direct) else 1 << (sparsity * capacity - 1).bit_length()
        self._slots = np.zeros((n_slots, n_words + 1), np.uint64)

    def _grow(self, rows_seen: int) -> None:
        keys, first_rows, rows = self.keys, self.first_rows, len(self.span)
        needed = 0
        if rows_seen > MORSEL and self.size > 0.9 * rows_seen:  # few repeats: many keys are to come
            needed = min(rows, rows_seen**2 // (2 * (rows_seen - self.size) + 1))
        # Growing fourfold copies little, and memory that is never touched costs nothing.
        self._allocate(min(rows, max(needed, 4 * self.capacity)))
        self._keys[: self.size], self._first_rows[: self.size] = keys, first_rows
        if len(self._slots):
            _rehash(keys, self._slots, self._homes)
