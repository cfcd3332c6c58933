"""Solve each group's normal equations: in float64, or in double-double where that loses digits."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from r2frame._engine.data.arrays import is_extreme
from r2frame._engine.data.reading import leading
from r2frame._engine.jit import (
    LANES,
    Array,
    Buffer,
    Value,
    Variable,
    each,
    kernel,
    padded,
    when,
    where,
)
from r2frame._engine.keys.sorting import offsets
from r2frame._engine.machine.precision import (
    Extended,
    Number,
    Numbers,
    Precision,
    apply,
    compose,
    multiply_add,
    parts_of,
    promote,
    rounded,
    select,
)
from r2frame._engine.machine.threads import for_each_morsel
from r2frame._engine.regression.solution import Solution
from r2frame._engine.sums.layout import column
from r2frame._engine.sums.sums import Sums

_COLLINEAR, _NOISE = 1e-10**2, 1e-28
_ORDINARY, _ROUNDING = 1e50, 1e-15
# float64 will do while each term, and y, keeps this share of its squares after those before it.
_TRUSTED, _TRUSTED_Y = 3e-3, 1e-4
# How far a row may be from a collinear term's relation, in that term's standard deviations or,
# if it is constant, as a share of its value.
_ESTIMABLE, _ESTIMABLE_IF_CONSTANT = 1e-7, 1e-15


class Entries(NamedTuple):
    """Cross-products of dummies with other terms, or with y, which comes after the last term."""

    groups: Array
    """In order."""
    rows: Array
    columns: Array
    values: Number


@kernel
def _eliminate(
    precision: Precision,
    count: Value,
    size: Value,
    floors: Buffer,
    noises: Buffer,
    matrices: Buffer,
) -> None:
    """Gaussian elimination of symmetric matrices, whose lower triangles collect the inverse of L
    in L D L'. A pivot that is not above its floor becomes 0, and its column takes no part.
    A floor rises by the `noises` of the columns that cancel in that pivot, except for the last."""
    width = padded(size)
    for group in each(0, count):
        matrix = Numbers(matrices.after(group * size * width), precision, count * size * width)
        for k in each(0, size):
            source = matrix.after(k * width)
            floor = Variable(floors[group * size + k])
            for j in each(0, where(k + 1 < size, k, 0)):
                floor.value += leading(source[j]) * leading(source[j]) * noises[group * size + j]
            kept = source[k] > floor.value
            source[k] = select(kept, source[k], 0.0)
            inverse = select(kept, 1.0 / source[k], 0.0)
            for i in each(k + 1, size):
                row = matrix.after(i * width)
                factor = -(row[k] * inverse)
                with when(factor != 0.0):
                    for j in each(0, width, LANES):
                        row[j] = multiply_add(source.load(j, LANES), factor, row.load(j, LANES))
                row[k] = factor


def _eliminated(matrix: Number, floors: Array, noises: Array, precision: Precision) -> Number:
    size, count = floors.shape
    work = np.zeros((precision, count, size, padded(size)))
    turned = work[..., :size].transpose(0, 2, 3, 1)
    turned[:] = parts_of(matrix, precision)
    _eliminate(precision, count, size, floors.T.copy(), noises.T.copy(), work)
    return compose(np.ascontiguousarray(turned))


def _narrowed(number: Number, precision: Precision) -> Number:
    """A number that has been brought within range, in exactly some precision."""
    if precision == Precision.FLOAT:
        return rounded(number)
    return number.in_units(0.0) if isinstance(number, Extended) else promote(number, precision)


def _zeros(precision: int, *shape: int) -> Number:
    return compose(np.zeros((precision, *shape)))


class _Block:
    """Some groups with equally many terms. Arrays have the group as their last index."""

    def __init__(self, solution: Solution, sums: Sums, groups: Array, precision: Precision) -> None:
        self.groups, self._precision, self._each = groups, precision, np.arange(len(groups))
        self.y = int(solution.sizes[groups[0]])
        self._sums = sums = sums.take(groups)
        self._products, self._count = sums.cross_products(), len(solution.centres)
        self.places = np.vstack([np.full(len(groups), self.y), solution.places[:, groups]])
        parts = [sums.mean_parts(column(at)) for at in range(self._count)]
        high, low = (apply(lambda *rows: np.stack(rows), *own) for own in zip(*parts, strict=True))
        self.centres = rounded(high)
        diagonal = np.arange(self._count)
        spread = rounded(np.sqrt(self._products[diagonal, diagonal] / sums.weight))
        size = np.where(spread > 0, spread, np.abs(self.centres))
        self.units = np.where(is_extreme(size, _ORDINARY), np.ldexp(0.5, np.frexp(size)[1]), 1.0)
        self.term_units = np.ones((self.y + 1, len(groups)))
        self.term_units[self.places, self._each] = self.units
        self.offsets = _narrowed(((high - self.centres) + low) / self.units, precision)
        """From each centre to its mean."""
        self.means = self.offsets + self.centres / self.units

    def _among(self, entries: Entries) -> tuple[Array, Array]:
        """The entries of these groups, and the place of each one's group."""
        first, stop = (entries.groups.searchsorted(self.groups, side) for side in ("left", "right"))
        own = self._each.repeat(stop - first)
        return np.arange(len(own)) + (first - offsets(stop - first)[:-1])[own], own

    def move_offset(self, residual: Number, levels: Entries) -> None:
        """Where every row has one of some levels, move what their slopes share to the constant."""
        picked, own = self._among(levels)
        terms = levels.rows[picked]
        shared = residual[terms[own.searchsorted(self._each)], self._each]
        residual[terms, own], residual[0] = residual[terms, own] - shared[own], residual[0] + shared

    def covariances(self, dummies: Sequence[Entries]) -> Number:
        """The mean products of the terms and y, with numeric ones about their means."""
        matrix = _zeros(self._sums.precision, self.y + 1, self.y + 1, len(self.groups))
        matrix[self.places[:, None], self.places, self._each] = self._products
        matrix[0, 0] = self._sums.weight
        for entries in dummies:
            picked, own = self._among(entries)
            i, j = entries.rows[picked], entries.columns[picked]
            matrix[i, j, own] = matrix[j, i, own] = entries.values[picked]
        if (self.units != 1).any():
            matrix = matrix / self.term_units / self.term_units[:, None]
        if self._sums.precision == Precision.FLOAT:
            return _narrowed(matrix / self._sums.weight, self._precision)
        return _narrowed(matrix * (1 / self._sums.weight), self._precision)

    def by_term(self, values: Number) -> Number:
        """Values for y and the numeric predictors, with zeros for the other terms."""
        out = _zeros(self._precision, self.y + 1, len(self.groups))
        out[self.places, self._each] = values
        return out

    def combined(self, rows: Number, values: Number) -> Number:
        """Each row of a matrix times `by_term(values)`."""
        return (rows[:, self.places, self._each] * values).sum(axis=1)

    @property
    def root_weight(self) -> Array:
        root: Array = rounded(np.sqrt(self._sums.weight))
        return root


