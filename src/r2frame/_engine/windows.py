"""R² over sliding windows, in constant time per row and with nothing ever subtracted.

A window is an older part, for which the summary of every suffix is on a stack, and a newer
part with one running summary. When the older part runs out, the window is stacked anew.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from r2frame._engine.columns import FLOAT, Column
from r2frame._engine.jit import Array, helper, inlined, kernel
from r2frame._engine.primitives import address_of, prefetch
from r2frame._engine.reading import EXACT_INTEGERS, to_floats, to_remainders
from r2frame._engine.sorting import Segments
from r2frame._engine.threads import for_each_morsel
from r2frame._engine.wide import WIDE, numbers, real

# Between these sizes, no weighted square of a difference leaves float64.
_LEAST, _MOST = 1e-80, 1e80
_AHEAD = 16

_Summary = tuple[Any, ...]
"""Rows, weight, mean, the mean's low part, SStot and SSres; then the three sums' lost digits."""


@inlined
def _carry(total: Any, lost: Any, addend: Any) -> tuple[Any, Any]:
    addend = addend + lost
    result = total + addend
    return result, addend - (result - total)


@inlined
def _value(column: tuple[Array, Array], row: np.uint64, zero: Any) -> Any:
    value = column[0][row]
    return (zero + value) + column[1][row] if len(column[1]) else zero + value


@inlined
def _push(summary: _Summary, columns: Any, row: np.uint64, zero: Any) -> _Summary:
    """Welford's update. `columns` are y, pred, baseline and weights; the last two may be empty."""
    ys, preds, baselines, weights = columns
    weighted, has_baseline = len(weights[0]) > 0, len(baselines[0]) > 0
    if np.isnan(ys[0][row]) or np.isnan(preds[0][row]):
        return summary
    if (weighted and not weights[0][row] > 0) or (has_baseline and np.isnan(baselines[0][row])):
        return summary
    rows, before, mean, low, total, residual, lost_weight, lost_total, lost_residual = summary
    y, w = _value(ys, row, zero), _value(weights, row, zero) if weighted else zero + 1.0
    error = _value(preds, row, zero) - y
    weight, lost_weight = _carry(before, lost_weight, w)
    if has_baseline:
        deviation = _value(baselines, row, zero) - y
        gain = w * deviation * deviation
    else:
        deviation, share = (y - mean) - low, 1.0 / weight
        gain = w * (before * share) * deviation * deviation
        if w > before:  # step from the heavier side, so that an outlier leaves no error
            mean, low = _carry(y, zero, zero - deviation * (before * share))
        else:
            mean, low = _carry(mean, low, deviation * (w * share))
    total, lost_total = _carry(total, lost_total, gain)
    residual, lost_residual = _carry(residual, lost_residual, w * error * error)
    return rows + 1.0, weight, mean, low, total, residual, lost_weight, lost_total, lost_residual


@inlined
def _row(order: Array, at: int) -> np.uint64:
    return np.uint64(order[np.uint64(at)] if len(order) else at)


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
    columns: Any,
    order: Array,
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
    """Score places `first` to `stop` of the order. Without `times`, `span` is in rows."""
    stack = numbers(workspace)
    stack[0, 0] = 0.0
    zero, by_time, has_baseline = stack[0, 0], len(times) > 0, len(columns[2][0]) > 0
    empty = (0.0, zero, zero, zero, zero, zero, zero, zero, zero)
    while first < stop:
        start, end = starts[group], starts[group + 1]
        if by_time:
            left = _first_in_span(times, start, first, span)
        else:
            left = max(start, first + 1 - np.int64(span))
        pivot, right, newer = left, left, empty
        for at in range(first, min(end, stop)):
            if at + _AHEAD < len(order):
                ahead = 8 * order[np.uint64(at + _AHEAD)]
                prefetch(address_of(columns[0][0]) + ahead)
                prefetch(address_of(columns[1][0]) + ahead)
                prefetch(address_of(out) + ahead)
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
                    older = _push(older, columns, _row(order, reach - 1 - depth), zero)
                    stack[depth, 0], stack[depth, 1], stack[depth, 2] = older[0], older[1], older[2]
                    stack[depth, 3], stack[depth, 4], stack[depth, 5] = older[3], older[4], older[5]
            while right < reach:
                newer = _push(newer, columns, _row(order, right), zero)
                right += 1

            rows, total, residual = newer[0], newer[4], newer[5]
            if left < pivot:
                top = stack[np.uint64(pivot - 1 - left)]
                rows, total, residual = rows + real(top[0]), total + top[4], residual + top[5]
                if newer[0] > 0 and top[0] > 0.0 and not has_baseline:
                    gap = (top[2] - newer[2]) + (top[3] - newer[3])
                    total += top[1] * newer[1] / (top[1] + newer[1]) * gap * gap
            finite = real((total - total) + (residual - residual)) == 0
            defined = rows >= min_n and finite and total > 0.0
            out[_row(order, at)] = 1.0 - real(residual / total) if defined else np.nan
        first, group = end, group + 1


@kernel
def _count_extremes(values: Array, most: float) -> int:
    count = 0
    for i in range(len(values)):
        size = abs(values[i])
        count += ((size >= most) & (size < np.inf)) | ((size <= _LEAST) & (size > 0))
    return count


def _read_only(values: Array) -> Array:
    """numba compiles again for each mix of writable and read-only arrays."""
    values = values.view()
    values.flags.writeable = False
    return values


def rolling_scores(
    values: Sequence[Column | None],
    groups: Segments,
    times: Array | None,
    span: int,
    min_n: int,
) -> Array:
    """Each row's score, from y, pred, baseline and weights, the last two optional.

    An empty order in `groups` means the input's. `times` are in that order, and `span` is in
    their unit or else in rows. Rows that the order leaves out get NaN.
    """
    none, columns, wide = np.empty(0), [], False
    for column in values:
        floats, remainders = _read_only(none), none
        if column is not None:
            floats, is_float = _read_only(to_floats(column)), column.kind == FLOAT
            if _count_extremes(floats, _MOST if is_float else EXACT_INTEGERS):
                wide, remainders = True, none if is_float else to_remainders(column)
        columns.append((floats, remainders))
    rows, placed = len(columns[0][0]), int(groups.starts[-1])
    out = np.empty(rows) if placed == rows else np.full(rows, np.nan)
    longest = int(groups.sizes().max(initial=0))
    if times is None:
        times, span = np.empty(0, np.uint64), min(span, longest)
        depth = span if span < longest else 0
    else:
        span, depth = min(span, 2**64 - 1), longest

    def slide(first: int, stop: int) -> None:
        group = int(np.searchsorted(groups.starts, first, side="right")) - 1
        stack = np.empty((depth + 1, 6), WIDE if wide else np.float64)
        where = (groups.order, groups.starts, group, first, stop)
        _slide(tuple(columns), *where, times, np.uint64(span), min_n, stack, out)

    for_each_morsel(slide, placed, cost=4, morsel=placed)
    return out
