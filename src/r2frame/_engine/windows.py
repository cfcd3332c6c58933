"""R² over sliding windows, in constant time per row and with nothing ever subtracted.

A window is an older part, for which the summary of every suffix is on a stack, and a newer
part with one running summary. When the older part runs out, the window is stacked anew.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from r2frame._engine.data import memory
from r2frame._engine.data.columns import FLOAT, Column
from r2frame._engine.data.reading import EXACT_INTEGERS, to_floats, to_remainders
from r2frame._engine.keys.arranging import Arrangement
from r2frame._engine.machine.jit import Array, helper, inlined, kernel
from r2frame._engine.machine.primitives import unlikely
from r2frame._engine.machine.threads import for_each_morsel, run, split
from r2frame._engine.machine.wide import numbers, real, widen

# Between these sizes, no weighted square of a difference leaves float64.
_LEAST, _MOST = 1e-80, 1e80

_Summary = tuple[Any, ...]
"""Rows, weight, mean, the mean's low part, SStot and SSres; then the three sums' lost digits."""


@inlined
def _carry(total: Any, lost: Any, addend: Any) -> tuple[Any, Any]:
    addend = addend + lost
    result = total + addend
    return result, addend - (result - total)


@inlined
def _push(
    summary: _Summary,
    ys: Array,
    preds: Array,
    baselines: Array | None,
    weights: Array | None,
    row: np.uint64,
    zero: Any,
) -> _Summary:
    """Welford's update. numba compiles it without whatever is None."""
    rows, before, mean, low, total, residual, lost_weight, lost_total, lost_residual = summary
    y, pred, w = numbers(ys)[row], numbers(preds)[row], zero + 1.0
    dropped = np.isnan(real(y)) | np.isnan(real(pred))
    if weights is not None:
        w = numbers(weights)[row]
        dropped |= not w > 0.0
    if baselines is not None:
        dropped |= np.isnan(real(numbers(baselines)[row]))
    if unlikely(dropped):
        return summary

    weight, error = before + 1.0, pred - y
    gain, loss = zero, error * error
    if weights is not None:
        (weight, lost_weight), loss = _carry(before, lost_weight, w), w * loss
    if baselines is not None:
        deviation = numbers(baselines)[row] - y
        gain = w * deviation * deviation
    else:
        deviation, share = (y - mean) - low, 1.0 / weight
        if weights is not None:
            share = share * w
        gain = before * share * deviation * deviation
        if w > before:  # step from the heavier side, so that an outlier leaves no error
            mean, low = _carry(y, zero, zero - deviation * (before / weight))
        else:
            mean, low = _carry(mean, low, deviation * share)
    total, lost_total = _carry(total, lost_total, gain)
    residual, lost_residual = _carry(residual, lost_residual, loss)
    return rows + 1.0, weight, mean, low, total, residual, lost_weight, lost_total, lost_residual


@helper
def _first_in_span(times: Array, start: int, at: int, span: np.uint64) -> int:
    low, high = start, at
    while low < high:
        middle = (low + high) >> 1
        if times[at] - times[middle] >= span:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _slide(
    ys: Array,
    preds: Array,
    baselines: Array | None,
    weights: Array | None,
    starts: Array,
    group: int,
    first: int,
    stop: int,
    times: Array,
    span: np.uint64,
    min_n: int,
    workspace: Array,
    out: Array,
) -> None:
    """Score places `first` to `stop`. Without `times`, `span` is in rows."""
    stack = numbers(workspace)
    stack[0, 0] = 0.0
    zero, by_time, columns = stack[0, 0], len(times) > 0, (ys, preds, baselines, weights)
    empty = (0.0, zero, zero, zero, zero, zero, zero, zero, zero)
    while first < stop:
        start, end = starts[group], starts[group + 1]
        if by_time:
            left = _first_in_span(times, start, first, span)
        else:
            left = max(start, first + 1 - np.int64(span))
        pivot, right, newer = left, left, empty
        for at in range(first, min(end, stop)):
            reach = at + 1
            if by_time:
                now, reach = times[np.uint64(at)], max(reach, right)
                while now - times[np.uint64(left)] >= span:
                    left += 1
                while reach < end and times[np.uint64(reach)] == now:
                    reach += 1
            elif at - left >= np.int64(span):
                left += 1
            if left > pivot:
                older, pivot, right, newer = empty, reach, reach, empty
                for depth in range(reach - left):
                    older = _push(older, *columns, np.uint64(reach - 1 - depth), zero)
                    stack[depth, 0], stack[depth, 1], stack[depth, 2] = older[0], older[1], older[2]
                    stack[depth, 3], stack[depth, 4], stack[depth, 5] = older[3], older[4], older[5]
            while right < reach:
                newer = _push(newer, *columns, np.uint64(right), zero)
                right += 1

            rows, total, residual = newer[0], newer[4], newer[5]
            if left < pivot:
                top = stack[np.uint64(pivot - 1 - left)]
                rows, total, residual = rows + real(top[0]), total + top[4], residual + top[5]
                if newer[0] > 0 and top[0] > 0.0 and baselines is None:
                    gap = (top[2] - newer[2]) + (top[3] - newer[3])
                    total += top[1] * newer[1] / (top[1] + newer[1]) * gap * gap
            finite = real((total - total) + (residual - residual)) == 0
            defined = rows >= min_n and finite and total > 0.0
            out[np.uint64(at)] = 1.0 - real(residual / total) if defined else np.nan
        first, group = end, group + 1


@kernel
def _count_extremes(values: Array, most: float) -> int:
    count = 0
    for i in range(len(values)):
        size = abs(values[i])
        count += ((size >= most) & (size < np.inf)) | ((size <= _LEAST) & (size > 0))
    return count


def _has_extremes(floats: Array, column: Column) -> bool:
    most = _MOST if column.kind == FLOAT else EXACT_INTEGERS
    return any(run(lambda s: _count_extremes(floats[s.start : s.stop], most), split(len(floats))))


def _widened(floats: Array, column: Column, rows: Arrangement) -> Array:
    wide = widen(floats)
    wide["low"] = np.ldexp(rows.arranged(to_remainders(column)), -wide["exponent"])
    return wide


def rolling_scores(
    values: Sequence[Column | None], rows: Arrangement, times: Array | None, span: int, min_n: int
) -> Array:
    """Each row's score, from y, pred, baseline and weights, the last two optional.

    `span` is in the unit of `times`, or else in rows. Rows left out get NaN.
    """
    placed, longest = int(rows.starts[-1]), int(np.diff(rows.starts).max(initial=0))
    given = {at: (rows.arranged(to_floats(c)), c) for at, c in enumerate(values) if c is not None}
    wide = any(_has_extremes(floats[:placed], column) for floats, column in given.values())
    columns: list[Any] = [None] * len(values)
    for at, (floats, column) in given.items():
        columns[at] = _widened(floats, column, rows) if wide else floats
    if times is None:
        times, span = np.frombuffer(b"", np.uint64), min(span, longest)
        depth = span if span < longest else 0
    else:
        times, span, depth = rows.arranged(times), min(span, 2**64 - 1), longest
    out = memory.empty(placed + 1)
    out[placed] = np.nan

    def slide(first: int, stop: int) -> None:
        group = int(np.searchsorted(rows.starts, first, side="right")) - 1
        stack = np.empty((depth + 1, 6), columns[0].dtype)
        _slide(*columns, rows.starts, group, first, stop, times, np.uint64(span), min_n, stack, out)

    for_each_morsel(slide, placed, cost=4, morsel=placed)
    return rows.restored(out)
