"""The fast pass: add rows to their groups' records in float64.

Sums about an anchor lose digits as they grow long, or heavy next to the rows that chose the
anchor. Before that can matter a record is *spilled*: set aside to be merged, and restarted
about its mean.
"""

import numpy as np

from r2frame._engine.columns import ColumnSet, address
from r2frame._engine.grouping import Part
from r2frame._engine.jit import (
    BLOCK,
    Array,
    address_of,
    helper,
    inlined,
    kernel,
    prefetch,
    reduction,
    view,
)
from r2frame._engine.key_table import next_capacity
from r2frame._engine.layout import (
    ADD,
    ANCHOR,
    ANCHOR_FIELD,
    ERROR_SQUARES,
    LIMIT,
    SOURCE,
    SUBTRACT,
    SUM_FIELD,
    TARGET,
    USED,
    WEIGHT,
    Y_SQUARES,
    Y_SUM,
    Layout,
)
from r2frame._engine.merging import merge_records
from r2frame._engine.reading import block_rows, chunk_at, read_floats
from r2frame._engine.screening import all_ordinary, ceiling, drop_rows
from r2frame._engine.sorting import sort_words

# A sum's relative error is under 2**-53 * rows * (its weight / the anchor's weight).
_ERROR_BUDGET = 4096.0
_MOST_ROWS = 1024.0
_SHORTEST_RUN = 24
"""From this mean length, runs of one key are summed whole, with SIMD."""
_AHEAD = 32


@inlined
def _rows(factors: Array, factor: int, start: int, stop: int) -> Array:
    rows: Array = view(factors[factor] + 8 * start, stop - start, np.float64)
    return rows


@helper
def _compute(steps: Array, factors: Array, start: int, stop: int) -> None:
    for step in range(len(steps)):
        out = _rows(factors, steps[step, 0], start, stop)
        a = _rows(factors, steps[step, 1], start, stop)
        b = _rows(factors, steps[step, 2], start, stop)
        if steps[step, 3] == SUBTRACT or steps[step, 3] == ADD:
            sign = 1.0 if steps[step, 3] == ADD else -1.0
            for i in range(len(out)):
                out[i] = a[i] + sign * b[i]
        else:
            for i in range(len(out)):
                out[i] = a[i] * b[i]


@helper
def _spill(record: Array, centred: Array, out: Array) -> None:
    for field in range(len(record)):
        out[field], record[field] = record[field], 0.0
    record[LIMIT] = _ERROR_BUDGET * out[WEIGHT]
    for c in range(len(centred)):
        anchor = centred[c, ANCHOR_FIELD]
        record[anchor] = out[anchor] + out[centred[c, SUM_FIELD]] / out[WEIGHT]


@helper
def _scatter_head(
    records: Array, codes: Array, factors: Array, weight: int, centred: Array, start: int
) -> int:
    """Add rows to the fields that every record has, up to a row whose record must be spilled."""
    n = len(codes)
    y, pred, w = _rows(factors, 0, 0, n), _rows(factors, 1, 0, n), _rows(factors, weight, 0, n)
    base, stride = address_of(records), records.strides[0]
    for i in range(np.uint64(start), np.uint64(n)):
        if i + np.uint64(_AHEAD) < np.uint64(n):
            prefetch(base + stride * np.int64(codes[i + np.uint64(_AHEAD)]))
        record = records[codes[i]]
        used, total = record[USED] + 1, record[WEIGHT] + w[i]
        if used * total > record[LIMIT] or used > _MOST_ROWS:
            if used > 1:
                return int(np.int64(i))
            record[LIMIT] = _ERROR_BUDGET * w[i]
            for c in range(len(centred)):
                record[centred[c, ANCHOR_FIELD]] = _rows(factors, centred[c, SOURCE], 0, n)[i]
        deviation, error = y[i] - record[ANCHOR], pred[i] - y[i]
        pull, squared_error = w[i] * deviation, w[i] * error * error
        record[USED], record[WEIGHT] = used, total
        record[Y_SUM] += pull
        record[Y_SQUARES] += pull * deviation
        record[ERROR_SQUARES] += squared_error
    return n


