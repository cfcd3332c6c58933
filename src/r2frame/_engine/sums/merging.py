"""Merge records. Threads, flushes, batches, partitions and roll-ups all come through here.

The records of a group are moved to its mean, and then combined field by field.
`docs/architecture.md` has the algebra.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntFlag
from typing import Any

import numpy as np

from r2frame._engine.data.reading import least
from r2frame._engine.jit import (
    Array,
    Buffer,
    Bundle,
    Items,
    Value,
    Variable,
    address,
    each,
    light_kernel,
    loop,
    where,
)
from r2frame._engine.keys.segments import Segments
from r2frame._engine.machine.extremes import SAFE_DIGITS
from r2frame._engine.machine.precision import Number, Numbers, Precision, promote, select, two_sum
from r2frame._engine.machine.threads import for_each_morsel
from r2frame._engine.sums.layout import Combine, Layout
from r2frame._engine.sums.merge_plan import Plan, plan_for, table_rows, up_to

_LONGEST_SUM = 1024
"""Longer segments merge in stages, so that rounding errors do not pile up."""
_AHEAD = 16
_WORK_ARRAYS = 5
_BLOCK_BITS = 7
# A source: the numbers of its first record and of the next's, its address and size, and strides.
_FIRST, _END, _ADDRESS, _BYTES, _PART_STRIDE, _FIELD_STRIDE, _RECORD_STRIDE, _SOURCE = range(8)


class Range(IntFlag):
    """What a group's sums say of float64's range."""

    UNCLEAR = 1
    """One is zero or not finite, which the data or the range may have caused."""
    EXCEEDED = 2


@dataclass(slots=True)
class _Member:
    """One record to merge, in a kernel."""

    numbers: Numbers
    stride: Value

    def __getitem__(self, field: Value) -> Number:
        return self.numbers[field * self.stride]


class _Members(Bundle):
    """The records to merge, which lie in several sources and are numbered in one sequence."""

    precision: Precision
    sources: Items
    source_of_block: Items
    """That of the first of each block of records."""
    order: Items
    starts: Items
    """With `order`, the `Segments` of the records."""

    def at(self, place: Value) -> _Member:
        record = self.order[place]
        found = Variable(self.source_of_block[record >> _BLOCK_BITS] * _SOURCE)
        with loop() as leave:
            leave(record < self.sources[found.value + _END], likely=True)
            found.value += _SOURCE
        source = self.sources.after(found.value)
        memory = Buffer.at(source[_ADDRESS], source[_BYTES], np.float64)
        first = memory.after((record - source[_FIRST]) * source[_RECORD_STRIDE])
        return _Member(Numbers(first, self.precision, source[_PART_STRIDE]), source[_FIELD_STRIDE])

    def of(self, group: Value) -> Iterator[_Member]:
        for place in each(self.starts[group], self.starts[group + 1]):
            yield self.at(place)

    def prefetch(self, group: Value, width: Value) -> None:
        for place in each(self.starts[group], self.starts[group + 1]):
            ahead = self.at(least(place + _AHEAD, self.order.size - 1))
            for field in range(0, width, 8) if isinstance(width, int) else (0, 8):
                ahead.numbers.buffer.prefetch(field * ahead.stride)
            ahead.numbers.buffer.prefetch((width - 1) * ahead.stride)


class _Merger:
    """Merges one group after another, in a kernel."""

    def __init__(self, plan: Plan, members: _Members, work: Buffer) -> None:
        self._plan, self._members, parts = plan, members, members.precision
        self._zero, self.flags = promote(0.0, parts), Variable(0)
        if isinstance(plan.width, int):  # then it is all in registers
            work = Buffer.local(_WORK_ARRAYS * parts * plan.width)
        self._totals, self._moved, self._highs, self._lows, self._pulls = (
            Numbers(work.after(at * parts * plan.width), parts, plan.width)
            for at in range(_WORK_ARRAYS)
        )
        """A mean is found as high + low + pull: the heaviest member's shift, and a small step."""

    def _factors(self) -> Iterable[Any]:
        return up_to(self._plan.n_centred)

    def _shift(self, member: _Member, at: Value) -> tuple[Number, Number]:
        return member[self._plan.first_shift + at], member[self._plan.first_low + at]

    def _gap(self, member: _Member, at: Value) -> Number:
        """How far a member's shift is above the one that was chosen."""
        high, low = self._shift(member, at)
        return (high - self._highs[at]) + (low - self._lows[at])

    def find_means(self, group: Value) -> None:
        plan, highs, lows, pulls = self._plan, self._highs, self._lows, self._pulls
        so_far = Numbers.local(1, self._members.precision)
        so_far[0] = self._zero
        for at in self._factors():
            highs[at] = lows[at] = pulls[at] = self._zero
        for member in self._members.of(group):
            weight, before = member[plan.weight_field], so_far[0]
            is_heavier, so_far[0] = weight > before, before + weight
            for at in self._factors():
                pull = select(is_heavier, -before, weight) * self._gap(member, at)
                pulls[at] += pull + member[plan.first_moments[at]]
                high, low = self._shift(member, at)
                highs[at] = select(is_heavier, high, highs[at])
                lows[at] = select(is_heavier, low, lows[at])
            if self._members.precision < Precision.EXTENDED:
                is_lost = (weight > 0.0) & (weight < plan.least_weight[0])
                self.flags.value |= where(is_lost, int(Range.EXCEEDED), 0)
        for at in self._factors():
            pulls[at] = select(so_far[0] > 0.0, pulls[at] / so_far[0], self._zero)

    def add_members(self, group: Value) -> None:
        plan, totals, moved = self._plan, self._totals, self._moved
        for field in up_to(plan.width):
            totals[field] = self._zero
        for member in self._members.of(group):
            for field in up_to(plan.width):
                moved[field] = member[field]
            for at in self._factors():  # in place of its shift, how far that is from the mean
                moved[plan.first_shift + at] = self._gap(member, at) - self._pulls[at]
            for field, source, at in table_rows(plan.shifting_steps, 3):
                moved[field] += moved[plan.first_shift + at] * moved[source]
            for field, code in table_rows(plan.not_added, 2):
                for combine in set(Combine) - {Combine.ADD}:
                    combined = combine.of(totals[field], moved[field])
                    totals[field] = select(Value.of(code) == int(combine), combined, totals[field])
                moved[field] = self._zero
            for field in up_to(plan.width):
                totals[field] += moved[field]
        for at in self._factors():
            high, low = two_sum(self._highs[at], self._lows[at] + self._pulls[at])
            totals[plan.first_shift + at], totals[plan.first_low + at] = high, low
            totals[plan.first_moments[at]] = self._zero

    def judge_range(self) -> None:
        floats = self._totals.buffer
        rows = floats[self._plan.rows_field].to_int()
        for field, degree, fewest in table_rows(self._plan.sizes, 3):
            self.flags.value |= _range(abs(floats[field]), degree, (rows >= fewest) & (fewest > 0))

    def write(self, out: Numbers, stride: Value) -> None:
        for field in up_to(self._plan.width):
            out[field * stride] = self._totals[field]


