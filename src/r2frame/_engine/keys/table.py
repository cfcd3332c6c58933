"""One thread's table from packed keys to codes 0, 1, 2... in order of first appearance."""

import numpy as np

from r2frame._engine.data import memory
from r2frame._engine.data.reading import block_rows, chunk_at, source_address
from r2frame._engine.keys.words import OutsideSample, Packing, pack_block
from r2frame._engine.machine.jit import BLOCK, Array, helper, inlined, kernel
from r2frame._engine.machine.primitives import address_of, keep_scalar, prefetch, unlikely, view
from r2frame._engine.machine.threads import MORSEL, Span

_MOST_DIRECT_SLOTS = 1 << 24
_SPREAD = 0x9E3779B97F4A7C15
_TILE = 64
_CACHED_KEYS = 4096
CODE_PADDING = 48
"""Room after a buffer of codes, so that kernels can look ahead without a check."""


@inlined
def _mix(state: np.uint64, word: np.uint64) -> np.uint64:
    return (state ^ word ^ ((state ^ word) >> np.uint64(32))) * np.uint64(_SPREAD)


@inlined
def _slot(state: np.uint64, slots: Array) -> np.uint64:
    # Folding the halves around a second product keeps patterned keys apart.
    state = (state ^ (state >> np.uint64(29))) * np.uint64(_SPREAD)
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


@inlined
def _look_up(
    words: Array, row: int, codes: Array, direct: Array, keys: Array, first_rows: Array, size: int
) -> int:
    """Code rows through a table that holds each word's code + 1. Returns the new size."""
    least = np.uint32(1)
    for i in range(len(codes)):
        codes[i] = direct[words[i]]
    for i in range(len(codes)):
        least = codes[i] if codes[i] < least else least
        codes[i] -= np.uint32(1)
    for i in range(0 if least else len(codes)):
        if not direct[words[i]]:
            keys[size, 0], first_rows[size] = words[i], row + i
            direct[words[i]] = size = size + 1
        codes[i] = direct[words[i]] - np.uint32(1)
    return size


@helper
def _find_homes(words: Array, n: int, slots: Array, homes: Array) -> None:
    last = len(words) - 1
    for j in range(last):
        for i in range(n):
            homes[i] = _mix(homes[i] if j else np.uint64(0), words[j, i])
    for i in range(n):
        homes[i] = _slot(_mix(homes[i] if last else np.uint64(0), words[last, i]), slots)


@inlined
def _probe(
    words: Array,
    n_words: int,
    row: int,
    codes: Array,
    homes: Array,
    slots: Array,
    keys: Array,
    first_rows: Array,
    size: int,
) -> int:
    """Code rows through slots that hold a code + 1 and then its key. Returns the new size."""
    base, stride = address_of(slots), 8 * (n_words + 1)
    for i in range(len(codes)):
        home = homes[i]
        while True:
            slot = view(base + stride * np.int64(home), n_words + 1, slots)
            entry, mismatch = slot[0], slot[1] ^ words[i]
            for j in range(1, n_words):
                mismatch |= slot[j + 1] ^ words[j * BLOCK + i]
                keep_scalar()
            if not unlikely(mismatch != 0 or entry == 0):
                break
            if entry == 0:
                for j in range(n_words):
                    slot[j + 1] = keys[size, j] = words[j * BLOCK + i]
                    keep_scalar()
                first_rows[size], size = row + i, size + 1
                slot[0] = entry = np.uint64(size)
                break
            home = _next_slot(home, slots)
        codes[i] = entry - np.uint64(1)
    return size


@inlined
def _prefetch_slots(places: Array, base: int, stride: int) -> None:
    for i in range(len(places)):
        prefetch(base + stride * np.int64(places[i]))
        if stride > 16:
            prefetch(base + stride * np.int64(places[i]) + stride - 8)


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
    """
    start, flat = row, view(address_of(words), words.size, words)
    places, base, stride = homes, address_of(slots), 8 * slots.shape[1]
    if len(direct):
        places, base, stride = flat, address_of(direct), 4
    while row < stop:
        n = block_rows(table, row, stop)
        if size + n > len(keys) and not complete:
            break
        if not pack_block(table, fields, row, n, words, scratch):
            return -1, size
        far = size > _CACHED_KEYS
        if not len(direct):
            _find_homes(words, n, slots, homes)
        chunk = chunk_at(table, 0, row)
        upcoming = source_address(chunk, row + n)
        step = min(source_address(chunk, row + n + 1) - upcoming, 16)
        # While a tile is coded, the next tile's slots and the next block's keys are fetched.
        for at in range(0, n, _TILE):
            end = min(at + _TILE, n)
            for line in range(step * _TILE // 64):
                prefetch(upcoming + step * at + 64 * line)
            if far:
                _prefetch_slots(places[end if at else 0 : min(end + _TILE, n)], base, stride)
            codes, tile = out[row - start + at : row - start + end], flat[at:]
            known = (homes[at:], slots, keys, first_rows, size)
            if len(direct):
                size = _look_up(tile, row + at, codes, direct, keys, first_rows, size)
            elif len(words) == 1:  # a constant count unrolls the loops over words
                size = _probe(tile, 1, row + at, codes, *known)
            else:
                size = _probe(tile, len(words), row + at, codes, *known)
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
        self._codes = memory.empty(min(rows, MORSEL) + CODE_PADDING, dtype=np.uint32)
        self._homes = np.empty(BLOCK, np.uint64)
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
        self._keys = memory.empty(capacity, n_words, dtype=np.uint64)
        self._first_rows = memory.empty(capacity, dtype=np.int64)
        # Small tables can afford to be sparse, and then nearly every key is in its home slot.
        sparsity = 8 if capacity < len(self.span) and capacity <= 1 << 14 else 2
        n_slots = 0 if len(self._direct) else 1 << (sparsity * capacity - 1).bit_length()
        self._slots = memory.zeros(n_slots, n_words + 1, dtype=np.uint64)

    def _grow(self, rows_seen: int) -> None:
        keys, first_rows, rows = self.keys, self.first_rows, len(self.span)
        # The repeats so far tell how many keys there would be if all were equally likely.
        expected = rows_seen**2 // (2 * (rows_seen - self.size) + 1)
        growth = 16 if 4 * self.capacity < expected else 4
        self._allocate(min(rows, growth * self.capacity))
        self._keys[: self.size], self._first_rows[: self.size] = keys, first_rows
        if len(self._slots):
            _rehash(keys, self._slots, self._homes)