def _solve_block(
    solution: Solution,
    block: _Block,
    dummies: Sequence[Entries],
    intercept: bool,
    precision: Precision,
) -> tuple[Array, Array]:
    """Fill in a block's groups. Returns their whiteners, and whether each needs more digits."""
    y, groups, diagonal = block.y, block.groups, np.arange(block.y + 1)
    matrix = covariances = block.covariances(dummies)
    spread = rounded(matrix[diagonal, diagonal] - matrix[0] * matrix[0])
    uncentred = matrix[y, y] + block.means[0] * block.means[0]
    if not intercept:  # about zero, with no constant
        means = block.by_term(block.means)
        matrix = matrix + means[:, None] * (matrix[0] + means) + matrix[0][:, None] * means
    squares = rounded(matrix[diagonal, diagonal])
    floors = _COLLINEAR * spread + _NOISE * squares
    floors[0], floors[y] = 0.0 if intercept else np.inf, _NOISE / 100 * squares[y]
    matrix = _eliminated(matrix, floors, _NOISE * squares, precision)
    pivots = rounded(matrix[diagonal, diagonal])
    kept = pivots[:y] > 0

    # Row k of the inverse of L is what remains of term k after those before it; row y, residuals.
    rows = select(np.tri(y + 1, k=-1, dtype=bool)[..., None], matrix, np.eye(y + 1)[..., None])
    unexplained, coefficients = pivots[y], 0.0 - rounded(rows[y, :y])
    if not intercept:  # restated about the means, they lose no digits to an offset
        rows[:, 0] = block.combined(rows, block.means)
        if dummies:  # the first text predictor keeps all its levels
            block.move_offset(rows[y], dummies[0])
        unexplained = rounded(((covariances * rows[y]).sum(axis=1) * rows[y]).sum(axis=0))
    at_zero = rounded(rows[y, 0] - block.combined(rows[y:], block.means)[0])
    rows[:, 0] = rows[:, 0] - block.combined(rows, block.offsets)
    rows, effects = rounded(rows), np.where(kept, rounded(matrix[:y, y]) / np.sqrt(pivots[:y]), 0)
    # What remains of a term is a sum, whose rounding follows the size of what is summed.
    summands = np.abs(rows) * np.sqrt(rounded(covariances[diagonal, diagonal]))
    noise, cancelled = _ROUNDING * summands.sum(axis=1), (summands * summands).sum(axis=1)
    trusted = np.append(np.full(y, _TRUSTED), _TRUSTED_Y)[:, None]
    trusted = trusted * np.maximum(squares, cancelled / 1000)

    valid, total = np.isfinite(squares).all(axis=0), spread[y]
    unexplained = np.where(valid, np.maximum(unexplained, 0), np.nan)
    reference = np.sqrt(np.where(total > 0, total, np.where(unexplained > 0, unexplained, 1)))
    norm = block.units[0] * block.root_weight
    solution.centres[:, groups], solution.units[:, groups] = block.centres, block.units
    solution.residual_norm[groups] = np.sqrt(unexplained) * norm
    solution.total_norm[groups] = np.sqrt(total) * norm
    solution.unexplained[groups] = unexplained / total
    solution.unexplained_uncentred[groups] = unexplained / rounded(uncentred)
    solution.f_ratio[groups] = (effects[1:] ** 2).sum(axis=0) / unexplained
    solution.scale[groups] = 1 / (reference * block.root_weight)
    in_leverage = np.where(kept, noise[:y] / np.sqrt(pivots[:y]), 0).sum(axis=0)
    solution.rounding[groups] = in_leverage + noise[y] / np.fmax(reference, np.sqrt(unexplained))

    terms, slopes = solution.term_starts[groups] + diagonal[:y, None], 0.0 - rows[y, :y]
    solution.kept[terms], solution.effects[terms] = kept & valid, effects / reference
    solution.slopes[terms] = np.where(valid, slopes, np.nan)
    coefficients[0], units = 0.0 - at_zero, block.units[0] / block.term_units[:y]
    estimates = np.where(coefficients == 0, 0.0, coefficients * units)
    solution.estimates[terms] = np.where(kept & valid, estimates, np.nan)

    level = _ESTIMABLE_IF_CONSTANT * np.abs(rounded(block.by_term(block.means))) + 1e-150
    tolerance = np.where(spread > 0, _ESTIMABLE * np.sqrt(spread), level)[:y]
    tolerance += (1000 * noise + 10 * np.sqrt(_NOISE * squares))[:y]  # above the floors
    tolerance[0] = np.inf
    lengths = np.where(kept, np.sqrt(pivots[:y]) * block.root_weight, tolerance)
    return (rows[:y, :y] / lengths[:, None]).T, valid & (pivots < trusted)[1:].any(axis=0)


def solve(
    solution: Solution,
    sums: Sums,
    dummies: Sequence[Entries],
    intercept: bool,
    chosen: Array,
    precision: Precision,
) -> Array:
    """Fit the groups in a mask. Returns a mask of those that float64 is too coarse for.

    Any `dummies` start with entries for each term of the first text predictor.
    """
    doubtful = np.zeros(len(sums), np.bool_)

    def solve_some(groups: Array, places: Array, matrices: Array, start: int, stop: int) -> None:
        own = places[start:stop]
        with np.errstate(all="ignore"):
            block = _Block(solution, sums, groups[own], precision)
            found = _solve_block(solution, block, dummies, intercept, precision)
        matrices[own], doubtful[block.groups] = found

    for groups, terms in solution.blocks():
        places, size = np.flatnonzero(chosen[groups]), terms.shape[1] + 1
        task = partial(solve_some, groups, places, solution.matrices(solution.whiteners, groups))
        if len(places):
            for_each_morsel(task, len(places), (24 + size / 4) * size**2)
    return doubtful