def _range(size: Value, degree: Any, zero_is_suspect: Any) -> Any:
    power, most = (size.recast() >> 52) - 1023, degree * int(SAFE_DIGITS * math.log2(10))
    unclear, exceeded = int(Range.UNCLEAR), int(Range.EXCEEDED)
    if_zero, if_not = where(zero_is_suspect, unclear, 0), where(power == 1024, unclear, exceeded)
    return where((power + most).below(2 * most), 0, where(size == 0, if_zero, if_not))


@light_kernel
def _merge(
    plan: Plan,
    members: _Members,
    *,
    start: Value,
    stop: Value,
    work: Buffer,
    out: Buffer,
    ranges: Buffer,
) -> Any:
    """Write some groups' records and their `Range`s. Returns all of those or-ed."""
    merger, groups, found = _Merger(plan, members, work), ranges.size, Variable(0)
    for group in each(start, stop):
        merger.flags.value = 0
        members.prefetch(group, plan.width)
        merger.find_means(group)
        merger.add_members(group)
        if members.precision < Precision.EXTENDED:
            merger.judge_range()
        merger.write(Numbers(out.after(group), members.precision, plan.width * groups), groups)
        ranges[group] = merger.flags.value
        found.value |= merger.flags.value
    return found.value


def _members(sources: Sequence[Array], segments: Segments) -> _Members:
    described, first = [], 0
    for source in sources:
        (parts, fields, count), (a, b, c) = source.shape, source.strides
        size = 8 + (parts - 1) * a + (fields - 1) * b + (count - 1) * c
        described += [first, first + count, address(source), size, a // 8, b // 8, c // 8]
        first += count
    table = np.array(described, np.int64)
    blocks = table[_END::_SOURCE].searchsorted(np.arange(0, first, 1 << _BLOCK_BITS), "right")
    return _Members(Precision(parts), table, blocks, segments.order, segments.starts)


def _merge_in_stages(
    layout: Layout, sources: Sequence[Array], segments: Segments
) -> tuple[Array, Array | None]:
    cuts = np.union1d(segments.starts, np.arange(0, len(segments.order), _LONGEST_SUM))
    staged, lost = merge_records(layout, sources, Segments(segments.order, cuts))
    rest = Segments(np.arange(len(cuts) - 1), cuts.searchsorted(segments.starts))
    out, ranges = merge_records(layout, [staged], rest)
    if lost is not None:  # then look closer at every group that has such a stage
        lost = np.bitwise_or.reduceat(lost, rest.starts[:-1])
        ranges = lost if ranges is None else ranges | lost
    return out, ranges


def merge_records(
    layout: Layout, sources: Sequence[Array], segments: Segments
) -> tuple[Array, Array | None]:
    """One record per segment, about its means, and their `Range`s if any has one.

    The sources and the result are indexed [part of a number, field, record].
    """
    records, groups = len(segments.order), len(segments)
    if records - groups >= _LONGEST_SUM and segments.sizes().max() > _LONGEST_SUM:
        return _merge_in_stages(layout, sources, segments)
    members = _members(sources, segments)
    parts, width = int(members.precision), layout.width
    plan = plan_for(layout, records, members.precision)
    out, ranges = np.empty((parts, width, groups)), np.empty(groups, np.uint8)

    def merge(start: int, stop: int) -> int:
        work = np.empty(_WORK_ARRAYS * parts * width)
        return _merge(plan, members, start=start, stop=stop, work=work, out=out, ranges=ranges)

    found = for_each_morsel(merge, groups, 2 * width * parts**3 * records / max(groups, 1))
    return out, ranges if any(found) else None
