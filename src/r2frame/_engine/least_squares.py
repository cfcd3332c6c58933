"""Solve each group's normal equations from its cells' moments.

A *cell* is the rows of a group that share the levels of all text predictors. Dummy columns are
constant in a cell, so they cost nothing per row. A group's terms are numbered from 0, the
constant, which has a place even in a model without an intercept.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from r2frame._engine.keys.sorting import Segments, offsets
from r2frame._engine.machine.jit import Array, helper, kernel
from r2frame._engine.machine.threads import for_each_morsel
from r2frame._engine.machine.wide import numbers, real, root
from r2frame._engine.sums.layout import ANCHOR_FIELD, USED, WEIGHT, Layout
from r2frame._engine.sums.merging import shift
from r2frame._engine.sums.moments import Moments

_COLLINEAR = 1e-10**2
_WIDE_NOISE = 1e-28
_ORDINARY = 1e50
# float64 cross-products will do while each predictor, and y, keeps this share of its sum of
# squares after the columns before it.
_TRUSTED, _TRUSTED_Y = 3e-3, 1e-4

# The rows of `Solution.groups`. Norms are square roots of sums of squares, and cannot overflow.
RANK, RESIDUAL_NORM, TOTAL_NORM, UNEXPLAINED, UNEXPLAINED_UNCENTRED, F_RATIO = range(6)
# The rows of `Solution.terms`: the coefficient about the centres, the usual one, and se / sigma.
CENTRED, ESTIMATE, SPREAD = range(3)


@dataclass(slots=True)
class Solution:
    groups: Array
    terms: Array
    term_starts: Array
    centres: Array
    """[group, part, y or a numeric predictor]: the coordinates' origin, high and low, and unit."""
    whiteners: Array
    """Per group, a flat lower-triangular M with M'M the inverse of the cross-products."""
    whitener_starts: Array


def fit_layout(n_numeric: int, weighted: bool) -> Layout:
    """The cross-products of y and the columns after it. With no such column, y is given twice."""
    layout = Layout(1 + max(n_numeric, 1), weighted)
    centred = [layout.centre(column) for column in range(n_numeric + 1)]
    for at, a in enumerate(centred):
        for b in centred[at:]:
            layout.add(a, b)
    layout.doubt = partial(_ill_conditioned, _product_fields(layout))
    return layout


def _product_fields(layout: Layout) -> Array:
    """The field of each product of 1, the numeric predictors and y, in that order."""
    y, *predictors = layout.anchors
    columns = [(), *((factor,) for factor in predictors), (y,)]
    return np.array([[layout.field(*a, *b) for b in columns] for a in columns])


@helper
def _decompose(matrix: Array, size: int, floors: Array, row: Array) -> None:
    """L D L' in place, with D on the diagonal. A pivot not above its floor drops its column."""
    for i in range(size):
        for j in range(i + 1):
            value = matrix[i, j]
            for k in range(j):
                value -= row[k] * matrix[j, k]
            if j == i:
                matrix[i, i] = value if value > floors[i] else 0.0
            elif matrix[j, j] > 0.0:
                row[j], matrix[i, j] = value, value / matrix[j, j]
            else:
                row[j] = matrix[i, j] = 0.0


@kernel
def _check_pivots(
    records: Array, fields: Array, first: int, stop: int, matrix: Array, lines: Array, out: Array
) -> None:
    size, floors = len(fields), lines[0]
    for cell in range(first, stop):
        for i in range(size):
            for j in range(i + 1):
                matrix[i, j] = records[np.uint64(fields[i, j]), np.uint64(cell)]
            share = _TRUSTED if i < size - 1 else _TRUSTED_Y
            floors[i] = share * (matrix[i, i] - matrix[i, 0] / matrix[0, 0] * matrix[i, 0])
        floors[0] = 0.0
        _decompose(matrix, size, floors, lines[1])
        for i in range(1, size):
            out[cell] |= floors[i] > 0 and matrix[i, i] == 0  # constant columns are exact


def _ill_conditioned(fields: Array, records: Array) -> Array:
    records, size = np.ascontiguousarray(records), len(fields)
    out = np.zeros(records.shape[1], np.bool_)

    def check(start: int, stop: int) -> None:
        _check_pivots(
            records, fields, start, stop, np.empty((size, size)), np.empty((2, size)), out
        )

    for_each_morsel(check, len(out), cost=size**3 / 4)
    return out


