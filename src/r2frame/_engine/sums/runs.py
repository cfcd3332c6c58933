"""Add runs of rows of one group to the fields that every record has, with SIMD."""

import numpy as np

from r2frame._engine.machine.jit import (
    BLOCK,
    Array,
    difference,
    helper,
    reduction,
)
from r2frame._engine.machine.primitives import (
    address_of,
)
from r2frame._engine.machine.quads import (
    add_quad,
)
from r2frame._engine.sums.factors import rows_of
from r2frame._engine.sums.layout import (
    ANCHOR,
    ANCHOR_FIELD,
    LIMIT,
    SOURCE,
    USED,
    WEIGHT,
)

_MOST_BLOCKS = 256
_TINY = 1e-60


@helper
def count_changes(codes: Array) -> int:
    """How often the code changes, or a count that is too high for runs if it starts that way."""
    changes = 0
    for start, stop in ((0, min(32, len(codes) - 1)), (32, len(codes) - 1)):
        if changes > 16:
            return len(codes)
        for i in range(start, stop):
            changes += codes[np.uint64(i)] != codes[np.uint64(i + 1)]
    return changes


@helper
def run_end(codes: Array, start: int) -> int:
    code, stop = codes[start], start
    while stop + 16 <= len(codes):
        mismatch = 0
        for i in range(16):
            mismatch |= codes[np.uint64(stop + i)] ^ code
        if mismatch:
            break
        stop += 16
    while stop < len(codes) and codes[np.uint64(stop)] == code:
        stop += 1
    return stop


@reduction
def _weighted_mean(values: Array, w: Array, guess: float) -> float:
    pull, total = 0.0, 0.0
    for i in range(len(values)):
        pull += w[i] * difference(values[i], guess)
        total += w[i]
    return guess + pull / total


@reduction
def _sum_head(
    y: Array, pred: Array, w: Array | None, anchor: float
) -> tuple[float, float, float, float]:
    total, pulls, squares, errors = 0.0, 0.0, 0.0, 0.0
    for i in range(len(y)):
        deviation, error = difference(y[i], anchor), difference(pred[i], y[i])
        weight = 1.0 if w is None else w[i]
        total += weight
        pulls += weight * deviation
        squares += weight * deviation * deviation
        errors += weight * error * error
    return total, pulls, squares, errors


@helper
def add_run_head(
    record: Array,
    factors: Array,
    weight: int,
    weighted: bool,
    centred: Array,
    start: int,
    stop: int,
) -> None:
    """Anchor an empty record at a run's means, and fill the fields that every record has."""
    w, heaviest = rows_of(factors, weight, start, stop), 0
    for i in range(len(w) if weighted else 0):
        if w[i] > w[heaviest]:
            heaviest = i
    for c in range(len(centred)):
        values = rows_of(factors, centred[c, SOURCE], start, stop)
        record[centred[c, ANCHOR_FIELD]] = _weighted_mean(values, w, values[heaviest])
    y, pred = rows_of(factors, 0, start, stop), rows_of(factors, 1, start, stop)
    add_quad(address_of(record) + 8 * WEIGHT, _sum_head(y, pred, w, record[ANCHOR]))
    record[LIMIT], record[USED] = 0.0, stop - start


@helper
def add_unscreened(record: Array, factors: Array, n: int, fields: Array, errors: Array) -> bool:
    """Add a block to an anchored record straight from memory, if its sums show that was safe."""
    if not 0 < record[WEIGHT] < _MOST_BLOCKS * BLOCK:
        return False
    y, rows, pulls, squares = rows_of(factors, 0, 0, n), 0.0, 0.0, 0.0
    for at in range(len(fields)):
        pred = rows_of(factors, at + 1, 0, n)
        rows, pulls, squares, errors[at] = _sum_head(y, pred, None, record[ANCHOR])
        if not _TINY < errors[at] < 1 / _TINY:
            return False
    if not (_TINY < squares < 1 / _TINY and 2 * pulls * pulls < rows * squares):
        return False
    add_quad(address_of(record) + 8 * WEIGHT, (rows, pulls, squares, 0.0))
    for at in range(len(fields)):
        record[fields[at]] += errors[at]
    return True
