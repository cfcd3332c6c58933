"""Pack each row's keys into a few 64-bit words that compare and sort as the keys do.

Integer keys share words as the digits of a mixed-radix number. Text takes whole words, padded
with zeros and ended by its length. Missing keys get the greatest digit, so they sort last.
"""

from collections.abc import Sequence

import numpy as np

from r2frame._engine.columns import (
    ADDRESS,
    FLOAT,
    KIND,
    OFFSETS,
    SIGNED,
    SIZE,
    TEXT,
    TEXT_SIZE,
    VIEWS,
    WIDTH,
    Column,
    ColumnSet,
)
from r2frame._engine.jit import BLOCK, Array, address_of, helper, kernel, text_word, view
from r2frame._engine.reading import (
    block_rows,
    chunk_at,
    fill_nulls,
    item_at,
    read_floats,
    read_integers,
)
from r2frame._engine.threads import Span, for_each_morsel, run, split

_MOST_TEXT_WORDS = 16
_WORD = 1 << 64
_SIGN = 1 << 63
_INLINE = 12
"""A string view holds this many bytes itself."""

# A field turns one column into a digit of one word (INTEGER, IS_NULL) or into whole words.
_INTEGER, _IS_NULL, _FLOAT, _TEXT = range(4)
_MODE, _COLUMN, _FIRST_WORD, _SHIFT, _RADIX, _NULL_DIGIT, _TEXT_WORDS = range(7)


@helper
def _read_lengths(chunk: Array, row: int, n: int, lengths: Array) -> None:
    """Each text's length in bytes, or -1 for null."""
    at = item_at(chunk, row)
    if chunk[KIND] == VIEWS:
        views = view(chunk[ADDRESS], 2 * chunk[SIZE], np.int64)
        for i in range(n):
            lengths[i] = views[np.uint64(2 * (at + i))] & 0x7FFFFFFF
    elif chunk[WIDTH] == 8:
        longs = view(chunk[ADDRESS], chunk[SIZE], np.int64)
        for i in range(n):
            lengths[i] = longs[np.uint64(at + i + 1)] - longs[np.uint64(at + i)]
    else:
        ints = view(chunk[ADDRESS], chunk[SIZE], np.int32)
        for i in range(n):
            lengths[i] = ints[np.uint64(at + i + 1)] - ints[np.uint64(at + i)]
    fill_nulls(chunk, row, n, lengths, -1)


@kernel
def _survey(table: Array, row: int, stop: int, shifts: Array, ranges: Array, spare: Array) -> None:
    """Widen each column's range to its shifted integers or its text lengths."""
    while row < stop:
        n = block_rows(table, row, stop)
        for column in range(len(shifts)):
            chunk, values = chunk_at(table, column, row), spare
            if chunk[KIND] == FLOAT:
                continue
            if chunk[KIND] >= OFFSETS:
                _read_lengths(chunk, row, n, spare)
            else:
                values = read_integers(chunk, row, n, spare)
            shift, low, high = shifts[column], ranges[column, 0], ranges[column, 1]
            for i in range(n):
                value = np.uint64(values[i]) + shift
                low = value if value < low else low
                high = value if value > high else high
            ranges[column, 0], ranges[column, 1] = low, high
        row += n


@helper
def _locate_text(chunk: Array, row: int, n: int, size: int, scratch: Array) -> bool:
    """Put each text's address in scratch[1]. Returns whether `size` bytes are there for all."""
    at, lengths, places, room = item_at(chunk, row), scratch[0], scratch[1], True
    if chunk[KIND] == VIEWS:
        views = view(chunk[ADDRESS], 4 * chunk[SIZE], np.int32)
        buffers = view(chunk[TEXT], chunk[TEXT_SIZE], np.int64)
        for i in range(n):
            places[i] = chunk[ADDRESS] + 16 * (at + i) + 4
        room = 16 * (at + n - 1) + 4 + size <= 16 * chunk[SIZE]
        if size > _INLINE and len(buffers):
            for i in range(n):
                if lengths[i] > _INLINE:
                    buffer = np.uint64(2 * views[np.uint64(4 * (at + i) + 2)])
                    offset = views[np.uint64(4 * (at + i) + 3)]
                    places[i] = buffers[buffer] + offset
                    room &= offset + size <= buffers[buffer + np.uint64(1)]
        return room
    if chunk[WIDTH] == 8:
        longs = view(chunk[ADDRESS], chunk[SIZE], np.int64)
        for i in range(n):
            places[i] = chunk[TEXT] + longs[np.uint64(at + i)]
    else:
        ints = view(chunk[ADDRESS], chunk[SIZE], np.int32)
        for i in range(n):
            places[i] = chunk[TEXT] + ints[np.uint64(at + i)]
    room = places[n - 1] + size <= chunk[TEXT] + chunk[TEXT_SIZE]
    return room


@helper
def _pack_text(chunk: Array, row: int, n: int, words: Array, scratch: Array) -> None:
    lengths, places, ones = scratch[0], scratch[1], ~np.uint64(0)
    _read_lengths(chunk, row, n, lengths)
    room = _locate_text(chunk, row, n, 8 * len(words), scratch)
    for j in range(len(words)):
        out = words[j]
        for i in range(n):
            if room or lengths[i] >= 8 * j + 8:
                out[i] = text_word(places[i] + 8 * j)
            else:  # near the end of a buffer, a whole word would read past it
                text, word = view(places[i], lengths[i], np.uint8), np.uint64(0)
                for k in range(8 * j, lengths[i]):
                    word |= np.uint64(text[k]) << np.uint64(56 - 8 * (k & 7))
                out[i] = word
        last = ones if j == len(words) - 1 else np.uint64(0)
        for i in range(n):
            held = lengths[i] - 8 * j
            padding = np.uint64(0) if held >= 8 else ones >> np.uint64(8 * held if held > 0 else 0)
            word = (out[i] & ~padding) | (np.uint64(lengths[i]) & last)
            out[i] = ones if lengths[i] < 0 else word


