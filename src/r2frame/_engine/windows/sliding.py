"""Score windows in constant time per row, with nothing ever subtracted.

A window is an older part, for which the summary of every suffix is on a stack, and a newer
part with one running summary. When the older part runs out, the window is stacked anew.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from r2frame._engine.data.arrays import census
from r2frame._engine.data.columns import Column, Columns
from r2frame._engine.data.reading import Chunk, leading, least
from r2frame._engine.jit import (
    Array,
    Buffer,
    Bundle,
    Integer,
    Items,
    Value,
    Variable,
    each,
    kernel,
    loop,
    when,
    where,
)
from r2frame._engine.keys.grouping import Grouping
from r2frame._engine.machine.extremes import (
    ORDINARY_IN_WINDOW,
    ORDINARY_WEIGHT_IN_WINDOW,
    SAFE_IN_WINDOW,
)
from r2frame._engine.machine.precision import Numbers, Precision, rounded
from r2frame._engine.machine.threads import Span, run, split
from r2frame._engine.windows.arranging import Arrangement
from r2frame._engine.windows.summary import ROWS, SS_RES, SS_TOT, STACKED, Summary, joined


class _Windows(Bundle):
    """Arranged rows, and the windows over them."""

    columns: Columns
    weighted: bool
    has_baseline: bool
    precision: Precision
    starts: Items
    """Of each group."""
    times: Items
    span: Integer
    """In the unit of any `times`, or else in rows."""
    min_n: Integer

    def first_in(self, at: Value, group_start: Value) -> Any:
        """The first place in the window that ends at some place."""
        if not self.times:
            return where(at - group_start >= self.span, at + 1 - self.span, group_start)
        low, high = Variable(group_start), Variable(at)
        with loop() as leave:
            leave(low.value >= high.value)
            middle = (low.value + high.value) >> 1
            inside = (self.times[at] - self.times[middle]).below(self.span)
            low.value = where(inside, low.value, middle + 1)
            high.value = where(inside, middle, high.value)
        return low.value

    def advance(self, left: Variable, reach: Variable, at: Value, group_end: Value) -> None:
        """Move the ends of the previous place's window to those of this one's."""
        reach.value = where(reach.value > at, reach.value, at + 1)
        if not self.times:
            left.value += (at - left.value >= self.span).to_int()
            return
        with loop() as leave:
            leave((self.times[at] - self.times[left.value]).below(self.span))
            left.value += 1
        with loop() as leave:  # rows at the same time share a window
            leave(reach.value >= group_end)
            leave(self.times[reach.value] != self.times[at])
            reach.value += 1


class _Slider:
    """In a kernel, a window whose older part ends at the `pivot`, and whose newer at `right`."""

    def __init__(self, windows: _Windows, stack: Buffer, first: Value) -> None:
        columns, self._windows, self._stack = windows.columns, windows, stack
        chunks = [Chunk(s, columns.table, at, first) for at, s in enumerate(columns.storages)]
        self._older = Summary(chunks, windows.weighted, windows.precision)
        self._newer = Summary(chunks, windows.weighted, windows.precision)
        self._pivot, self._right = Variable(0), Variable(0)
        self.may_have_left_range = Variable(False)
        for field in range(STACKED):
            self._suffix(Value(0))[field] = 0.0

    def _suffix(self, rows: Value) -> Numbers:
        """The summary of the last rows before the pivot."""
        precision = self._windows.precision
        return Numbers(self._stack.after(rows * (STACKED * precision)), precision, STACKED)

    def restart(self, at: Value) -> None:
        self._pivot.value = self._right.value = at
        self._newer.clear()

    def cover(self, left: Value, reach: Value) -> Numbers:
        """Move on to some places, and give their sums."""
        with when(left > self._pivot.value, likely=False):
            self.restart(reach)
            self._older.clear()
            for rows in each(1, reach - left + 1):
                self._older.push(reach - rows)
                for field in range(STACKED):
                    self._suffix(rows)[field] = self._older.fields[field]
        for row in each(self._right.value, reach):
            self._newer.push(row)
        self._right.value = reach
        older = self._suffix(self._pivot.value - left)
        return joined(older, self._newer.fields, self._windows.has_baseline)

    def score(self, sums: Numbers) -> Any:
        ss_tot, ss_res = sums[SS_TOT], sums[SS_RES]
        enough = rounded(sums[ROWS]) >= self._windows.min_n.to_float()
        size = leading(ss_tot) + leading(ss_res)
        is_safe = (leading(ss_tot) > 1 / SAFE_IN_WINDOW) & (size < SAFE_IN_WINDOW)
        self.may_have_left_range.value |= enough & ~is_safe
        defined = enough & (leading(ss_tot) > 0) & (size < math.inf)
        return where(defined, 1.0 - rounded(ss_res / ss_tot), math.nan)


@kernel
def _slide(
    windows: _Windows, *, first_group: Value, start: Value, stop: Value, stack: Buffer, out: Buffer
) -> Any:
    """Score some places. Returns whether a sum may have left float64's range."""
    slider, group = _Slider(windows, stack, start), Variable(first_group)
    with loop() as done:
        done(windows.starts[group.value] >= stop)
        group_start, group_end = windows.starts[group.value], windows.starts[group.value + 1]
        begin = where(group_start > start, group_start, start)
        left = Variable(windows.first_in(begin, group_start))
        reach = Variable(left.value)
        slider.restart(left.value)
        for at in each(begin, least(group_end, stop)):
            windows.advance(left, reach, at, group_end)
            out[at] = slider.score(slider.cover(left.value, reach.value))
        group.value += 1
    return slider.may_have_left_range.value.to_int()


def _slide_all(windows: _Windows, depth: int, out: Array) -> bool:
    """`depth` is the most rows to stack. Returns whether a sum may have left float64's range."""

    def slide(span: Span) -> int:
        group = int(windows.starts.searchsorted(span.start, side="right")) - 1
        stack = np.empty((depth + 1) * STACKED * windows.precision)
        return _slide(
            windows, first_group=group, start=span.start, stop=span.stop, stack=stack, out=out
        )

    return len(out) > 0 and any(run(slide, split(len(out), 4)))


def rolling_scores(
    values: Sequence[Column],
    grouping: Grouping,
    *,
    weighted: bool,
    order: Array | None,
    times: Array | None,
    span: int,
    min_n: int,
) -> Array:
    """Each row's score, from y, pred, any baseline and any weights.

    `span` is in the unit of `times`, or else in rows. Rows that `order` leaves out get NaN.
    """
    rows = Arrangement(values, times, grouping, order)
    depth = longest = int(np.diff(rows.starts).max(initial=0))
    if times is None:
        span = min(span, longest)
        depth = span if span < longest else 0
    else:
        span = int(np.uint64(min(span, 2**64 - 1)).view(np.int64))
    numbers = values[:-1] if weighted else values
    windows = _Windows(
        columns=rows.columns,
        weighted=weighted,
        has_baseline=len(numbers) > 2,
        precision=Precision.FLOAT,
        starts=rows.starts,
        times=rows.times,
        span=span,
        min_n=min_n,
    )
    out = np.empty(rows.starts[-1])
    if _slide_all(windows, depth, out) and (
        any(census(column, ORDINARY_IN_WINDOW).extreme for column in numbers)
        or (weighted and census(values[-1], ORDINARY_WEIGHT_IN_WINDOW).extreme)
    ):
        _slide_all(replace(windows, precision=Precision.EXTENDED), depth, out)
    return rows.by_row(out)
