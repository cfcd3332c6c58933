"""Evaluate fitted models on rows: predictions, leverages and leave-one-out errors.

Within a cell, a model is a *plane* over the numeric predictors, stored in one row of floats:
the centres (y first), the coefficients (constant first), 1 / sqrt(SStot), and a lower triangle
whose product with a row's coordinates has the row's leverage as its squared length. Last come
the centres' low parts and the units, which only extreme data needs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from r2frame._engine.data.columns import Column
from r2frame._engine.data.reading import (
    ColumnSet,
    block_rows,
    chunk_at,
    read_floats,
    read_with_remainders,
)
from r2frame._engine.keys.grouping import Grouping, Part
from r2frame._engine.least_squares import CENTRED, TOTAL_NORM, Solution
from r2frame._engine.machine.jit import (
    BLOCK,
    CACHE_BYTES,
    Array,
    difference,
    helper,
    kernel,
    reduction,
)
from r2frame._engine.machine.primitives import address_of, local_floats, prefetch, view
from r2frame._engine.machine.threads import for_each_morsel

_MOST_UNROLLED = 8
_OWN_FIT = 1e-10
"""A row with leverage this near 1 alone decides a term, so it cannot be left out."""
_AHEAD = 16


@kernel
def _reduce(
    groups: Array,
    positions: Array,
    coefficients: Array,
    term_starts: Array,
    centres: Array,
    whiteners: Array,
    whitener_starts: Array,
    norms: Array,
    planes: Array,
) -> None:
    size, line = centres.shape[2], local_floats()
    for cell in range(len(groups)):
        group, plane = groups[cell], planes[cell]
        if group < 0:
            plane[0] = plane[size] = plane[2 * size + 1] = np.nan
            continue
        first, n_terms = term_starts[group], term_starts[group + 1] - term_starts[group]
        for row in range(-1, n_terms):  # the coefficients, then each row of the whitener
            terms = coefficients[first:]
            if row >= 0:
                terms = whiteners[whitener_starts[group] + row * n_terms :]
            line[0] = terms[0]
            for p in range(positions.shape[1]):
                if p < size - 1:
                    line[p + 1] = terms[positions[cell, p]]
                elif positions[cell, p] >= 0:
                    line[0] += terms[positions[cell, p]]
            if row < 0:
                for j in range(size):
                    plane[j], plane[size + j] = centres[group, 0, j], line[j]
                    plane[len(plane) - 2 * size + j] = centres[group, 1, j]
                    plane[len(plane) - size + j] = centres[group, 2, j]
                continue
            for k in range(size - 1, -1, -1):  # Givens rotations fold the line into the triangle
                if line[k] != 0:
                    triangle = plane[2 * size + 1 + k * (k + 1) // 2 :]
                    length = np.hypot(triangle[k], line[k]) if triangle[k] else line[k]
                    cosine, sine = triangle[k] / length, line[k] / length
                    for j in range(k + 1):
                        held = triangle[j]
                        triangle[j] = cosine * held + sine * line[j]
                        line[j] = cosine * line[j] - sine * held
        plane[2 * size] = centres[group, 2, 0] / norms[group]


def cell_planes(solution: Solution, groups: Array, positions: Array) -> Array:
    """The plane of each cell, from its group (-1 for none) and its `positions` as in `solve`."""
    size = solution.centres.shape[2]
    planes = np.zeros((len(groups), 4 * size + size * (size + 1) // 2 + 1))
    model = (solution.terms[CENTRED], solution.term_starts, solution.centres)
    rest = (solution.whiteners, solution.whitener_starts, solution.groups[TOTAL_NORM])

    def reduce(start: int, stop: int) -> None:
        _reduce(groups[start:stop], positions[start:stop], *model, *rest, planes[start:stop])

    for_each_morsel(reduce, len(groups), cost=size**2)
    return planes


@helper
def _centre_exactly(
    table: Array, row: int, cells: Array, planes: Array, size: int, block: Array
) -> None:
    """Put the rows' coordinates in `block`, for 64-bit integers and extreme scales."""
    n, lows = len(cells), planes.shape[1] - 2 * size
    for j in range(size):
        read_with_remainders(chunk_at(table, j, row), row, n, block[j], block[-1])
        for i in range(n):
            plane = planes[cells[i]]
            distance = (block[j, i] - plane[j]) + (block[-1, i] - plane[lows + j])
            block[j, i] = distance / plane[lows + size + j]


