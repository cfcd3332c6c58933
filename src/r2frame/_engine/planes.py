"""Evaluate fitted models on rows: predictions, leverages and leave-one-out errors.

Within a cell, a model is a *plane* over the numeric predictors, stored in one row of floats:
the centres (y first), the coefficients (constant first), a lower triangle whose product with a
row's coordinates has its leverage as squared length, 1 / sqrt(SStot), and the centres' low parts.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from r2frame._engine.columns import Column
from r2frame._engine.grouping import Grouping, Part
from r2frame._engine.jit import BLOCK, Array, kernel
from r2frame._engine.least_squares import CENTRED, TOTAL_NORM, Solution
from r2frame._engine.primitives import address_of, local_floats, prefetch, view
from r2frame._engine.reading import (
    ColumnSet,
    block_rows,
    chunk_at,
    read_floats,
    read_with_remainders,
)
from r2frame._engine.threads import for_each_morsel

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
            plane[0] = plane[size] = plane[2 * size] = np.nan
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
                    plane[len(plane) - size + j] = centres[group, 1, j]
                continue
            for k in range(size - 1, -1, -1):  # Givens rotations fold the line into the triangle
                if line[k] != 0:
                    triangle = plane[2 * size + k * (k + 1) // 2 :]
                    length = np.hypot(triangle[k], line[k]) if triangle[k] else line[k]
                    cosine, sine = triangle[k] / length, line[k] / length
                    for j in range(k + 1):
                        held = triangle[j]
                        triangle[j] = cosine * held + sine * line[j]
                        line[j] = cosine * line[j] - sine * held
        plane[len(plane) - size - 1] = 1.0 / norms[group]


def cell_planes(solution: Solution, groups: Array, positions: Array) -> Array:
    """The plane of each cell, from its group (-1 for none) and its `positions` as in `solve`."""
    size = solution.centres.shape[2]
    planes = np.zeros((len(groups), 3 * size + size * (size + 1) // 2 + 1))
    model = (solution.terms[CENTRED], solution.term_starts, solution.centres)
    rest = (solution.whiteners, solution.whitener_starts, solution.groups[TOTAL_NORM])

    def reduce(start: int, stop: int) -> None:
        _reduce(groups[start:stop], positions[start:stop], *model, *rest, planes[start:stop])

    for_each_morsel(reduce, len(groups), cost=size**2)
    return planes


@kernel
def _evaluate(
    table: Array,
    row: int,
    stop: int,
    codes: Array,
    cells: Array,
    planes: Array,
    unrolled: tuple[int, ...],
    weighted: bool,
    exact: bool,
    predictions: Array,
    leverages: Array,
    errors: Array,
    block: Array,
    addresses: Array,
    spare: Array,
) -> None:
    """Fill whichever of `predictions`, `leverages` and `errors` are not empty.

    A tuple's length is known when compiling, so `unrolled` fixes the loops of a small model.
    """
    size = len(unrolled) if len(unrolled) else len(addresses) - weighted
    first, line, lows = row, local_floats(), planes.shape[1] - size
    while row < stop:
        n = block_rows(table, row, stop)
        for column in range(len(addresses)):
            chunk, values = chunk_at(table, column, row), block[0, column]
            if exact:
                read_with_remainders(chunk, row, n, values, block[1, column])
            addresses[column] = address_of(values) if exact else read_floats(chunk, row, n, values)
        for i in range(n):
            spare[i] = cells[codes[np.uint64(row - first + i)]]
        weights = view(addresses[len(addresses) - 1], n, np.float64)
        for i in range(n):
            if i + _AHEAD < n:
                ahead = address_of(planes) + planes.strides[0] * spare[i + _AHEAD]
                prefetch(ahead)
                prefetch(ahead + 64)
                prefetch(ahead + 128)
            cell = np.uint64(spare[i])
            plane = planes[cell]
            for j in range(size):
                line[j] = view(addresses[j], n, np.float64)[i] - plane[j]
            if exact:
                for j in range(size):
                    line[j] += block[1, j, i] - plane[np.uint64(lows + j)]
            fitted = plane[size]
            for j in range(1, size):
                fitted += plane[np.uint64(size + j)] * line[j]
            if len(predictions):
                predictions[np.uint64(row + i)] = plane[0] + fitted + 0.0 * fitted  # inf to NaN
                if not len(leverages):
                    continue

            leverage, at = 0.0, np.uint64(2 * size)
            for k in range(size):
                part = plane[at]
                for j in range(1, k + 1):
                    part += plane[at + np.uint64(j)] * line[j]
                leverage += part * part
                at += np.uint64(k + 1)
            if len(leverages):
                leverages[np.uint64(row + i)] = leverage
                continue

            weight = weights[i] if weighted else 1.0
            error, free = (line[0] - fitted) * plane[at], 1.0 - weight * leverage
            if weight > 0 and error == error:  # else the fit dropped this row
                error = error / free if free > _OWN_FIT else np.nan
                addend = weight * error * error - errors[cell, 1]  # Kahan's summation
                total = errors[cell, 0] + addend
                errors[cell, 0], errors[cell, 1] = total, (total - errors[cell, 0]) - addend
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
    exact = bool((np.abs(planes[:, :size]) >= 2.0**52).any())
    outputs = [none if out is None else out for out in (predictions, leverages)]

    def visit(part: Part, groups: Array) -> Array:
        errors = np.zeros((len(planes) if predictions is None else 0, 2))
        model = (groups, planes, unrolled, weighted, exact, *outputs, errors)
        block, addresses = np.empty((2, len(values), BLOCK + 8)), np.empty(len(values), np.int64)
        spare = np.empty(BLOCK, np.int64)
        for start, stop, codes in part:
            _evaluate(columns.table, start, stop, codes, *model, block, addresses, spare)
        return errors[:, 0]

    total: Array = np.sum(grouping.revisit(visit), axis=0)
    return total
