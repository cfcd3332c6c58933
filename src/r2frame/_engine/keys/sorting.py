"""Sort rows by their keys, and find the runs of equal ones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from r2frame._engine.data.columns import Column
from r2frame._engine.jit import Array, Buffer, Value, Variable, each, kernel
from r2frame._engine.keys.normalizing import normalize
from r2frame._engine.machine.sizes import FEW_ROWS
from r2frame._engine.machine.threads import Span, for_each_morsel, run, split

_Field = tuple[int, int, int]
"""Adjacent bits of a key: their word, their distance from its low end, and their number."""


@dataclass(slots=True)
class Segments:
    """Items in groups: group g is order[starts[g] : starts[g + 1]], in the items' own order."""

    order: Array
    starts: Array

    @classmethod
    def whole(cls, items: int) -> "Segments":
        return cls(np.arange(items), np.array([0, items]))

    @classmethod
    def apart(cls, items: int) -> "Segments":
        return cls(np.arange(items), np.arange(items + 1))

    @classmethod
    def of_groups(cls, groups: Array, count: int) -> "Segments":
        """From each item's group. A group may be empty, and items of group `count` are left out."""
        starts = offsets(np.bincount(groups, minlength=count + 1)[:count])
        return cls(groups.argsort(kind="stable")[: starts[-1]], starts)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def firsts(self) -> Array:
        return self.order if len(self) == len(self.order) else self.order.take(self.starts[:-1])

    def sizes(self) -> Array:
        sizes: Array = self.starts[1:] - self.starts[:-1]
        return sizes

    def group_of_item(self, dtype: type = np.int64) -> Array:
        groups: Array = np.empty(len(self.order), dtype)
        groups[self.order] = np.arange(len(self), dtype=dtype).repeat(self.sizes())
        return groups


def offsets(sizes: Array) -> Array:
    """Where each of some consecutive runs starts, then where the last ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def sort_rows(keys: Sequence[Column]) -> Segments:
    """Group rows by some keys, in key order. The sort is stable.

    numpy sorts single integers with SIMD, many times faster than it finds an order. So each
    round sorts integers made of the next bits in which keys differ, and the row's position.
    Only rows that still tie with a different key go into another round.
    """
    words = normalize(keys[0]) if len(keys) == 1 else np.concatenate(list(map(normalize, keys)))
    heads = np.ones(words.shape[1] + 1, np.bool_)
    if words.shape[1] <= FEW_ROWS:
        order = np.lexsort(words[::-1])
        ordered = words.take(order, axis=1)
        np.logical_or.reduce(ordered[:, 1:] != ordered[:, :-1], out=heads[1:-1])
        return Segments(order, heads.nonzero()[0])

    order, heads[:-1], fields = _sort_round(words, None, _varying_fields(words))
    while fields and len(places := _unsettled(words[fields[0][0] :], order, heads)):
        rows, runs = order[places], np.cumsum(heads[places], dtype=np.uint64) - np.uint64(1)
        moves, heads[places], fields = _sort_round(words.take(rows, axis=1), runs, fields)
        order[places] = rows[moves]
    return Segments(order, heads.nonzero()[0])


def _varying_fields(words: Array) -> list[_Field]:
    fields = []
    for at, word in enumerate(words):
        varying = int(np.bitwise_or.reduce(word) ^ np.bitwise_and.reduce(word))
        if varying >> 63 and int(word.max() - (low := word.min())) < 2**62:
            word -= low  # integers on both sides of zero differ in every bit
            varying = int(np.bitwise_or.reduce(word))
        spans = re.finditer("1+", f"{varying:064b}")
        fields += [(at, 64 - bits.end(), len(bits.group())) for bits in spans]
    return fields


def _unsettled(words: Array, order: Array, heads: Array) -> Array:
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
    runs = np.cumsum(heads[:-1])
    mixed = np.zeros(len(heads), np.bool_)
    mixed[runs[tied[differs]]] = True
    return np.flatnonzero(mixed[runs])


@kernel
def _pack(words: Buffer, plan: Buffer, bits: Value, start: Value, stop: Value, out: Buffer) -> None:
    for row in each(start, stop):
        packed = Variable(out[row])
        for at in each(0, plan.size, 3):
            field = (words[plan[at] * out.size + row] >> plan[at + 1]) & ~(
                Value(-1) << plan[at + 2]
            )
            packed.value = (packed.value << plan[at + 2]) | field
        out[row] = (packed.value << bits) | row


@kernel
def _unpack(packed: Buffer, bits: Value, heads: Buffer) -> None:
    previous = Variable(-1)
    for at in each(0, packed.size):
        key = packed[at] >> bits
        heads[at], previous.value = (key != previous.value).to_int(), key
        packed[at] -= key << bits


def _sort_round(
    words: Array, runs: Array | None, fields: list[_Field]
) -> tuple[Array, Array, list[_Field]]:
    """Sort within runs by the leading fields. Returns the order, its heads and the other fields."""
    rows = words.shape[1]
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
    packed, plan = np.zeros(rows, np.uint64) if runs is None else runs, np.array(taken, np.int64)
    for_each_morsel(lambda a, b: _pack(words, plan, position_bits, a, b, packed), rows)
    _sort(packed)
    heads = np.empty(rows, np.bool_)
    _unpack(packed, position_bits, heads)
    return packed.view(np.int64), heads, fields


def _sort(items: Array) -> None:
    """In place, on all threads: cut at medians until there is a piece for each."""

    def halve(span: Span) -> list[Span]:
        items[span.start : span.stop].partition(len(span) // 2)
        middle = span.start + len(span) // 2
        return [Span(span.start, middle), Span(middle, span.stop)]

    spans, threads = [Span(0, len(items))], len(split(len(items)))
    while len(spans) < threads:
        spans = [half for halves in run(halve, spans) for half in halves]
    run(lambda span: items[span.start : span.stop].sort(), spans)