@helper
def _scatter_sums(
    records: Array, codes: Array, factors: Array, sums: Array, start: int, stop: int
) -> None:
    """Add a * b to a field for each of `sums`, four fields per visit to a record."""
    for s in range(0, len(sums) - 3, 4):
        f0, f1 = np.uint64(sums[s, 0]), np.uint64(sums[s + 1, 0])
        f2, f3 = np.uint64(sums[s + 2, 0]), np.uint64(sums[s + 3, 0])
        a0, b0 = _pair(factors, sums[s], start, stop)
        a1, b1 = _pair(factors, sums[s + 1], start, stop)
        a2, b2 = _pair(factors, sums[s + 2], start, stop)
        a3, b3 = _pair(factors, sums[s + 3], start, stop)
        for i in range(len(codes)):
            record = records[codes[i]]
            t0, t1, t2, t3 = a0[i] * b0[i], a1[i] * b1[i], a2[i] * b2[i], a3[i] * b3[i]
            record[f0] += t0
            record[f1] += t1
            record[f2] += t2
            record[f3] += t3
    for s in range(len(sums) & ~3, len(sums)):
        field = np.uint64(sums[s, 0])
        a, b = _pair(factors, sums[s], start, stop)
        for i in range(len(codes)):
            records[codes[i], field] += a[i] * b[i]


@inlined
def _pair(factors: Array, step: Array, start: int, stop: int) -> tuple[Array, Array]:
    return _rows(factors, step[1], start, stop), _rows(factors, step[2], start, stop)


@reduction
def _weighted_mean(values: Array, w: Array, guess: float) -> float:
    pull, total = 0.0, 0.0
    for i in range(len(values)):
        pull += w[i] * _difference(values[i], guess)
        total += w[i]
    return guess + _quotient(pull, total)


@inlined
def _difference(a: float, b: float) -> float:
    """a - b where a reduction must not regroup it."""
    return a - b


@inlined
def _quotient(a: float, b: float) -> float:
    return a / b


@reduction
def _sum_head(record: Array, y: Array, pred: Array, w: Array) -> None:
    anchor, total, pulls, squares, errors = record[ANCHOR], 0.0, 0.0, 0.0, 0.0
    for i in range(len(y)):
        deviation, error = _difference(y[i], anchor), _difference(pred[i], y[i])
        total += w[i]
        pulls += w[i] * deviation
        squares += w[i] * deviation * deviation
        errors += w[i] * error * error
    record[USED] += len(y)
    record[WEIGHT] += total
    record[Y_SUM], record[Y_SQUARES], record[ERROR_SQUARES] = pulls, squares, errors


@reduction
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper
def _anchor_run(
    record: Array, factors: Array, w: Array, weighted: bool, centred: Array, start: int
) -> None:
    """Anchor an empty record at the means of a run of rows."""
    heaviest = 0
    for i in range(len(w) if weighted else 0):
        if w[i] > w[heaviest]:
            heaviest = i
    for c in range(len(centred)):
        values = _rows(factors, centred[c, SOURCE], start, start + len(w))
        record[centred[c, ANCHOR_FIELD]] = _weighted_mean(values, w, values[heaviest])
    record[LIMIT] = 0.0


@helper
def _run_end(codes: Array, start: int) -> int:
    code, stop = codes[start], start
    while stop + 16 <= len(codes):
        difference = 0
        for i in range(16):
            difference |= codes[np.uint64(stop + i)] ^ code
        if difference:
            break
        stop += 16
    while stop < len(codes) and codes[np.uint64(stop)] == code:
        stop += 1
    return stop