@helper
def _assemble(
    cells: Array,
    first: int,
    stop: int,
    positions: Array,
    fields: Array,
    centred: Array,
    shifts: Array,
    size: int,
    products: Array,
    lines: Array,
    entries: Array,
) -> int:
    """Sum cells into the cross-products of a group's terms and y. Returns the central cell."""
    record, distances, n_numeric, central = lines[0], lines[1], len(centred) - 1, first
    for cell in range(first + 1, stop):
        if cells[WEIGHT, cell] > cells[WEIGHT, central]:
            central = cell
    for i in range(size + 1):
        for j in range(size + 1):
            products[i, j] = 0.0
    for cell in range(first, stop):
        for field in range(len(cells)):
            record[field] = cells[field, np.uint64(cell)]
        if cell != central:
            for c in range(len(centred)):
                anchor = centred[c, ANCHOR_FIELD]
                distances[c] = cells[anchor, cell] - cells[anchor, central]
            shift(record, distances, shifts)
        # Each entry is a term that is not zero in this cell, and its column in `fields`.
        entries[0, 0], entries[1, 0], entries[0, 1], entries[1, 1], count = (
            0,
            0,
            size,
            n_numeric + 1,
            2,
        )
        for p in range(positions.shape[1]):
            if positions[cell, p] >= 0:
                entries[0, count] = positions[cell, p]
                entries[1, count] = p + 1 if p < n_numeric else 0
                count += 1
        for a in range(count):
            for b in range(count):
                field = fields[entries[1, a], entries[1, b]]
                products[entries[0, a], entries[0, b]] += record[field]
    return central


@helper
def _invert_lower(matrix: Array, size: int) -> None:
    """Replace the L of a decomposition with its inverse. The diagonal keeps D."""
    for i in range(size):
        for j in range(i):
            value = matrix[i, j]
            for k in range(j + 1, i):
                value += matrix[i, k] * matrix[k, j]
            matrix[i, j] = 0.0 - value


@kernel
def _solve(
    records: Array,
    chosen: Array,
    cell_starts: Array,
    positions: Array,
    intercept: bool,
    fields: Array,
    centred: Array,
    shifts: Array,
    groups: Array,
    terms: Array,
    term_starts: Array,
    centres: Array,
    whiteners: Array,
    whitener_starts: Array,
    squares: Array,
    vectors: Array,
    entries: Array,
) -> None:
    cells, lines = numbers(records), numbers(vectors)
    products, matrix = numbers(squares)[0], numbers(squares)[1]
    origin, floors, residual = lines[2], lines[3], lines[4]
    for at in range(len(chosen)):
        group, first, stop = chosen[at], cell_starts[at], cell_starts[at + 1]
        term, y = term_starts[group], term_starts[group + 1] - term_starts[group]
        central = _assemble(
            cells, first, stop, positions, fields, centred, shifts, y, products, lines, entries
        )
        for i in range(y + 1):
            origin[i] = 0.0
        for c in range(len(centred)):
            anchor = cells[centred[c, ANCHOR_FIELD], central]
            origin[positions[central, c - 1] if c else y] = anchor
            centres[group, 0, c], centres[group, 1, c] = real(anchor), real(anchor - real(anchor))

        weight = products[0, 0]
        for i in range(y + 1):
            for j in range(i + 1):
                matrix[i, j] = products[i, j]
                if not intercept:  # about zero, with no constant
                    moved = origin[i] * (products[j, 0] + origin[j] * weight)
                    matrix[i, j] += moved + origin[j] * products[i, 0]
            spread = products[i, i] - products[i, 0] / weight * products[i, 0]
            floors[i] = _COLLINEAR * spread + _WIDE_NOISE * matrix[i, i]
        total, uncentred = spread, matrix[y, y]
        if intercept:
            uncentred += origin[y] * (2.0 * products[y, 0] + origin[y] * weight)
        floors[0] = 0.0 if intercept else weight + weight
        _decompose(matrix, y + 1, floors, lines[0])
        rank, explained = 0, 0.0
        for i in range(y):
            rank += matrix[i, i] > 0.0
            if i:
                explained += matrix[y, i] * matrix[y, i] * matrix[i, i]

        # Row y of the inverse now holds the residual's coefficients. Restated about the origin,
        # they give its sum of squares without the cancellation of an offset.
        _invert_lower(matrix, y + 1)
        for i in range(y + 1):
            at_zero = matrix[i, 0] if i else 1.0
            for j in range(1, i + 1):
                entry = matrix[i, j] if j < i else 1.0
                if intercept:
                    at_zero -= entry * origin[j]
                else:
                    matrix[i, 0] += entry * origin[j]
            floors[i] = at_zero  # row i's constant in coordinates about zero
        for i in range(y + 1):
            residual[i] = matrix[y, i] if i < y else 1.0
        unexplained = 0.0
        for i in range(y + 1):
            for j in range(y + 1):
                unexplained += residual[i] * products[i, j] * residual[j]
        if unexplained < 0.0:
            unexplained = 0.0
        groups[RANK, group] = rank
        groups[RESIDUAL_NORM, group], groups[TOTAL_NORM, group] = root(unexplained), root(total)
        groups[UNEXPLAINED, group] = real(unexplained / total)
        groups[UNEXPLAINED_UNCENTRED, group] = real(unexplained / uncentred)
        groups[F_RATIO, group] = real(explained / unexplained)

        # Units other than 1 keep a slope such as 1e200 / 1e-200 within float64.
        units = lines[5]
        for i in range(y + 1):
            units[i] = 1.0
        for c in range(len(centred)):
            i = positions[central, c - 1] if c else y
            size = root(products[i, i] / weight) or abs(real(origin[i]))
            if size and not 1 / _ORDINARY < size < _ORDINARY:
                units[i] = centres[group, 2, c] = size

        whitener, variances = whiteners[whitener_starts[group] :], lines[0]
        for i in range(y):
            variances[i] = 0.0
            if matrix[i, i] > 0.0:
                scale = 1.0 / root(matrix[i, i])
                for j in range(i + 1):
                    entry = matrix[i, j] if j < i else 1.0
                    whitener[i * y + j] = real(entry * scale * units[j])
                    entry = entry if j else floors[i]
                    variances[j] += entry * entry / matrix[i, i]
        for i in range(y):
            terms[CENTRED, term + i] = real(0.0 - residual[i] * units[i] / units[y])
            if matrix[i, i] > 0.0:
                terms[ESTIMATE, term + i] = real(0.0 - (residual[i] if i else floors[y]))
                terms[SPREAD, term + i] = root(variances[i])


