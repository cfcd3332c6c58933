"""Sort packed keys and find the runs of equal ones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from r2frame._engine.data import memory
from r2frame._engine.data.columns import Column
from r2frame._engine.keys.words import Packing
from r2frame._engine.machine.jit import Array, kernel
from r2frame._engine.machine.primitives import address_of, prefetch
from r2frame._engine.machine.threads import Span, for_each_morsel, run, split

_FEW = 2048
_AHEAD = 32


@dataclass(slots=True)
class Segments:
    """Items in groups: group g is order[starts[g] : starts[g + 1]], in the items' own order."""

    order: Array
    starts: Array

    @classmethod
    def whole(cls, items: int) -> "Segments":
        return cls(np.arange(items), np.array([0, items]))

    @classmethod
    def from_heads(cls, order: Array, heads: Array) -> "Segments":
        """`heads` is true where a group starts, and has one more item, true, for the end."""
        return cls(order, heads.nonzero()[0])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def firsts(self) -> Array:
        return self.order if len(self) == len(self.order) else self.order[self.starts[:-1]]

    def sizes(self) -> Array:
        sizes: Array = self.starts[1:] - self.starts[:-1]
        return sizes

    def group_of_item(self) -> Array:
        groups = np.empty(len(self.order), np.int64)
        groups[self.order] = np.repeat(np.arange(len(self)), self.sizes())
        return groups

    def select(self, chosen: Array) -> "Segments":
        """Only the groups where a mask is true."""
        sizes = self.sizes()
        return Segments(self.order[np.repeat(chosen, sizes)], offsets(sizes[chosen]))


