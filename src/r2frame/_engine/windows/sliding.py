"""Score windows in constant time per row, with nothing ever subtracted.

A window is an older part, for which the summary of every suffix is on a stack, and a newer
part with one running summary. When the older part runs out, the window is stacked anew.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from r2frame._engine.data.arrays import census, to_exact
from r2frame._engine.data.columns import Column, Columns, Storage, from_numpy
from r2frame._engine.data.reading import Chunk, difference, is_used, leading, least, settled
from r2frame._engine.jit import Array, Buffer, Value, Variable, each, kernel, loop, when, where
from r2frame._engine.keys.grouping import Grouping
from r2frame._engine.machine.precision import (
    Number,
    Numbers,
    Precision,
    parts_of,
    promote,
    rounded,
    two_sum,
)
from r2frame._engine.machine.threads import Span, run, split
from r2frame._engine.windows.arranging import Arrangement

# A summary's fields. The stack keeps the first six; the rest are digits that their sums lost.
_ROWS, _WEIGHT, _MEAN, _MEAN_LOW, _SS_TOT, _SS_RES, _STACKED = range(7)
_LOST = {_WEIGHT: 6, _SS_TOT: 7, _SS_RES: 8}
_FIELDS = 9
_SAFE_SUM = 1e280
_SAFE_VALUE, _SAFE_WEIGHT = 1e105, 1e45
"""Within these and their inverses, no sum leaves float64's range."""


class _Summary:
    """Welford's running mean and squares, of the rows of y, pred, any baseline and any weights."""

    def __init__(self, chunks: Sequence[Chunk], weighted: bool, precision: int) -> None:
        self._chunks, self._weighted, self._precision = chunks, weighted, precision
        self.fields = Numbers.local(_FIELDS, precision)

    def clear(self) -> None:
        for field in range(_FIELDS):
            self.fields[field] = 0.0

    def _add(self, field: int, addend: Number) -> None:
        """Kahan's summation."""
        before, addend = self.fields[field], addend + self.fields[_LOST[field]]
        self.fields[field] = total = before + addend
        self.fields[_LOST[field]] = addend - (total - before)

    def push(self, row: Value) -> None:
        fields, precision = self.fields, self._precision
        y, pred, *others = values = [chunk.number(row) for chunk in self._chunks]
        with when(is_used(values, self._weighted), likely=True):
            w, before = settled(others.pop(), precision) if self._weighted else 1.0, fields[_WEIGHT]
            fields[_ROWS] += 1.0
            if self._weighted:
                self._add(_WEIGHT, w)
            else:
                fields[_WEIGHT] = fields[_ROWS]
            error = difference(pred, y, precision)
            self._add(_SS_RES, w * error * error)
            if others:
                deviation = difference(others[0], y, precision)
                self._add(_SS_TOT, w * deviation * deviation)
                return
            high, low = (y, 0.0) if precision > 1 else parts_of(y, 2)
            deviation = difference(y, fields[_MEAN], precision) - fields[_MEAN_LOW]
            inverse = 1.0 / fields[_WEIGHT]
            self._add(_SS_TOT, before * (w * inverse) * deviation * deviation)
            fields[_MEAN_LOW] += w * inverse * deviation
            # Stepping from the heavier side, an outlier leaves no error.
            with when(w > before, likely=False):
                fields[_MEAN], fields[_MEAN_LOW] = high, low - before * inverse * deviation
            # Keeping the low part small makes each row wait, and equal weights seldom need it.
            with when(self._weighted or rounded(fields[_ROWS]).to_int() & 31 == 0):
                fields[_MEAN], fields[_MEAN_LOW] = two_sum(fields[_MEAN], fields[_MEAN_LOW])


def _first_in_span(times: Buffer, start: Value, at: Value, span: Value) -> Any:
    low, high = Variable(start), Variable(at)
    with loop() as leave:
        leave(low.value >= high.value)
        middle = (low.value + high.value) >> 1
        inside = (times[at] - times[middle]).below(span)
        low.value = where(inside, low.value, middle + 1)
        high.value = where(inside, middle, high.value)
    return low.value


