"""Merge records. Threads, flushes, batches, partitions and roll-ups all come through here."""

from collections.abc import Iterator, Sequence
from enum import IntFlag
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from r2frame._engine.data.reading import least
from r2frame._engine.jit import Array, Buffer, Value, Variable, address, each, kernel, where
from r2frame._engine.keys.sorting import Segments
from r2frame._engine.machine.precision import Number, Numbers, promote, select, two_sum
from r2frame._engine.machine.threads import for_each_morsel
from r2frame._engine.sums.layout import WEIGHT, Layout
from r2frame._engine.sums.records import Shape

_MOST_UNROLLED = 48
_LONGEST_SUM = 1024
"""Longer segments merge in stages, so that rounding errors do not pile up."""
_AHEAD = 16
_SAFE_EXPONENT = 70
"""Per degree. Formulas can multiply sums of this size, up to the fourth degree, in float64."""
# A source of records: the number of its first, its address and size, and its strides in items.
_FIRST, _ADDRESS, _BYTES, _PART_STRIDE, _FIELD_STRIDE, _RECORD_STRIDE, _SOURCE = range(7)


class Range(IntFlag):
    """What a group's sums say of float64's range."""

    UNCLEAR = 1
    """One is zero or not finite, which the data or the range may have caused."""
    EXCEEDED = 2


class _Form(NamedTuple):
    precision: int
    raw: bool
    weight_field: int
    squares_weights: bool


class _Tables(NamedTuple):
    """What the kernel loops over: arrays of rows or, to unroll it, their constant bytes."""

    sums: Any
    """(field, its place in a source)"""
    means: Any
    """(number, field, the field of its first moment, the place of its low part or -1)"""
    steps: Any
    sizes: Any
    """(field, degree, the rows from which zero is suspect, or 0 if it never is)"""


@lru_cache(64)
def _tables(layout: Layout, shape: Shape | None, unrolled: bool) -> _Tables:
    fields = np.r_[: layout.first_mean, layout.first_product : layout.width]
    lows = layout.first_moments
    if shape:
        lows = [shape.first_low + at if shape.long else -1 for at in range(len(lows))]
    means = [
        (at, layout.first_mean + at, field, low)
        for at, (field, low) in enumerate(zip(layout.first_moments, lows, strict=True))
    ]
    sizes = [(field, 1, 0) for _, field, _, _ in means] + [(layout.field(WEIGHT), 2, 0)]
    for (factors, _), field in layout.sums.items():
        if factors and factors[::2] == factors[1::2]:  # a sum of squares
            is_centred = any(factor in layout.centred for factor in factors)
            sizes.append((field, sum(factor.degree for factor in factors), 1 + is_centred))
    if layout.looped:
        sizes += [(field, 2, 2) for field in layout.product_fields.diagonal()]
    tables = (
        np.column_stack([fields, shape.places[fields] if shape else fields]),
        np.array(means, np.int64).reshape(-1, 4),
        layout.shifting_steps,
        np.array(sizes, np.int64),
    )
    return _Tables(*(own.astype(np.int64).tobytes() if unrolled else own for own in tables))


def _rows(table: Any, width: int) -> Iterator[Sequence[Any]]:
    if isinstance(table, bytes):
        return iter(np.frombuffer(table, np.int64).reshape(-1, width).tolist())
    return ([table[at + item] for item in range(width)] for at in each(0, table.size, width))


class _Members:
    """The records to merge, which lie in several sources and are numbered in one sequence."""

    def __init__(self, sources: Buffer, order: Buffer, precision: int, raw: bool) -> None:
        self._sources, self._order, self._precision, self._raw = sources, order, precision, raw

    def __call__(self, at: Value) -> tuple[Numbers, Any]:
        """A record, and the items from one of its fields to the next."""
        item, sources, first = self._order[at], self._sources, Variable(0)
        for later in each(_SOURCE, sources.size, _SOURCE):
            first.value = where(item >= sources[later + _FIRST], later, first.value)
        source = sources.after(first.value)
        memory = Buffer.at(source[_ADDRESS], source[_BYTES], np.float64)
        record = memory.after((item - source[_FIRST]) * source[_RECORD_STRIDE])
        stride = 1 if self._raw else source[_FIELD_STRIDE]
        return Numbers(record, self._precision, source[_PART_STRIDE]), stride