@reduction
def _project_rows(
    columns: Array,
    cells: Array,
    planes: Array,
    unrolled: tuple[int, ...],
    centred: bool,
    leverage: bool,
    out: Array,
) -> None:
    """Each row's fitted value and y, both less y's centre, and its leverage, in `out`'s rows.

    A tuple's length is known when compiling, so `unrolled` fixes the loops of a small model.
    """
    size, n, line = len(unrolled) or len(columns), len(cells), local_floats()
    width, share = planes.strides[0], 0.0 if centred else 1.0
    far = width * len(planes) > CACHE_BYTES
    for i in range(n):
        if far and i + _AHEAD < n:
            ahead = address_of(planes[cells[np.uint64(i + _AHEAD)]])
            prefetch(ahead)
            prefetch(ahead + width // 3)
            prefetch(ahead + 2 * width // 3)
            prefetch(ahead + width - 8)
        plane = planes[cells[i]]
        for j in range(size):
            line[j] = difference(view(columns[j], n, np.float64)[i], share * plane[j])
        fitted = plane[size]
        for j in range(1, size):
            fitted += plane[np.uint64(size + j)] * line[j]
        out[0, i], out[1, i], line[0] = fitted, line[0], 1.0
        total, at = 0.0, np.uint64(2 * size + 1)
        if not leverage:
            continue
        for k in range(size):
            term = 0.0
            for j in range(k + 1):
                term += plane[at + np.uint64(j)] * line[j]
            total += term * term
            at += np.uint64(k + 1)
        out[2, i] = total


@reduction
def _combine(weights: Array, block: Array, n: int, out: Array) -> None:
    """weights[0] + the sum of weights[j] * block[j], four columns to a pass."""
    last = len(weights) - 1
    for i in range(n):
        out[i] = weights[0]
    for j in range(1, last - 2, 4):
        a, b, c, d = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        w, x, y, z = block[j], block[j + 1], block[j + 2], block[j + 3]
        for i in range(n):
            out[i] += a * w[i] + b * x[i] + c * y[i] + d * z[i]
    for j in range((last & ~3) + 1, last + 1):
        a, w = weights[j], block[j]
        for i in range(n):
            out[i] += a * w[i]


@helper
def _project_run(
    columns: Array, n: int, plane: Array, centred: bool, leverage: bool, block: Array, out: Array
) -> None:
    """`_project_rows` for rows of one plane, a column at a time, which suits SIMD."""
    size, term, totals = len(columns), block[-1], out[2]
    for j in range(size):
        values, centre = view(columns[j], n, np.float64), 0.0 if centred else plane[j]
        target = block[j] if j else out[1]
        for i in range(n):
            target[i] = values[i] - centre
    _combine(plane[size : 2 * size], block, n, out[0])
    for k in range(size if leverage else 0):
        first = 2 * size + 1 + k * (k + 1) // 2
        _combine(plane[first : first + k + 1], block, n, term)
        for i in range(n):
            totals[i] = term[i] * term[i] + (totals[i] if k else 0.0)


@reduction
def _total(values: Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@helper
def _add_left_out(out: Array, weights: Array, cells: Array, one_run: bool, errors: Array) -> None:
    """Add each row's leave-one-out error to errors[cell, 0], in the unit errors[cell, 2]."""
    n, misses, frees = len(weights), out[0], out[2]
    for i in range(n):
        miss, free = out[1, i] - misses[i], 1.0 - weights[i] * frees[i]
        used = (weights[i] > 0) & (miss == miss)  # else the fit dropped this row
        miss = miss / free if free > _OWN_FIT else np.nan
        misses[i], frees[i] = miss if used else 0.0, weights[i] if used else 0.0
    if one_run:
        unit = errors[cells[0], 2]
        for i in range(n):
            misses[i] = frees[i] * (misses[i] * unit) * (misses[i] * unit)
        errors[cells[0], 0] += _total(misses[:n])
        return
    for i in range(n):
        prefetch(address_of(errors[cells[np.uint64(min(i + _AHEAD, n - 1))]]))
        error = errors[cells[i]]
        miss = misses[i] * error[2]
        addend = frees[i] * miss * miss - error[1]  # Kahan's summation
        total = error[0] + addend
        error[0], error[1] = total, (total - error[0]) - addend


@kernel
def _evaluate(
    table: Array,
    row: int,
    stop: int,
    codes: Array,
    planes: Array,
    unrolled: tuple[int, ...],
    weighted: bool,
    exact: bool,
    predictions: Array,
    leverages: Array,
    errors: Array,
    block: Array,
    out: Array,
    columns: Array,
) -> None:
    """Fill whichever of `predictions`, `leverages` and `errors` are not empty."""
    size, first, leverage = len(columns), row, len(errors) + len(leverages) > 0
    for i in range(BLOCK):
        out[3, i] = 1.0
    while row < stop:
        n = block_rows(table, row, min(stop, row + (BLOCK if size <= 4 else BLOCK // 4)))
        cells, differences = codes[row - first : row - first + n], 0
        for i in range(n):
            differences |= cells[i] ^ cells[0]
        if exact:
            _centre_exactly(table, row, cells, planes, size, block)
        for j in range(size):
            chunk = chunk_at(table, j, row)
            columns[j] = address_of(block[j]) if exact else read_floats(chunk, row, n, block[j])
        if differences:
            _project_rows(columns, cells, planes, unrolled, exact, leverage, out)
        else:
            _project_run(columns, n, planes[cells[0]], exact, leverage, block, out)

        if len(errors):
            weights = address_of(out[3])
            if weighted:
                weights = read_floats(chunk_at(table, size, row), row, n, out[3])
            _add_left_out(out, view(weights, n, np.float64), cells, not differences, errors)
        else:
            # y is 0 here, so out[1] is minus its centre. The last term makes infinity NaN.
            predicted = predictions[row:]
            for i in range(n):
                predicted[i] = (out[0, i] - out[1, i]) + 0.0 * out[0, i]
            for i in range(n if exact else 0):
                predicted[i] *= planes[cells[i], planes.shape[1] - size]
            for i in range(n if leverage else 0):
                leverages[np.uint64(row + i)] = out[2, i]
        row += n


def evaluate(
    values: Sequence[Column],
    weighted: bool,
    grouping: Grouping[Any],
    planes: Array,
    predictions: Array | None = None,
    leverages: Array | None = None,
) -> Array:
    """Pass over y, the numeric predictors and any weights; group g has plane g.

    Fills `predictions` and `leverages`, per unit of weight. Without them, returns each plane's
    leave-one-out sum of squared errors over SStot.
    """
    columns, size, none = ColumnSet(values), len(values) - weighted, np.empty(0)
    unrolled = (0,) * size if size <= _MOST_UNROLLED else ()
    units = planes[:, -size:]
    exact = bool((np.abs(planes[:, :size]) >= 2.0**52).any() or ((units != 1) & (units != 0)).any())
    outputs = [none if out is None else out for out in (predictions, leverages)]
    needed = planes.shape[1] if exact else planes.shape[1] - 2 * size
    if not exact and predictions is not None and leverages is None:
        needed = 2 * size

    def visit(part: Part, groups: Array) -> Array:
        own = planes[:, :needed].take(groups, axis=0)  # compact, and in the order of the codes
        errors = np.zeros((len(own) if predictions is None else 0, 3))
        if len(errors):
            errors[:, 2] = own[:, 2 * size]
        model = (own, unrolled, weighted, exact, *outputs, errors)
        scratch = (
            np.empty((size + 1, BLOCK + 8)),
            np.empty((4, BLOCK + 8)),
            np.empty(size, np.int64),
        )
        for start, stop, codes in part:
            _evaluate(columns.table, start, stop, codes, *model, *scratch)
        return np.bincount(groups[: len(errors)], errors[:, 0], len(planes))

    total: Array = np.sum(grouping.revisit(visit), axis=0)
    return total