@kernel
def _slide(
    storages: Sequence[Storage],
    weighted: bool,
    precision: Precision,
    table: Buffer,
    starts: Buffer,
    first_group: Value,
    first: Value,
    stop: Value,
    times: Buffer | None,
    span: Value,
    min_n: Value,
    workspace: Buffer,
    out: Buffer,
) -> Value:
    """Score places `first` to `stop`. Returns whether a sum may have left float64's range."""
    chunks = [Chunk(storage, table, at, first) for at, storage in enumerate(storages)]
    older, newer = (_Summary(chunks, weighted, precision) for _ in range(2))
    suspect = Variable(False)

    def stacked(depth: Value) -> Numbers:
        return Numbers(workspace.after(depth * (_STACKED * precision)), precision, _STACKED)

    def score(top: Numbers, own: Numbers) -> Any:
        sums, fields = Numbers.local(_STACKED, precision), (_ROWS, _SS_TOT, _SS_RES)
        for field in fields:
            sums[field] = own[field]
        with when(top[_ROWS] > 0.0):
            for field in fields:
                sums[field] += top[field]
            with when((own[_ROWS] > 0.0) & (len(storages) - weighted == 2)):  # without a baseline
                gap = (top[_MEAN] - own[_MEAN]) + (top[_MEAN_LOW] - own[_MEAN_LOW])
                share = own[_WEIGHT] / (top[_WEIGHT] + own[_WEIGHT])
                sums[_SS_TOT] += top[_WEIGHT] * share * gap * gap
        rows, ss_tot, ss_res = (sums[field] for field in fields)
        enough, size = rounded(rows) >= min_n.to_float(), leading(ss_tot) + leading(ss_res)
        suspect.value |= enough & ~((leading(ss_tot) > 1 / _SAFE_SUM) & (size < _SAFE_SUM))
        defined = enough & (leading(ss_tot) > 0) & (size < math.inf)
        return where(defined, 1.0 - rounded(ss_res / ss_tot), math.nan)

    for field in range(_STACKED):  # the suffix of no rows
        stacked(Value(0))[field] = promote(0.0, precision)
    group = Variable(first_group)
    with loop() as done:
        done(starts[group.value] >= stop)
        start, end = starts[group.value], starts[group.value + 1]
        begin = where(start > first, start, first)
        left = Variable(where(begin - start >= span, begin + 1 - span, start))
        if times:
            left.value = _first_in_span(times, start, begin, span)
        pivot, right = Variable(left.value), Variable(left.value)
        newer.clear()
        for at in each(begin, least(end, stop)):
            reach = Variable(where(right.value > at, right.value, at + 1))
            if times:
                with loop() as leave:
                    leave((times[at] - times[left.value]).below(span))
                    left.value += 1
                with loop() as leave:  # rows at the same time share a window
                    leave(reach.value >= end)
                    leave(times[reach.value] != times[at])
                    reach.value += 1
            else:
                left.value += (at - left.value >= span).to_int()
            with when(left.value > pivot.value, likely=False):
                pivot.value = right.value = reach.value
                older.clear()
                newer.clear()
                for depth in each(1, reach.value - left.value + 1):
                    older.push(reach.value - depth)
                    for field in range(_STACKED):
                        stacked(depth)[field] = older.fields[field]
            for row in each(right.value, reach.value):
                newer.push(row)
            right.value = reach.value
            out[at] = score(stacked(pivot.value - left.value), newer.fields)
        group.value += 1
    return suspect.value.to_int()  # type: ignore[no-any-return]


def rolling_scores(
    values: Sequence[Column],
    weighted: bool,
    grouping: Grouping,
    order: Array | None,
    times: Array | None,
    span: int,
    min_n: int,
) -> Array:
    """Each row's score, from y, pred, any baseline and any weights.

    `span` is in the unit of `times`, or else in rows. Rows that `order` leaves out get NaN.
    """
    rows = Arrangement(grouping, order)
    starts, exact = rows.starts, list(map(to_exact, values))
    placed, longest = int(starts[-1]), int(np.diff(starts).max(initial=0))
    columns = Columns(
        [
            from_numpy(rows.arranged(own), None if gaps is None else rows.arranged(gaps))
            for own, gaps in exact
        ]
    )
    if times is None:
        span = min(span, longest)
        depth = span if span < longest else 0
    else:
        times, depth = rows.arranged(times), longest
        span = int(np.uint64(min(span, 2**64 - 1)).view(np.int64))
    out = np.empty(placed + 1)
    out[placed] = np.nan

    def slide(precision: Precision) -> bool:
        def share(own: Span) -> int:
            group = int(starts.searchsorted(own.start, side="right")) - 1
            inputs = columns.storages, weighted, precision, columns.table, starts, group
            stack = np.empty((depth + 1) * _STACKED * precision)
            return _slide(*inputs, own.start, own.stop, times, span, min_n, stack, out)

        return bool(placed) and any(run(share, split(placed, 4)))

    bounds = [_SAFE_VALUE] * (len(values) - weighted) + [_SAFE_WEIGHT] * weighted
    if slide(Precision.FLOAT) and any(own.extreme for own in map(census, values, bounds)):
        slide(Precision.EXTENDED)
    return rows.restored(out, columns.columns[0].source)
