"""One thread's table from packed keys to codes 0, 1, 2... in order of first appearance."""

import numpy as np

from r2frame._engine.jit import BLOCK, Array, address_of, helper, inlined, kernel, prefetch
from r2frame._engine.key_words import Packing, pack_block
from r2frame._engine.reading import block_rows
from r2frame._engine.threads import MORSEL, Span

_MOST_DIRECT_SLOTS = 1 << 24
_SPREAD = 0x9E3779B97F4A7C15
_AHEAD = 24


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
def _rehash(keys: Array, size: int, slots: Array) -> None:
    for entry in range(1, size + 1):
        state = np.uint64(0)
        for j in range(keys.shape[1]):
            state = _mix(state, keys[entry, j])
        slot = _slot(state, slots)
        while slots[slot]:
            slot = _next_slot(slot, slots)
        slots[slot] = entry


@helper
def _guess(words: Array, n: int, homes: Array, slots: Array, keys: Array, codes: Array) -> None:
    """Give each row the entry in its home slot if that holds its key, else 0.

    No loop here branches on the data, so the processor overlaps their cache misses.
    """
    for j in range(len(words)):
        for i in range(n):
            homes[i] = _mix(homes[i] if j else np.uint64(0), words[j, i])
    for i in range(n):
        homes[i] = _slot(homes[i], slots)
    for i in range(n):
        codes[i] = slots[homes[i]]
    for j in range(len(words)):
        for i in range(n):
            codes[i] &= np.uint32(-np.int64(keys[codes[i], j] == words[j, i]))


@kernel
def _code_rows(
    table: Array,
    fields: Array,
    row: int,
    stop: int,
    out: Array,
    direct: bool,
    slots: Array,
    keys: Array,
    first_rows: Array,
    size: int,
    words: Array,
    scratch: Array,
    hashes: Array,
) -> tuple[int, int]:
    """Code rows until `stop` or a full table. Returns the row reached and the table's size.

    Entries count from 1, so that an empty slot is 0. A row's code is its entry less 1.
    """
    start, misses = row, scratch[0]
    while row < stop:
        n = block_rows(table, row, stop)
        if size + n >= len(keys):
            break
        pack_block(table, fields, row, n, words, scratch)
        codes, homes = out[row - start : row - start + n], words[0] if direct else hashes
        if direct:
            for i in range(n):
                codes[i] = slots[homes[i]]
        else:
            _guess(words, n, homes, slots, keys, codes)
        unknown = 0
        for i in range(n):
            unknown += codes[i] == 0
        if unknown:
            unknown = 0
            for i in range(n):
                misses[np.uint64(unknown)] = i
                unknown += codes[i] == 0
        for miss in range(unknown):
            if miss + _AHEAD < unknown and not direct:
                ahead = slots[_next_slot(homes[np.uint64(misses[miss + _AHEAD])], slots)]
                prefetch(address_of(keys) + 8 * len(words) * np.int64(ahead))
            at = np.uint64(misses[miss])
            slot = homes[at]
            while slots[slot] and not direct:
                difference = np.uint64(0)
                for j in range(len(words)):
                    difference |= keys[slots[slot], j] ^ words[j, at]
                if not difference:
                    break
                slot = _next_slot(slot, slots)
            if not slots[slot]:
                size += 1
                slots[slot], first_rows[size] = size, row + misses[miss]
                for j in range(len(words)):
                    keys[size, j] = words[j, at]
            codes[at] = slots[slot]
        for i in range(n):
            codes[i] -= np.uint32(1)
        row += n
    return row, size


def next_capacity(capacity: int, needed: int, rows: int) -> int:
    """Grow fourfold, which copies little, but never past one group per row."""
    return max(needed, min(4 * capacity, rows))


class KeyTable:
    """Codes the rows of one span. Keys of a narrow range index the slots without a hash."""

    def __init__(self, packing: Packing, span: Span) -> None:
        self.span, self.size, self._packing = span, 0, packing
        rows = len(span)
        limit = min(_MOST_DIRECT_SLOTS, 4 * rows + BLOCK)
        self._direct = packing.n_words == 1 and packing.distinct <= limit
        capacity = min(rows, 4 * BLOCK)
        self._keys = np.zeros((capacity + 1, packing.n_words), np.uint64)
        self._first_rows = np.empty(capacity + 1, np.int64)
        self._slots = np.zeros(packing.distinct if self._direct else self._n_slots(), np.uint32)
        self._codes = np.empty(min(rows, MORSEL), np.uint32)
        self._workspace = (*packing.workspace(), np.empty(BLOCK, np.uint64))

    @property
    def keys(self) -> Array:
        return self._keys[1 : self.size + 1]

    @property
    def first_rows(self) -> Array:
        return self._first_rows[1 : self.size + 1]

    def code(self, start: int, stop: int) -> Array:
        """The codes of a morsel, valid until the next call."""
        packing, row = self._packing, start
        while True:
            row, self.size = _code_rows(
                packing.keys.table,
                packing.fields,
                row,
                stop,
                self._codes[row - start :],
                self._direct,
                self._slots,
                self._keys,
                self._first_rows,
                self.size,
                *self._workspace,
            )
            if row == stop:
                return self._codes[: stop - start]
            self._grow()

    def _n_slots(self) -> int:
        # Small tables can afford to be sparse, and then nearly every key is in its home slot.
        sparsity = 8 if len(self._keys) < 1 << 17 else 2
        return 1 << (sparsity * (len(self._keys) - 1) - 1).bit_length()

    def _grow(self) -> None:
        kept = self.size + 1
        capacity = next_capacity(len(self._keys) - 1, self.size + BLOCK, len(self.span))
        keys, first_rows = self._keys[:kept], self._first_rows[:kept]
        self._keys = np.empty((capacity + 1, keys.shape[1]), np.uint64)
        self._first_rows = np.empty(capacity + 1, np.int64)
        self._keys[:kept], self._first_rows[:kept] = keys, first_rows
        if not self._direct:
            self._slots = np.zeros(self._n_slots(), np.uint32)
            _rehash(self._keys, self.size, self._slots)
