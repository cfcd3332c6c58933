"""Pack each row's keys into a few 64-bit words that compare and sort as the keys do.

Integer keys share words as the digits of a mixed-radix number. Text takes whole words, padded
with zeros and ended by its length. Missing keys get the greatest digit, so they sort last.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from r2frame._engine.data import memory
from r2frame._engine.data.columns import (
    ADDRESS,
    FLOAT,
    OFFSETS,
    SIGNED,
    SIZE,
    TEXT,
    TEXT_SIZE,
    VIEWS,
    Column,
)
from r2frame._engine.data.reading import (
    CHUNK_FIELDS,
    ColumnSet,
    block_rows,
    chunk_at,
    fill_nulls,
    item_at,
    read,
    read_floats,
)
from r2frame._engine.keys.ranking import ranks
from r2frame._engine.machine.jit import BLOCK, Array, helper, inlined, kernel, routine
from r2frame._engine.machine.primitives import address_of, byte_swap, call, unaligned_word, view
from r2frame._engine.machine.threads import Span, for_each_morsel, run, split

_SAMPLED_BLOCKS = 16
_MOST_TEXT_WORDS = 16
_WORD = 1 << 64
_SIGN = 1 << 63
_INLINE = 12
"""A string view holds this many bytes itself."""

# A field turns one column into a digit of one word, or into whole words. Its _PACKER is a routine
# that returns whether a row lies outside the range that the field was made for.
_PACKER, _COLUMN, _FIRST_WORD, _WORDS, _SHIFT, _MASK, _MOST, _RADIX, _NULL_DIGIT, _FIELD = range(10)
_Packer = Callable[[int, int, int, int, int, int], int]


class OutsideSample(Exception):
    """A key does not fit a packing that was planned on a sample of the rows."""


@kernel
def _survey(
    table: Array, row: int, stop: int, gap: int, shifts: Array, ranges: Array, spare: Array
) -> None:
    """Widen each column's range to its shifted integers or its text lengths."""
    while row < stop:
        n = block_rows(table, row, stop)
        for column in range(len(shifts)):
            values = view(read(chunk_at(table, column, row), row, n, address_of(spare)), n, shifts)
            shift, low, high = shifts[column], ranges[column, 0], ranges[column, 1]
            if shift == 1:
                fill_nulls(chunk_at(table, column, row), row, n, address_of(spare), -1)
            for i in range(n):
                value = values[i] + shift
                low = value if value < low else low
                high = value if value > high else high
            ranges[column, 0], ranges[column, 1] = low, high
        row += n + gap


def _integer_packer() -> _Packer:
    def pack(place: int, plan: int, row: int, n: int, words: int, scratch: int) -> int:
        chunk, field = view(place, CHUNK_FIELDS, np.int64), view(plan, _FIELD, np.uint64)
        values, out = view(read(chunk, row, n, scratch), n, field), view(words, n, field)
        shift, mask, radix, most = field[_SHIFT], field[_MASK], field[_RADIX], np.uint64(0)
        digits = view(scratch + 8 * BLOCK, n, field) if radix else out
        for i in range(n):
            digit = digits[i] = (values[i] + shift) & mask
            most = digit if digit > most else most
        fill_nulls(chunk, row, n, address_of(digits), np.int64(field[_NULL_DIGIT]))
        for i in range(n if radix else 0):
            out[i] = out[i] * radix + digits[i]
        return int(most > field[_MOST])

    return pack


def _float_packer() -> _Packer:
    def pack(place: int, plan: int, row: int, n: int, words: int, scratch: int) -> int:
        chunk, out = view(place, CHUNK_FIELDS, np.int64), view(words, n, np.uint64)
        found = read_floats(chunk, row, n, view(scratch, n, np.float64))
        floats, bits = view(found, n, np.float64), view(found, n, np.uint64)
        for i in range(n):
            word = ~bits[i] if floats[i] < 0 else bits[i] | np.uint64(_SIGN)  # -0.0 joins 0.0
            out[i] = word if floats[i] == floats[i] else ~np.uint64(0)
        return 0

    return pack


@inlined
def _text_word(raw: np.uint64, held: int, end: int) -> np.uint64:
    """The first `held` of eight bytes, as an integer that sorts as they do, with `end` last."""
    padding = np.uint64(0) if held >= 8 else ~np.uint64(0) >> np.uint64(8 * held if held > 0 else 0)
    return np.uint64((byte_swap(raw) & ~padding) | np.uint64(end))