@helper
def _add_rest(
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
        values = _rows(factors, centred[c, SOURCE], start, stop)
        out = _rows(factors, centred[c, TARGET], start, stop)
        field = np.uint64(centred[c, ANCHOR_FIELD])
        if one_run:
            anchor = records[codes[0], field]
            for i in range(len(out)):
                out[i] = values[i] - anchor
        else:
            for i in range(len(out)):
                out[i] = values[i] - records[codes[i], field]
    _compute(products, factors, start, stop)
    if one_run:
        for s in range(len(sums)):
            a, b = _pair(factors, sums[s], start, stop)
            records[codes[0], sums[s, 0]] += _dot(a, b)
    else:
        _scatter_sums(records, codes, factors, sums, start, stop)


@kernel
def _accumulate(
    table: Array,
    row: int,
    stop: int,
    all_codes: Array,
    weighted: bool,
    count_causes: bool,
    arithmetic: Array,
    centred: Array,
    products: Array,
    sums: Array,
    records: Array,
    spills: Array,
    spill_codes: Array,
    n_spills: int,
    faults: Array,
    factors: Array,
    scratch: Array,
    work: Array,
) -> tuple[int, int]:
    """Add rows until `stop` or half-full spills. Returns the row reached and the spill count."""
    first, n_columns, half = row, len(faults) - 1, len(spills) // 2
    weight = n_columns - weighted  # the last column, or the factor of ones after it
    for factor in range(len(factors)):
        factors[factor] = address_of(scratch[factor])
    for i in range(scratch.shape[1]):
        scratch[n_columns, i] = 1.0

    while row < stop and n_spills <= half:
        n, clean = block_rows(table, row, stop if stop < row + half else row + half), True
        for column in range(n_columns):
            chunk = chunk_at(table, column, row)
            values = read_floats(chunk, row, n, scratch[column], work[0])
            factors[column] = address_of(values)
            clean = clean and all_ordinary(values, ceiling(chunk), column == weight)
        codes = all_codes[row - first : row - first + n]
        if not clean:
            codes = drop_rows(
                table, row, weighted, count_causes, codes, records, factors, scratch, work, faults
            )
        row += n

        n, changes = len(codes), 0
        if len(sums):
            _compute(arithmetic, factors, 0, n)
        for i in range(n - 1 if len(records) > 1 else 0):
            changes += codes[i] != codes[i + 1]
        in_runs, start = changes * _SHORTEST_RUN < n - 8, 0
        while start < n:
            if in_runs:
                end, full = _run_end(codes, start) if changes else n, start
            else:
                end = full = _scatter_head(records, codes, factors, weight, centred, start)
                if len(sums) and end > start:
                    _add_rest(records, codes, factors, centred, products, sums, start, end, in_runs)
            if full < n and records[codes[full], USED] > 0:
                _spill(records[codes[full]], centred, spills[n_spills])
                spill_codes[n_spills] = codes[full]
                n_spills += 1
            if in_runs:
                record, w = records[codes[start]], _rows(factors, weight, start, end)
                _anchor_run(record, factors, w, weighted, centred, start)
                _sum_head(record, _rows(factors, 0, start, end), _rows(factors, 1, start, end), w)
                if len(sums):
                    _add_rest(records, codes, factors, centred, products, sums, start, end, in_runs)
            start = end
    return row, n_spills


def _new_records(count: int, width: int) -> Array:
    """Zeroed records. Many of them start on a cache line, so that the head takes just one."""
    if count < BLOCK:
        return np.zeros((count, width))
    memory = np.zeros(count * width + 8)
    skip = -address(memory) % 64 // 8
    return memory[skip : skip + count * width].reshape(count, width)


def _merge_spills(layout: Layout, records: Array, spills: Array, codes: Array) -> None:
    touched = np.unique(codes)
    segments = sort_words(np.concatenate([codes, touched])[:, None])
    merged = merge_records(layout, [spills.T, records[touched].T], segments, threads=False)
    records[touched] = merged.T  # with no LIMIT left, so the next row spills them again


def accumulate(layout: Layout, values: ColumnSet, part: Part) -> tuple[Array, Array]:
    """A part's records, indexed [field, local code], and the counts of `drop_rows`."""
    rows, program = len(part.span), layout.program
    records = _new_records(1, layout.width)
    n_spills, room = 0, 2 * max(1, min(rows, 4 * BLOCK, max(64, (1 << 22) // layout.width)))
    spills, spill_codes = np.empty((room, layout.width)), np.empty(room, np.uint64)
    faults = np.zeros(layout.n_columns + 1, np.int64)
    factors, work = np.empty(layout.n_factors, np.int64), np.empty((3, BLOCK), np.int64)
    scratch = np.empty((layout.n_factors, min(rows, BLOCK) + 8))  # padded against cache aliasing
    for start, stop, codes in part:
        if part.size > len(records):
            old = records
            records = _new_records(next_capacity(len(old), part.size, rows), layout.width)
            records[: len(old)] = old
        row = start
        while row < stop:
            if n_spills > room // 2:
                _merge_spills(layout, records, spills[:n_spills], spill_codes[:n_spills])
                n_spills = 0
            row, n_spills = _accumulate(
                values.table,
                row,
                stop,
                codes[row - start :],
                layout.weighted,
                layout.count_causes,
                program.arithmetic,
                program.centred,
                program.products,
                program.sums,
                records,
                spills,
                spill_codes,
                n_spills,
                faults,
                factors,
                scratch,
                work,
            )
    if n_spills:
        _merge_spills(layout, records, spills[:n_spills], spill_codes[:n_spills])
    return records[: part.size].T, faults