@kernel
def _merge(
    form: _Form,
    sums: Any,
    means: Any,
    steps: Any,
    sizes: Any,
    sources: Buffer,
    order: Buffer,
    starts: Buffer,
    start: Value,
    stop: Value,
    width: Value,
    work: Buffer | None,
    out: Buffer,
    ranges: Buffer,
) -> Value:
    """Write each segment's sums about its means, and its `Range`. Returns all of those or-ed.

    A `raw` record has sums about its shifts. Any other has them about its means, so that first
    moments are zero, and their fields hold the means' low parts instead.
    """
    (parts, raw, weight_at, squares_weights), groups = form, starts.size - 1
    member, zero, found = _Members(sources, order, parts, raw), promote(0.0, parts), Variable(0)
    size: Any = width if work else len([*_rows(sums, 2), *_rows(means, 4)])
    totals, own, highs, lows, pulls, gaps, so_far = (
        Numbers(work.after(at * parts * size), parts, size) if work else Numbers.local(size, parts)
        for at in range(7)
    )

    def shift(record: Numbers, stride: Any, field: Any, low: Any) -> tuple[Number, Number]:
        if isinstance(low, int):
            return record[field * stride], record[low * stride] if low >= 0 else zero
        return record[field * stride], select(
            low < 0, zero, record[where(low < 0, 0, low) * stride]
        )

    for group in each(start, stop):
        # The means are found as small distances from the shifts of the heaviest records so far.
        so_far[0], flags = zero, Variable(0)
        for at, *_ in _rows(means, 4):
            highs[at] = lows[at] = pulls[at] = zero
        for place in each(starts[group], starts[group + 1]):
            ahead, stride = member(least(place + _AHEAD, order.size - 1))
            for line in range(0, 4 if work else size + 4, 8 if raw else 1):
                ahead.buffer.prefetch(line * stride)
            record, stride = member(place)
            weight, before = record[weight_at * stride], so_far[0]
            heavier, so_far[0] = weight > before, before + weight
            for at, field, moment, low_place in _rows(means, 4):
                high, low = shift(record, stride, field, low_place)
                gap = (high - highs[at]) + (low - lows[at])
                pull = select(heavier, -before, weight) * gap
                pulls[at] += pull + record[moment] if raw else pull
                highs[at] = select(heavier, high, highs[at])
                lows[at] = select(heavier, low, lows[at])
            if squares_weights and parts < 3:  # this record's have underflowed
                lost = (weight > 0.0) & (weight < 10.0 ** (-2 * _SAFE_EXPONENT))
                flags.value |= where(lost, int(Range.EXCEEDED), 0)
        for at, *_ in _rows(means, 4):
            pulls[at] = select(so_far[0] > 0.0, pulls[at] / so_far[0], zero)

        for field, _ in _rows(sums, 2):
            totals[field] = zero
        for place in each(starts[group], starts[group + 1]):
            record, stride = member(place)
            for field, source in _rows(sums, 2):
                own[field] = record[source * stride]
            for at, field, moment, low_place in _rows(means, 4):
                high, low = shift(record, stride, field, low_place)
                gaps[at] = ((high - highs[at]) + (low - lows[at])) - pulls[at]
                if not raw:
                    own[moment] = zero
            for field, source, at in _rows(steps, 3):
                own[field] += gaps[at] * own[source]
            for field, _ in _rows(sums, 2):
                totals[field] += own[field]

        for at, field, moment, _ in _rows(means, 4):
            totals[field], totals[moment] = two_sum(highs[at], lows[at] + pulls[at])
        result = Numbers(out.after(group), parts, width * groups)
        for field in range(size) if isinstance(size, int) else each(0, size):
            result[field * groups] = totals[field]
        for field, degree, fewest in _rows(sizes, 3) if parts < 3 else ():
            suspect = (totals.buffer[0].to_int() >= fewest) & (fewest > 0)
            flags.value |= _range(abs(totals.buffer[field]), degree, suspect)
        ranges[group] = flags.value
        found.value |= flags.value
    return found.value  # type: ignore[no-any-return]


def _range(size: Value, degree: Any, suspect: Any) -> Any:
    power = (size.recast() >> 52) - 1023
    most = degree * int(_SAFE_EXPONENT * np.log2(10))
    unclear = where(size == 0, suspect.to_int() * int(Range.UNCLEAR), int(Range.UNCLEAR))
    odd = where((size == 0) | (power == 1024), unclear, int(Range.EXCEEDED))
    return where((power + most).below(2 * most), 0, odd)


def merge_records(
    layout: Layout, shape: Shape | None, sources: Sequence[Array], segments: Segments
) -> tuple[Array, Array | None]:
    """One record per segment, indexed [part, field, group], and their `Range`s if any has one.

    `sources` are indexed so too or, if they are raw and of some `shape`, [record, part, field].
    """
    order, starts, groups = segments.order, segments.starts, len(segments)
    if len(order) - groups >= _LONGEST_SUM and segments.sizes().max() > _LONGEST_SUM:
        cuts = np.union1d(starts, np.arange(0, len(order), _LONGEST_SUM))
        staged, lost = merge_records(layout, shape, sources, Segments(order, cuts))
        rest = Segments(np.arange(len(cuts) - 1), cuts.searchsorted(starts))
        out, ranges = merge_records(layout, None, [staged], rest)
        if lost is not None:  # then look closer at every group that has such a stage
            lost = np.bitwise_or.reduceat(lost, rest.starts[:-1])
            ranges = lost if ranges is None else ranges | lost
        return out, ranges

    described: list[int] = []
    first = 0
    for source in sources:
        a, b, c = source.shape
        strides = (c, 1, b * c) if shape else (b * c, c, 1)
        described += (first, address(source), source.nbytes, *strides)
        first += a if shape else c
    parts, width = sources[0].shape[1 if shape else 0], layout.width
    unrolled = parts == 1 and width <= _MOST_UNROLLED
    form = _Form(parts, bool(shape), layout.field(WEIGHT), layout.squares_weights)
    inputs = *_tables(layout, shape, unrolled), np.array(described, np.int64), order, starts
    out, ranges = np.empty((parts, width, groups)), np.empty(groups, np.uint8)

    def merge(start: int, stop: int, _held: object = sources) -> int:
        work = None if unrolled else np.empty(7 * parts * width)
        return _merge(form, *inputs, start, stop, width, work, out, ranges)

    found = for_each_morsel(merge, groups, width * parts**3 * len(order) / max(groups, 1))
    return out, ranges if any(found) else None
