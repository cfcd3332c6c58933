"""Sort rows by their keys, and find the runs of equal ones."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from r2frame._engine.data.columns import Column
from r2frame._engine.jit import Array, Buffer, Value, Variable, each, light_kernel, where
from r2frame._engine.keys.normalizing import normalize
from r2frame._engine.keys.radix import radix_sorted
from r2frame._engine.keys.segments import Segments
from r2frame._engine.machine.sizes import FEW_ROWS
from r2frame._engine.machine.threads import for_each_morsel

_MOST_WORDS = 2

_Field = tuple[int, int, int]
"""Adjacent bits of a key: their word, their distance from its low end, and their number."""


def sort_rows(keys: Sequence[Column]) -> Segments:
    """Group rows by some keys, in key order. The sort is stable.

    Each round sorts single integers, made of the next bits in which keys differ and of the row's
    position. Only rows that still tie with a different key go into another round.
    """
    if len(keys[0]) <= FEW_ROWS:
        return _sort_few(
            normalize(keys[0]) if len(keys) == 1 else np.vstack([*map(normalize, keys)])
        )
    words: list[Array] = []
    for key in keys:
        of_key = list(normalize(key))
        # A few long texts can differ in hundreds of bits. Beside other keys, their ranks are less.
        is_long = len(keys) > 1 and len(of_key) > _MOST_WORDS
        words += [_sort_words(of_key).group_of_item(np.uint64)] if is_long else of_key
    return _sort_words(words)


def _sort_words(words: list[Array]) -> Segments:
    heads = np.ones(len(words[0]) + 1, np.bool_)
    order, heads[:-1], fields = _sort_round(words, None, _varying_fields(words))
    while fields and len(places := _unsettled(words[fields[0][0] :], order, heads)):
        rows, runs = order[places], np.cumsum(heads[places], dtype=np.uint64) - np.uint64(1)
        moves, heads[places], fields = _sort_round(
            [word.take(rows) for word in words], runs, fields
        )
        order[places] = rows[moves]
    return Segments(order, heads.nonzero()[0])


def _sort_few(words: Array) -> Segments:
    order, heads = np.lexsort(words[::-1]), np.ones(words.shape[1] + 1, np.bool_)
    ordered = words.take(order, axis=1)
    np.logical_or.reduce(ordered[:, 1:] != ordered[:, :-1], out=heads[1:-1])
    return Segments(order, heads.nonzero()[0])


def _varying_bits(word: Array) -> int:
    def of_some(start: int, stop: int) -> tuple[int, int]:
        return np.bitwise_or.reduce(word[start:stop]), np.bitwise_and.reduce(word[start:stop])

    in_any, in_all = np.array(for_each_morsel(of_some, len(word), 0.25)).T
    return int(np.bitwise_or.reduce(in_any) ^ np.bitwise_and.reduce(in_all))


def _varying_fields(words: Sequence[Array]) -> list[_Field]:
    fields = []
    for at, word in enumerate(words):
        varying = _varying_bits(word)
        if varying >> 63 and int(word.max() - (low := word.min())) < 2**62:
            word -= low  # integers on both sides of zero differ in every bit
            varying = _varying_bits(word)
        spans = re.finditer("1+", f"{varying:064b}")
        fields += [(at, 64 - bits.end(), len(bits.group())) for bits in spans]
    return fields


def _unsettled(words: Sequence[Array], order: Array, heads: Array) -> Array:
    """The places in runs that hold more than one key."""
    tied = np.flatnonzero(~heads)
    rows, before = order.take(tied), order.take(tied - 1)
    differs = np.zeros(len(tied), np.bool_)

    def compare(start: int, stop: int) -> None:
        for word in words:
            differs[start:stop] |= word.take(rows[start:stop]) != word.take(before[start:stop])

    for_each_morsel(compare, len(tied), 4)
    if not differs.any():
        return tied[:0]
    is_second = heads[tied - 1]
    runs = np.cumsum(is_second)
    mixed = np.zeros(runs[-1] + 1, np.bool_)
    mixed[runs[differs]] = True
    unsettled, is_second = tied[mixed[runs]], is_second[mixed[runs]]
    return np.insert(unsettled, np.flatnonzero(is_second), unsettled[is_second] - 1)


@light_kernel
def _append_field(
    word: Buffer, shift: Value, width: Value, packed: Buffer, start: Value, stop: Value
) -> None:
    for row in each(start, stop):
        packed[row] = (packed[row] << width) | ((word[row] >> shift) & ~(Value(-1) << width))


@light_kernel
def _unpack(
    packed: Buffer, bits: Value, order: Buffer, heads: Buffer, start: Value, stop: Value
) -> None:
    previous = Variable(where(start > 0, packed[where(start > 0, start - 1, 0)] >> bits, -1))
    for at in each(start, stop):
        key = packed[at] >> bits
        heads[at], previous.value = (key != previous.value).to_int(), key
        order[at] = packed[at] - (key << bits)


def _leading(fields: list[_Field], room: int) -> tuple[list[_Field], list[_Field]]:
    """The fields that fit in some bits, the last of them perhaps in part, and the rest."""
    taken, rest = [], list(fields)
    while rest and room:
        word, shift, width = rest.pop(0)
        if width > room:
            rest.insert(0, (word, shift, width - room))
            shift, width = shift + width - room, room
        taken.append((word, shift, width))
        room -= width
    return taken, rest


def _sort_round(
    words: Sequence[Array], runs: Array | None, fields: list[_Field]
) -> tuple[Array, Array, list[_Field]]:
    """Sort within runs by the leading fields. Returns the order, its heads and the other fields."""
    rows = len(words[0])
    position_bits = (rows - 1).bit_length()
    run_bits = 0 if runs is None else int(runs[-1]).bit_length()
    taken, rest = _leading(fields, 64 - position_bits - run_bits)
    packed = np.empty(rows, np.uint64)

    def pack(start: int, stop: int) -> None:
        some = packed[start:stop]
        some[:] = 0 if runs is None else runs[start:stop]
        for word, shift, width in taken:
            _append_field(words[word], shift, width, packed, start, stop)
        some <<= position_bits
        some |= np.arange(start, stop, dtype=np.uint64)

    for_each_morsel(pack, rows)
    key_bits = run_bits + sum(width for _, _, width in taken)
    ordered, spare = radix_sorted(packed, key_bits, position_bits)
    heads = np.empty(rows, np.bool_)
    for_each_morsel(partial(_unpack, ordered, position_bits, spare, heads), rows, 0.5)
    return spare.view(np.int64), heads, rest
