"""Work out a block's factors, and add the sums beyond those that every record has.

`factors` holds the address of each factor's rows in the block.
"""

import numpy as np

from r2frame._engine.machine.jit import (
    Array,
    helper,
    inlined,
    reduction,
)
from r2frame._engine.machine.primitives import (
    address_of,
    prefetch,
    view,
)
from r2frame._engine.machine.quads import (
    Quad,
    add_quad,
    add_transposed,
    load_quad,
    times,
)
from r2frame._engine.sums.layout import (
    ADD,
    ANCHOR_FIELD,
    SOURCE,
    SUBTRACT,
    TARGET,
)


@inlined
def rows_of(factors: Array, factor: int, start: int, stop: int) -> Array:
    rows: Array = view(factors[factor] + 8 * start, stop - start, np.float64)
    return rows


@inlined
def four_records(base: int, stride: int, codes: Array, first: int) -> tuple[int, int, int, int]:
    four = view(address_of(codes) + 4 * first, 4, codes)
    a, b, c, d = stride * four[0], stride * four[1], stride * four[2], stride * four[3]
    return base + a, base + b, base + c, base + d


@helper
def compute(steps: Array, factors: Array, start: int, stop: int) -> None:
    for step in range(len(steps)):
        out = rows_of(factors, steps[step, 0], start, stop)
        a = rows_of(factors, steps[step, 1], start, stop)
        b = rows_of(factors, steps[step, 2], start, stop)
        if steps[step, 3] == SUBTRACT or steps[step, 3] == ADD:
            sign = 1.0 if steps[step, 3] == ADD else -1.0
            for i in range(len(out)):
                out[i] = a[i] + sign * b[i]
        else:
            for i in range(len(out)):
                out[i] = a[i] * b[i]


@inlined
def _products(lefts: tuple[int, ...], rights: tuple[int, ...], k: int, row: int) -> Quad:
    products: Quad = times(load_quad(lefts[k] + 8 * row), load_quad(rights[k] + 8 * row))
    return products


@reduction
def _dot_quad(
    lefts: tuple[int, ...], rights: tuple[int, ...], start: int, stop: int
) -> tuple[float, ...]:
    a = b = c = d = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        a += view(lefts[0], stop, np.float64)[i] * view(rights[0], stop, np.float64)[i]
        b += view(lefts[1], stop, np.float64)[i] * view(rights[1], stop, np.float64)[i]
        c += view(lefts[2], stop, np.float64)[i] * view(rights[2], stop, np.float64)[i]
        d += view(lefts[3], stop, np.float64)[i] * view(rights[3], stop, np.float64)[i]
    return a, b, c, d


@helper
def _add_sums(
    records: Array, codes: Array, factors: Array, sums: Array, start: int, one_run: bool
) -> None:
    """Add a * b to a field for each of `sums`, four adjacent fields at a time."""
    n, stride, last = len(codes), records.strides[0], len(sums) - 1
    wide = stride > 256
    for s in range(0, len(sums), 4):
        # A last quad that is not full repeats its last sum into spare fields.
        s0, s1 = sums[s], sums[min(s + 1, last)]
        s2, s3 = sums[min(s + 2, last)], sums[min(s + 3, last)]
        lefts = (factors[s0[1]], factors[s1[1]], factors[s2[1]], factors[s3[1]])
        rights = (factors[s0[2]], factors[s1[2]], factors[s2[2]], factors[s3[2]])
        base = address_of(records) + 8 * s0[0]
        if one_run:
            add_quad(base + stride * codes[0], _dot_quad(lefts, rights, start, start + n))
            continue
        for i in range(0, n - 3, 4):
            targets, row = four_records(base, stride, codes, i), start + i
            if wide and s & 4:  # a later pass's cache line
                for target in targets:
                    prefetch(target + 128)
            first = _products(lefts, rights, 0, row), _products(lefts, rights, 1, row)
            second = _products(lefts, rights, 2, row), _products(lefts, rights, 3, row)
            add_transposed(targets, first + second)
        for i in range(n & ~3, n):
            add_quad(base + stride * codes[i], _dot_quad(lefts, rights, start + i, start + i + 1))


@helper
def add_rest(
    records: Array,
    codes: Array,
    factors: Array,
    centred: Array,
    products: Array,
    sums: Array,
    start: int,
    stop: int,
    one_run: bool,
) -> None:
    """Add rows to the fields beyond those that every record has."""
    codes = codes[start:stop]
    for c in range(len(centred)):
        values = rows_of(factors, centred[c, SOURCE], start, stop)
        out = rows_of(factors, centred[c, TARGET], start, stop)
        field = np.uint64(centred[c, ANCHOR_FIELD])
        if one_run:
            anchor = records[codes[0], field]
            for i in range(len(out)):
                out[i] = values[i] - anchor
        else:
            for i in range(len(out)):
                out[i] = values[i] - records[codes[i], field]
    compute(products, factors, start, stop)
    _add_sums(records, codes, factors, sums, start, one_run)