@inlined
def _pack_inline(chunk: Array, row: int, n: int, words: Array, count: int) -> int:
    """Pack one or two words from string views alone. Returns the greatest length."""
    views, longest = view(chunk[ADDRESS] + 16 * item_at(chunk, row), 2 * n, words), 0
    half, end = np.uint64(32), 0xFF if count == 1 else 0
    for i in range(n):
        low, high = views[2 * i], views[2 * i + 1]
        length: Any = np.int64(low) & 0x7FFFFFFF
        words[i] = _text_word((low >> half) | (high << half), length, length & end)
        longest = length if length > longest else longest
    for i in range(n if count == 2 else 0):
        length = np.int64(views[2 * i]) & 0x7FFFFFFF
        words[BLOCK + i] = _text_word(views[2 * i + 1] >> half, length - 8, length)
    return longest


@inlined
def _locate_views(chunk: Array, at: int, lengths: Array, size: int, places: Array) -> bool:
    """Find each text's address. Returns whether `size` bytes can be read at all of them."""
    views = view(chunk[ADDRESS], 4 * chunk[SIZE], np.int32)
    buffers = view(chunk[TEXT], chunk[TEXT_SIZE], np.int64)
    room = 16 * (at + len(places) - 1) + 4 + size <= 16 * chunk[SIZE]
    for i in range(len(places)):
        places[i] = chunk[ADDRESS] + 16 * (at + i) + 4
        if lengths[i] > _INLINE:
            buffer = np.uint64(2 * views[np.uint64(4 * (at + i) + 2)])
            offset = views[np.uint64(4 * (at + i) + 3)]
            places[i] = buffers[buffer] + offset
            room &= offset + size <= buffers[buffer + np.uint64(1)]
    return bool(room)


def _text_packer(offset: Any, views: bool) -> _Packer:
    def pack(place: int, plan: int, row: int, n: int, words: int, scratch: int) -> int:
        chunk, count = view(place, CHUNK_FIELDS, np.int64), view(plan, _FIELD, np.int64)[_WORDS]
        out, longest = view(words, count * BLOCK, np.uint64), _INLINE + 1
        if views and count <= 2:
            longest = _pack_inline(chunk, row, n, out, count)
        if longest > min(_INLINE, 8 * count - 1):
            at, lengths = item_at(chunk, row), view(read(chunk, row, n, scratch), n, np.int64)
            places, longest = view(scratch + 8 * BLOCK, n, np.int64), 0
            fill_nulls(chunk, row, n, scratch, 0)
            if views:
                room = _locate_views(chunk, at, lengths, 8 * count, places)
            else:
                offsets = view(chunk[ADDRESS], chunk[SIZE], offset)
                for i in range(n):
                    places[i] = chunk[TEXT] + offsets[np.uint64(at + i)]
                room = places[n - 1] + 8 * count <= chunk[TEXT] + chunk[TEXT_SIZE]
            for j in range(count):
                own, end = view(words + 8 * BLOCK * j, n, np.uint64), 0xFF * (j == count - 1)
                for i in range(n):
                    if room or lengths[i] >= 8 * j + 8:
                        own[i] = unaligned_word(places[i] + 8 * j)
                    else:  # near the end of a buffer, a whole word would read past it
                        own[i] = _last_bytes(places[i] + 8 * j, lengths[i] - 8 * j)
                for i in range(n):
                    own[i] = _text_word(own[i], lengths[i] - 8 * j, lengths[i] & end)
                    longest = lengths[i] if lengths[i] > longest else longest
        for j in range(count):
            fill_nulls(chunk, row, n, words + 8 * BLOCK * j, -1)
        return int(longest >= 8 * count)

    return pack


@helper
def _last_bytes(place: int, count: int) -> np.uint64:
    word = np.uint64(0)
    while count > 0:
        count -= 1
        word = (word << np.uint64(8)) | view(place + count, 1, np.uint8)[0]
    return word


@helper
def pack_block(table: Array, fields: Array, row: int, n: int, words: Array, scratch: Array) -> bool:
    """Write word j of row `row + i` to words[j, i]. Returns whether all keys fit."""
    for f in range(len(fields)):
        chunk, out = chunk_at(table, fields[f, _COLUMN], row), words[fields[f, _FIRST_WORD]]
        place, plan = address_of(chunk), address_of(fields[f])
        if call(fields[f, _PACKER], (place, plan, row, n, address_of(out), address_of(scratch))):
            return False
    return True


@kernel
def _pack_rows(
    table: Array, fields: Array, row: int, stop: int, out: Array, words: Array, scratch: Array
) -> None:
    while row < stop:
        n = block_rows(table, row, stop)
        pack_block(table, fields, row, n, words, scratch)
        flat, count = view(address_of(out[row]), n * len(words), out), len(words)
        for j in range(count):
            for i in range(n):
                flat[np.uint64(i * count + j)] = words[j, i]
        row += n


