"""Gaussian elimination of many small symmetric matrices."""

import numpy as np

from r2frame._engine.data.reading import leading
from r2frame._engine.jit import (
    LANES,
    Array,
    Buffer,
    Bundle,
    Integer,
    Items,
    Variable,
    each,
    kernel,
    padded,
    when,
    where,
)
from r2frame._engine.machine.precision import (
    Number,
    Numbers,
    Precision,
    compose,
    multiply_add,
    parts_of,
    select,
)


class _Matrices(Bundle):
    floats: Items
    """Indexed [part of a number, matrix, row, column], with rows padded to whole vectors."""
    precision: Precision
    count: Integer
    size: Integer


@kernel
def _eliminate(matrices: _Matrices, floors: Buffer, noises: Buffer) -> None:
    count, size, width = matrices.count, matrices.size, padded(matrices.size)
    all_matrices = Numbers(matrices.floats, matrices.precision, count * size * width)
    for group in each(0, count):
        matrix = all_matrices.after(group * size * width)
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


def eliminated(matrix: Number, floors: Array, noises: Array, precision: Precision) -> Number:
    """Matrices indexed [row, column, group], with the pivots of L D L' on their diagonals and the
    inverse of L below. A pivot that is not above its floor becomes 0, and its column takes no part.
    A floor rises by the `noises` of the columns that cancel in that pivot, except for the last."""
    size, count = floors.shape
    work = np.zeros((precision, count, size, padded(size)))
    turned = work[..., :size].transpose(0, 2, 3, 1)
    turned[:] = parts_of(matrix, precision)
    _eliminate(_Matrices(work, precision, count, size), floors.T.copy(), noises.T.copy())
    return compose(np.ascontiguousarray(turned))