def solve(
    cells: Moments, groups: Segments, positions: Array, n_terms: Array, intercept: bool
) -> Solution:
    """Fit each segment of used cells.

    positions[cell, p] is the term that predictor p sets in a cell, or -1 for a reference level.
    Numeric predictors come first.
    """
    program, count = cells.layout.program, len(groups)
    fields, n_centred = _product_fields(cells.layout), len(program.centred)
    term_starts, whitener_starts = offsets(n_terms), offsets(n_terms**2)
    outputs = (
        np.full((F_RATIO + 1, count), np.nan),
        np.full((SPREAD + 1, term_starts[-1]), np.nan),
        term_starts,
        np.ones((count, 3, n_centred)),
        np.zeros(whitener_starts[-1]),
        whitener_starts,
    )
    size = int(n_terms.max(initial=0)) + 1

    def solve_all(chosen: Array, wide: bool) -> None:
        segments = groups if chosen.all() else groups.select(chosen)
        indices, members = chosen.nonzero()[0], segments.order
        if wide:
            records = cells.widened(members)
        else:
            records = cells.plain if len(members) == len(cells) else cells.plain[:, members]
        records, places = np.ascontiguousarray(records), positions[members]

        def solve_some(start: int, stop: int) -> None:
            _solve(
                *(records, indices[start:stop], segments.starts[start:], places, intercept),
                *(fields, program.centred, program.shifts, *outputs),
                np.empty((2, size, size), records.dtype),
                np.empty((6, max(size, len(records))), records.dtype),
                np.empty((2, positions.shape[1] + 2), np.int64),
            )

        for_each_morsel(solve_some, len(indices), cost=size**3)

    # Dummies and a missing intercept can spoil the conditioning that each cell was checked for.
    used = groups.sizes() > 0
    plain = np.zeros(count, np.bool_)
    if intercept and positions.shape[1] == n_centred - 1:
        plain = (cells.plain[USED] > 0) & ~cells.is_wide()
    for chosen, wide in ((plain, False), (used & ~plain, True)):
        if chosen.any():
            solve_all(chosen, wide)
    return Solution(*outputs)
