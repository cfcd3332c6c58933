"""Decide which rows of a block are used, and which need more than float64."""

import numpy as np

from r2frame._engine.data.columns import FLOAT
from r2frame._engine.data.reading import EXACT_INTEGERS, LONG_KIND, chunk_at
from r2frame._engine.machine.jit import Array, helper, inlined
from r2frame._engine.machine.primitives import address_of, view
from r2frame._engine.sums.layout import DROPPED, LACKING, NO_TARGET

# Between these sizes, no fourth power of a difference times a squared weight leaves float64.
_LEAST, _MOST = 1e-30, 1e30
_NO_TARGET, _LACKING, _WEIGHTLESS, _EXTREME = 1, 2, 4, 8


@inlined
def ceiling(chunk: Array) -> float:
    return _MOST if chunk[LONG_KIND] == FLOAT else EXACT_INTEGERS


@helper
def all_ordinary(values: Array, most: float, positive: bool) -> bool:
    """Whether no value is missing or extreme, nor (if `positive`) a weight to drop or refuse."""
    # As integers, sizes order with NaN on top, and subtracting 1 moves zero out of the way.
    bits = view(address_of(values), len(values), np.uint64)
    mask = ~np.uint64(0) >> np.uint64(not positive)
    skip_zero, low, high = np.uint64(not positive), ~np.uint64(0), np.uint64(0)
    for i in range(len(bits)):
        size = bits[i] & mask
        low = size - skip_zero if size - skip_zero < low else low
        high = size if size > high else high
    least = np.float64(_LEAST).view(np.uint64)
    return bool(low >= least and high < np.float64(most).view(np.uint64))


@helper
def drop_rows(
    table: Array,
    row: int,
    weighted: bool,
    count_causes: bool,
    codes: Array,
    records: Array,
    extreme_groups: Array,
    factors: Array,
    scratch: Array,
    work: Array,
    faults: Array,
) -> Array:
    """Close up the used rows in `scratch`, count the others, and return the used rows' codes.

    `faults` counts each column's missing values and, last, the bad weights.
    """
    n, n_columns = len(codes), len(faults) - 1
    flags, kept, dropped = work[0], work[1], work[2]
    for i in range(n):
        flags[i] = 0
    for column in range(n_columns):
        values, most = view(factors[column], n, np.float64), ceiling(chunk_at(table, column, row))
        cause, missing = _LACKING if column else _NO_TARGET, 0
        for i in range(n):
            size = abs(values[i])
            extreme = ((size >= most) & (size < np.inf)) | ((size <= _LEAST) & (size > 0))
            flags[i] |= (cause if size != size else 0) | (_EXTREME if extreme else 0)
            missing += size != size
        faults[column] += missing
    if weighted:
        weights, bad = view(factors[n_columns - 1], n, np.float64), 0
        for i in range(n):
            flags[i] |= _WEIGHTLESS if (weights[i] <= 0) | (weights[i] == np.inf) else 0
            bad += (weights[i] < 0) | (weights[i] == np.inf)
        faults[n_columns] += bad

    n_kept, extremes = 0, 0
    for i in range(n):
        kept[np.uint64(n_kept)] = dropped[np.uint64(i - n_kept)] = i
        n_kept += (flags[i] & ~_EXTREME) == 0
        extremes += flags[i] == _EXTREME
    for j in range(n - n_kept):
        at = np.uint64(dropped[j])
        records[codes[at], DROPPED] += 1
        if count_causes and flags[at] & (_NO_TARGET | _LACKING):
            records[codes[at], NO_TARGET if flags[at] & _NO_TARGET else LACKING] += 1
    for i in range(n if extremes else 0):
        if flags[i] == _EXTREME:
            extreme_groups[codes[i]] = True

    for column in range(n_columns):
        values, out = view(factors[column], n, np.float64), scratch[column]
        for j in range(n_kept):
            out[j] = values[np.uint64(kept[j])]
        factors[column] = address_of(out)
    kept_codes: Array = view(address_of(dropped), n_kept, np.uint32)
    for j in range(n_kept):
        kept_codes[j] = codes[np.uint64(kept[j])]
    return kept_codes