def _order_shift(key: Column) -> int:
    """What to add to a key's integers so that they sort as unsigned ones."""
    if key.kind >= OFFSETS:
        return 1  # a null's length is -1
    return _SIGN - key.least_is_missing if key.kind == SIGNED else 0


class Packing:
    """How some key columns, of at least one row, are laid out in words.

    A plan made from a `sample` of many rows saves a pass over them, but a key may not fit it.
    """

    def __init__(self, keys: Sequence[Column], sample: bool = False) -> None:
        self.rows = len(keys[0])
        self._sampled = sample and self.rows > 4 * _SAMPLED_BLOCKS * BLOCK
        self.keys = ColumnSet(keys, keys=True)
        ranges = self._ranges()
        long = [
            key.kind >= OFFSETS and high > 8 * _MOST_TEXT_WORDS
            for key, (_, high) in zip(keys, ranges, strict=True)
        ]
        if any(long):
            keys = [ranks(k.source) if rank else k for k, rank in zip(keys, long, strict=True)]
            self.keys = ColumnSet(keys, keys=True)
            ranges = self._ranges()

        self.n_words = 0
        self.distinct = _WORD
        """How many values the last word can take."""
        self._fields: list[tuple[int, ...]] = []
        for column, (key, (low, high)) in enumerate(zip(keys, ranges, strict=True)):
            if key.kind == FLOAT:
                self._add_words(routine(_float_packer), column, 1)
            elif key.kind >= OFFSETS:
                offset = np.int32 if key.width == 4 else np.int64
                packer = routine(_text_packer, offset, key.kind == VIEWS)
                self._add_words(packer, column, max(1, -(-high // 8)))
            else:
                self._add_integer(column, key, low, high)
        self.fields = np.array(self._fields, np.uint64).view(np.int64)

    def _ranges(self) -> list[list[int]]:
        shifts = np.array([_order_shift(key) for key in self.keys.columns], np.uint64)

        def survey(span: Span, gap: int = 0) -> Array:
            ranges = np.array([(_WORD - 1, 0)] * len(shifts), np.uint64)
            spare = np.empty(BLOCK, np.int64)
            _survey(self.keys.table, span.start, span.stop, gap, shifts, ranges, spare)
            return ranges

        if self._sampled:
            ranges = survey(Span(0, self.rows), self.rows // _SAMPLED_BLOCKS)
            others = [survey(Span(self.rows - BLOCK, self.rows))]
        else:
            ranges, *others = run(survey, split(self.rows, cost=0.25))
        for other in others:
            ranges[:, 0] = np.minimum(ranges[:, 0], other[:, 0])
            ranges[:, 1] = np.maximum(ranges[:, 1], other[:, 1])
        found: list[list[int]] = ranges.tolist()
        return found

    def _add_words(self, packer: int, column: int, count: int) -> None:
        self._fields.append((packer, column, self.n_words, count, 0, 0, 0, 0, 0))
        self.n_words, self.distinct = self.n_words + count, _WORD

    def _add_integer(self, column: int, key: Column, low: int, high: int) -> None:
        if self._sampled:  # leave room for what the sample missed
            margin = _WORD if high - low > 1 << 32 else (high - low) // 4 + 1
            low, high = max(low - margin, 0), min(high + margin, _WORD - 1)
        radix = high - low + 1 + key.nullable
        if radix > _WORD:  # no digit is left for null, so it takes one of its own
            self._add_digit(column, 0, 0, 0, 2)
        shift = (_order_shift(key) - low) % _WORD
        self._add_digit(column, shift, _WORD - 1, high - low, min(radix, _WORD))

    def _add_digit(self, column: int, shift: int, mask: int, most: int, radix: int) -> None:
        shares_word = self.distinct * radix < _WORD
        self.n_words += not shares_word
        self.distinct = self.distinct * radix if shares_word else radix
        place = (routine(_integer_packer), column, self.n_words - 1, 1)
        self._fields.append((*place, shift, mask, most, radix * shares_word, radix - 1))

    def workspace(self) -> tuple[Array, Array]:
        """The `words` and `scratch` of `pack_block`."""
        return np.empty((self.n_words, BLOCK), np.uint64), np.empty((2, BLOCK), np.int64)

    def all_words(self) -> Array:
        out = memory.empty(self.rows, self.n_words, dtype=np.uint64)

        def pack(start: int, stop: int) -> None:
            _pack_rows(self.keys.table, self.fields, start, stop, out, *self.workspace())

        for_each_morsel(pack, self.rows)
        return out