def offsets(sizes: Array) -> Array:
    """Where each of some consecutive runs starts, then where the last ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def sort_rows(keys: Sequence[Column]) -> Segments:
    """Group rows by some keys, in key order."""
    if not len(keys[0]):
        return Segments(np.empty(0, np.int64), np.zeros(1, np.int64))
    return sort_words(Packing(keys).all_words())


def sort_words(words: Array) -> Segments:
    """A stable sort of the rows of a matrix.

    numpy sorts single integers with SIMD, many times faster than it finds an order. So each
    round sorts integers made of the next bits in which keys differ and the row's position.
    Only rows that still tie with a different key go into another round.
    """
    heads = np.ones(len(words) + 1, np.bool_)
    if len(words) <= _FEW:
        order = np.lexsort(words.T[::-1])
        ordered = words[order]
        (ordered[1:] != ordered[:-1]).any(axis=1, out=heads[1:-1])
        return Segments.from_heads(order, heads)

    fields = _varying_fields(words)
    order, heads[:-1], fields = _sort_round(words, None, fields)
    while fields:
        unsettled = np.zeros(len(words), np.bool_)
        for_each_morsel(partial(_mark_mixed_runs, words, order, heads, unsettled), len(words), 4)
        places = unsettled.nonzero()[0]
        if not len(places):
            break
        rows, runs = order[places], np.cumsum(heads[places], dtype=np.uint64) - np.uint64(1)
        moves, heads[places], fields = _sort_round(words.take(rows, axis=0), runs, fields)
        order[places] = rows[moves]
    return Segments.from_heads(order, heads)


_Field = tuple[int, int, int]
"""Adjacent bits of a key: their word, their distance from its low end, and their number."""


def _varying_fields(words: Array) -> list[_Field]:
    varying = np.zeros(words.shape[1], np.uint64)
    _find_varying_bits(words, varying)
    return [
        (word, 64 - bits.end(), len(bits.group()))
        for word, mask in enumerate(varying.tolist())
        for bits in re.finditer("1+", f"{mask:064b}")
    ]


def _sort_round(
    words: Array, runs: Array | None, fields: list[_Field]
) -> tuple[Array, Array, list[_Field]]:
    """Sort within runs by the leading fields. Returns the order, its heads and the other fields."""
    rows = len(words)
    position_bits = (rows - 1).bit_length()
    room = 64 - position_bits - (0 if runs is None else int(runs[-1]).bit_length())
    taken, fields = [], list(fields)
    while fields and room:
        word, shift, width = fields.pop(0)
        if width > room:
            fields.insert(0, (word, shift, width - room))
            shift, width = shift + width - room, room
        taken.append((word, shift, width))
        room -= width
    packed = memory.zeros(rows, dtype=np.uint64) if runs is None else runs
    plan, bits = np.array(taken, np.uint64).reshape(-1, 3), np.uint64(position_bits)
    for_each_morsel(lambda a, b: _pack_fields(words, plan, bits, a, b, packed), rows)

    spans = split(rows)
    run(lambda span: packed[span.start : span.stop].sort(), spans)
    while len(spans) > 1:
        packed, spans = _merge_pairs(packed, spans)
    heads = np.empty(rows, np.bool_)
    _unpack(packed, bits, heads)
    return packed.view(np.int64), heads, fields


def _merge_pairs(packed: Array, spans: list[Span]) -> tuple[Array, list[Span]]:
    merged = memory.empty(len(packed), dtype=packed.dtype)
    if len(spans) % 2:
        spans = [*spans, Span(len(packed), len(packed))]
    pairs = list(zip(spans[::2], spans[1::2], strict=True))

    def merge(pair: tuple[Span, Span]) -> None:
        _merge_sorted(packed, pair[0].start, pair[1].start, pair[1].stop, merged)

    run(merge, pairs)
    return merged, [Span(left.start, right.stop) for left, right in pairs]


@kernel
def _merge_sorted(items: Array, start: int, middle: int, stop: int, out: Array) -> None:
    # Working from both ends at once keeps two independent chains of comparisons in flight.
    left, right, left_end, right_end = start, middle, middle - 1, stop - 1
    low, high = start, stop - 1
    while left < left_end and right < right_end:
        a, b = items[np.uint64(left)], items[np.uint64(right)]
        c, d = items[np.uint64(left_end)], items[np.uint64(right_end)]
        out[np.uint64(low)], out[np.uint64(high)] = min(a, b), max(c, d)
        left, right = left + (a < b), right + (a > b)
        left_end, right_end = left_end - (c > d), right_end - (c < d)
        low, high = low + 1, high - 1
    for at in range(low, high + 1):
        if right > right_end or (left <= left_end and items[left] < items[right]):
            out[at], left = items[left], left + 1
        else:
            out[at], right = items[right], right + 1


@kernel
def _find_varying_bits(words: Array, varying: Array) -> None:
    for j in range(words.shape[1]):
        bits = np.uint64(0)
        for i in range(len(words)):
            bits |= words[i, j] ^ words[0, j]
        varying[j] = bits


@kernel
def _pack_fields(
    words: Array, plan: Array, position_bits: np.uint64, start: int, stop: int, packed: Array
) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        value = packed[i]
        for f in range(len(plan)):
            mask = (np.uint64(1) << plan[f, 2]) - np.uint64(1)
            value = (value << plan[f, 2]) | ((words[i, plan[f, 0]] >> plan[f, 1]) & mask)
        packed[i] = (value << position_bits) | np.uint64(i)


@kernel
def _unpack(packed: Array, position_bits: np.uint64, heads: Array) -> None:
    previous = ~packed[0] >> position_bits
    for i in range(len(packed)):
        key = packed[i] >> position_bits
        heads[i], previous = key != previous, key
        packed[i] -= key << position_bits


@kernel
def _mark_mixed_runs(
    words: Array, order: Array, heads: Array, mixed: Array, start: int, stop: int
) -> None:
    """Mark the runs that begin from `start` to `stop` and hold more than one key."""
    while not heads[start]:
        start += 1
    end, difference = start + 1, np.uint64(0)
    while start < stop:
        if end + _AHEAD < len(order) and not (heads[end + _AHEAD] and heads[end + _AHEAD + 1]):
            prefetch(address_of(words[order[end + _AHEAD]]))
        if heads[end]:
            for at in range(start, end if difference else start):
                mixed[at] = True
            start, difference = end, np.uint64(0)
        else:
            for j in range(words.shape[1]):
                difference |= words[order[end], j] ^ words[order[start], j]
        end += 1
