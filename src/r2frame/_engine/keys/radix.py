"""Sort integers by their leading bits. numpy's sort has one thread, and on some CPUs is slow."""

from itertools import pairwise
from typing import Any

import numpy as np

from r2frame._engine.data.reading import least
from r2frame._engine.jit import (
    Array,
    Buffer,
    Value,
    Variable,
    each,
    light_kernel,
    loop,
    when,
    where,
)
from r2frame._engine.keys.scattering import Buckets, Copy
from r2frame._engine.machine.threads import Span, run, split

_DIGIT_BITS = 11
"""The most in one step, so that its counts stay in the first cache."""
_SHORT = 24
"""Up to this many items, an insertion sort is faster than another step."""


def _bit_length(number: Value) -> Any:
    """Of an unsigned number that is not zero, or one more."""
    return (((number >> 1) | 1).to_float().recast() >> 52) - 1021


class _Sorter:
    """In a kernel, a stack of the stretches that are still to be sorted."""

    def __init__(self, items: Buffer, spare: Buffer, ignored_bits: Value, stack: Buffer) -> None:
        self._items, self._spare, self._ignored_bits = items, spare, ignored_bits
        self._stack, self.depth = stack, Variable(0)

    def push(self, start: Value, stop: Value) -> None:
        with when(stop - start > _SHORT):
            self._stack[self.depth.value], self._stack[self.depth.value + 1] = start, stop
            self.depth.value += 2

    def split_next(self, cursors: Buffer) -> None:
        """Order a stretch by the leading bits in which its items differ."""
        self.depth.value -= 2
        items, spare = self._items, self._spare
        start, stop = self._stack[self.depth.value], self._stack[self.depth.value + 1]
        varying = Variable(0)
        for at in each(start, stop):
            spare[at] = items[at]
            varying.value |= spare[at] ^ spare[start]
        with when(varying.value >> self._ignored_bits != 0):
            bits, top = least(_bit_length(stop - start), _DIGIT_BITS), _bit_length(varying.value)
            shift, count = where(top > bits, top - bits, 0), Value(1) << bits
            for digit in each(0, count):
                cursors[digit] = 0
            for at in each(start, stop):
                cursors[(spare[at] >> shift) & (count - 1)] += 1
            place = Variable(start)
            for digit in each(0, count):
                first = place.value
                place.value, cursors[digit] = first + cursors[digit], first
                self.push(first, place.value)
            for at in each(start, stop):
                digit = (spare[at] >> shift) & (count - 1)
                items[cursors[digit]] = spare[at]
                cursors[digit] += 1


def _insertion_sort(items: Buffer, start: Value, stop: Value) -> None:
    for at in each(start + 1, stop):
        item, place = items[at], Variable(at)
        with loop() as leave:
            leave(place.value == start)
            leave(~item.below(items[place.value - 1]))
            items[place.value] = items[place.value - 1]
            place.value -= 1
        items[place.value] = item


@light_kernel
def _sort(
    items: Buffer,
    *,
    spare: Buffer,
    ends: Buffer,
    ignored_bits: Value,
    stack: Buffer,
    cursors: Buffer,
) -> None:
    """Sort the items between each two `ends`."""
    sorter = _Sorter(items, spare, ignored_bits, stack)
    for at in each(1, ends.size):
        sorter.push(ends[at - 1], ends[at])
        with loop() as leave:
            leave(sorter.depth.value == 0)
            sorter.split_next(cursors)
        _insertion_sort(items, ends[at - 1], ends[at])


def radix_sorted(items: Array, key_bits: int, position_bits: int) -> tuple[Array, Array]:
    """Sort unsigned integers of a key and then a position, which rises from item to item.

    Returns them, and as much memory to spare. One of the two is `items`.
    """
    spans, spare, ends = split(len(items), 4), np.empty_like(items), np.array([0, len(items)])
    if len(spans) > 1:  # a first step on all threads leaves stretches that each can sort alone
        bits, unsorted = min(key_bits, _DIGIT_BITS), items

        def digits(span: Span) -> Array:
            shifted = unsorted[span.start : span.stop] >> (key_bits + position_bits - bits)
            return shifted.astype(np.uint16)

        buckets = Buckets(spans, 1 << bits, digits)
        buckets.scatter([Copy.of_integers(items, spare)])
        items, spare, ends = spare, items, buckets.starts

    def sort(share: tuple[int, int]) -> None:
        its_ends = ends[share[0] : share[1] + 1]
        stack = np.empty(2 * (int(np.diff(its_ends).max()) // _SHORT + 1), np.int64)
        cursors = np.empty(1 << _DIGIT_BITS, np.int64)
        _sort(
            items,
            spare=spare,
            ends=its_ends,
            ignored_bits=position_bits,
            stack=stack,
            cursors=cursors,
        )

    cuts = np.unique(ends.searchsorted([0, *(span.stop for span in spans)]))
    run(sort, list(pairwise(cuts.tolist())))
    return items, spare