@helper
def pack_block(table: Array, fields: Array, row: int, n: int, words: Array, scratch: Array) -> None:
    """Write word j of row `row + i` to words[j, i]."""
    for f in range(len(fields)):
        field = fields[f]
        chunk, first = chunk_at(table, np.int64(field[_COLUMN]), row), np.int64(field[_FIRST_WORD])
        out, digits, mode = words[first], scratch[0], np.int64(field[_MODE])
        if mode == _TEXT:
            _pack_text(chunk, row, n, words[first : first + np.int64(field[_TEXT_WORDS])], scratch)
        elif mode == _FLOAT:
            floats = read_floats(chunk, row, n, view(address_of(digits), n, np.float64), scratch[1])
            bits, sign = view(address_of(floats), n, np.uint64), np.uint64(_SIGN)
            for i in range(n):
                word = ~bits[i] if floats[i] < 0 else bits[i] | sign  # -0.0 joins 0.0
                out[i] = word if floats[i] == floats[i] else ~np.uint64(0)
        else:
            values, shift = read_integers(chunk, row, n, scratch[1]), np.int64(field[_SHIFT])
            radix, keep = field[_RADIX], -1 if mode == _INTEGER else 0
            if radix == 0:  # the word's first digit
                digits = view(address_of(out), n, np.int64)
            for i in range(n):
                digits[i] = (values[i] + shift) & keep
            fill_nulls(chunk, row, n, digits, np.int64(field[_NULL_DIGIT]))
            if radix != 0:
                for i in range(n):
                    out[i] = out[i] * radix + np.uint64(digits[i])


@kernel
def _pack_rows(
    table: Array, fields: Array, row: int, stop: int, out: Array, words: Array, scratch: Array
) -> None:
    while row < stop:
        n = block_rows(table, row, stop)
        pack_block(table, fields, row, n, words, scratch)
        for j in range(len(words)):
            for i in range(n):
                out[np.uint64(row + i), j] = words[j, i]
        row += n


def _order_shift(key: Column) -> int:
    """What to add to a key's integers so that they sort as unsigned ones."""
    if key.kind >= OFFSETS:
        return 1  # a null's length is -1
    return _SIGN - key.least_is_missing if key.kind == SIGNED else 0


class Packing:
    """How some key columns, of at least one row, are laid out in words."""

    def __init__(self, keys: Sequence[Column]) -> None:
        self.keys, self.rows = ColumnSet(keys), len(keys[0])
        ranges = self._ranges()
        long = [
            key.kind >= OFFSETS and high > 8 * _MOST_TEXT_WORDS
            for key, (_, high) in zip(keys, ranges, strict=True)
        ]
        if any(long):
            from r2frame._engine.ranking import ranks  # pyarrow.compute is slow to import

            keys = [ranks(k.source) if rank else k for k, rank in zip(keys, long, strict=True)]
            self.keys = ColumnSet(keys)
            ranges = self._ranges()

        self.n_words = 0
        self.distinct = _WORD
        """How many values the last word can take."""
        self._fields: list[tuple[int, ...]] = []
        for column, (key, (low, high)) in enumerate(zip(keys, ranges, strict=True)):
            if key.kind == FLOAT:
                self._add_words(_FLOAT, column, 1)
            elif key.kind >= OFFSETS:
                self._add_words(_TEXT, column, max(1, -(-high // 8)))
            else:
                shift, radix = (_order_shift(key) - low) % _WORD, high - low + 1 + key.nullable
                if radix > _WORD:
                    self._add_digit(_IS_NULL, column, 0, 2)
                self._add_digit(_INTEGER, column, shift, min(radix, _WORD))
        self.fields = np.array(self._fields, np.uint64)

    def _ranges(self) -> list[list[int]]:
        shifts = np.array([_order_shift(key) for key in self.keys.columns], np.uint64)

        def survey(span: Span) -> Array:
            ranges = np.array([(_WORD - 1, 0)] * len(shifts), np.uint64)
            spare = np.empty(BLOCK, np.int64)
            for start, stop in span.morsels(1 << 24):
                _survey(self.keys.table, start, stop, shifts, ranges, spare)
            return ranges

        ranges, *others = run(survey, split(self.rows, cost=0.25))
        for other in others:
            ranges[:, 0] = np.minimum(ranges[:, 0], other[:, 0])
            ranges[:, 1] = np.maximum(ranges[:, 1], other[:, 1])
        found: list[list[int]] = ranges.tolist()
        return found

    def _add_words(self, mode: int, column: int, count: int) -> None:
        self._fields.append((mode, column, self.n_words, 0, 0, 0, count))
        self.n_words, self.distinct = self.n_words + count, _WORD

    def _add_digit(self, mode: int, column: int, shift: int, radix: int) -> None:
        shares_word = self.distinct * radix < _WORD
        self.n_words += not shares_word
        self.distinct = self.distinct * radix if shares_word else radix
        word = self.n_words - 1
        self._fields.append((mode, column, word, shift, radix * shares_word, radix - 1, 1))

    def workspace(self) -> tuple[Array, Array]:
        """The `words` and `scratch` of `pack_block`."""
        return np.empty((self.n_words, BLOCK), np.uint64), np.empty((2, BLOCK), np.int64)

    def all_words(self) -> Array:
        out = np.empty((self.rows, self.n_words), np.uint64)

        def pack(start: int, stop: int) -> None:
            _pack_rows(self.keys.table, self.fields, start, stop, out, *self.workspace())

        for_each_morsel(pack, self.rows)
        return out
