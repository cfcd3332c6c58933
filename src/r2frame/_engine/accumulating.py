"""The fast pass: add rows to their groups' records in float64.

Sums about an anchor lose digits as they grow long, or heavy next to the rows that chose the
anchor. Before that can matter a record is *spilled*: set aside to be merged, and restarted
about its mean.
"""

import numpy as np

from r2frame._engine import memory
from r2frame._engine.columns import FLOAT
from r2frame._engine.grouping import Part
from r2frame._engine.jit import (
    BLOCK,
    CACHE_BYTES,
    Array,
    difference,
    helper,
    inlined,
    kernel,
    reduction,
)
from r2frame._engine.key_table import CODE_PADDING
from r2frame._engine.layout import (
    ADD,
    ANCHOR,
    ANCHOR_FIELD,
    LIMIT,
    SOURCE,
    SQUARES_FIELD,
    SUBTRACT,
    SUM_FIELD,
    TARGET,
    USED,
    WEIGHT,
    Layout,
)
from r2frame._engine.merging import merge_records
from r2frame._engine.primitives import (
    address_of,
    keep_scalar,
    prefetch,
    unlikely,
    view,
)
from r2frame._engine.quads import Quad, add_quad, add_transposed, load_quad, minus, times
from r2frame._engine.reading import (
    LONG_KIND,
    ColumnSet,
    block_rows,
    chunk_at,
    read_floats,
    source_address,
)
from r2frame._engine.screening import all_ordinary, ceiling, drop_rows
from r2frame._engine.sorting import sort_words

# A sum's relative error is under 2**-53 * (rows + _ROUNDINGS) * its weight / the anchor's.
_ERROR_BUDGET, _ROUNDINGS = 4096.0, 9.0
_MOST_ROWS = 1024.0
_MOST_BLOCKS = 256
_TINY = 1e-60
_SHORTEST_RUN = 24
"""From this mean length, runs of one key are summed whole, with SIMD."""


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


@inlined
def _limit(support: float, weighted: bool) -> float:
    """What rows * weight may reach, or without weights the rows, about an anchor of some weight."""
    budget = _ERROR_BUDGET * support
    return budget if weighted else min(_MOST_ROWS, np.sqrt(budget))


@helper
def _extend(record: Array, centred: Array, weighted: bool) -> bool:
    """Let a full record take four times the rows, if its anchors turned out near the means."""
    weight, rows = record[WEIGHT], record[USED] if weighted else record[WEIGHT]
    limit = 16 * rows * weight if weighted else min(_MOST_ROWS, 4 * rows)
    near = rows < _MOST_ROWS and limit > record[LIMIT]
    for c in range(len(centred)):
        pull = record[centred[c, SUM_FIELD]]
        near &= pull * pull <= 0.75 * weight * record[centred[c, SQUARES_FIELD]]
    if near:
        record[LIMIT] = limit
    return bool(near)


@helper
def _spill(record: Array, centred: Array, weighted: bool, out: Array) -> None:
    for field in range(len(record)):
        out[field], record[field] = record[field], 0.0
    record[LIMIT] = _limit(out[WEIGHT], weighted)
    for c in range(len(centred)):
        anchor = centred[c, ANCHOR_FIELD]
        record[anchor] = out[anchor] + out[centred[c, SUM_FIELD]] / out[WEIGHT]


@inlined
def _field(record: int, field: int) -> float:
    value: float = view(record + 8 * field, 1, np.float64)[0]
    return value


@inlined
def _is_full(record: int, weight: float, weighted: bool) -> bool:
    """Whether a record is new, or cannot take more weight. Without weights, WEIGHT counts rows."""
    if weighted:
        rows, total = _field(record, USED), _field(record, WEIGHT) + weight
        return rows >= _MOST_ROWS or (rows + _ROUNDINGS) * total > _field(record, LIMIT)
    bits = view(record, WEIGHT + 1, np.int64)  # which order as the floats do, and faster
    return bool(bits[WEIGHT] >= bits[LIMIT])


@inlined
def _four_records(base: int, stride: int, codes: Array, first: int) -> tuple[int, int, int, int]:
    four = view(address_of(codes) + 4 * first, 4, codes)
    a, b, c, d = stride * four[0], stride * four[1], stride * four[2], stride * four[3]
    return base + a, base + b, base + c, base + d


@inlined
def _scatter_quads(
    records: Array,
    codes: Array,
    columns: tuple[int, int, int],
    start: int,
    streams: Array,
    weighted: bool,
) -> int:
    """Add rows four at a time, until a record is full. Meanwhile fetch the next block."""
    base, stride, (ys, preds, weights) = address_of(records), records.strides[0], columns
    far, w = stride * len(records) > CACHE_BYTES, (1.0, 1.0, 1.0, 1.0)
    while start + 4 <= len(codes):
        at = 8 * start
        prefetch(streams[np.uint64(start >> 1 & 2)] + at)
        prefetch(streams[np.uint64(start >> 1 & 2 | 1)] + at)
        if far:
            for upcoming in _four_records(base, stride, codes, start + CODE_PADDING - 4):
                prefetch(upcoming)
                if stride > 64:
                    prefetch(upcoming + 64)
                    prefetch(upcoming + stride - 8)
        a, b, c, d = _four_records(base, stride, codes, start)
        if weighted:
            w = load_quad(weights + at)
        # Two of the rows may share a record, so each is checked as if all four did.
        if unlikely(
            _is_full(a, 4 * w[0], weighted)
            or _is_full(b, 4 * w[1], weighted)
            or _is_full(c, 4 * w[2], weighted)
            or _is_full(d, 4 * w[3], weighted)
        ):
            break
        y = load_quad(ys + at)
        anchors = (_field(a, ANCHOR), _field(b, ANCHOR), _field(c, ANCHOR), _field(d, ANCHOR))
        deviation, error = minus(y, anchors), minus(load_quad(preds + at), y)
        pull, first = times(w, deviation), 8 * WEIGHT
        sums = (w, pull, times(pull, deviation), times(times(w, error), error))
        add_transposed((a + first, b + first, c + first, d + first), sums)
        if weighted:
            for record in (a, b, c, d):
                view(record, WEIGHT, np.float64)[USED] += 1
        start += 4
    return start


@inlined
def _scatter_head(
    records: Array,
    codes: Array,
    factors: Array,
    weight: int,
    centred: Array,
    start: int,
    streams: Array,
    weighted: bool,
) -> int:
    """Add rows to the fields that every record has, up to a row whose record must be spilled."""
    n, columns = len(codes), (factors[0], factors[1], factors[weight])
    while start < n:
        start = _scatter_quads(records, codes, columns, start, streams, weighted)
        for i in range(start, min(start + 4, n)):
            record, w = records[codes[np.uint64(i)]], _field(columns[2], i)
            if _is_full(address_of(record), w, weighted):
                if record[WEIGHT]:
                    return i
                record[LIMIT] = _limit(w, weighted)
                for c in range(len(centred)):
                    anchor = _field(factors[np.uint64(centred[c, SOURCE])], i)
                    record[np.uint64(centred[c, ANCHOR_FIELD])] = anchor
                    keep_scalar()
            y = _field(columns[0], i)
            deviation, error = y - record[ANCHOR], _field(columns[1], i) - y
            sums = (w, w * deviation, w * deviation * deviation, w * error * error)
            add_quad(address_of(record) + 8 * WEIGHT, sums)
            record[USED] += 1
        start += 4
    return n


@inlined
def _products(lefts: tuple[int, ...], rights: tuple[int, ...], k: int, row: int) -> Quad:
    products: Quad = times(load_quad(lefts[k] + 8 * row), load_quad(rights[k] + 8 * row))
    return products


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
            targets, row = _four_records(base, stride, codes, i), start + i
            if wide and s & 4:  # a later pass's cache line
                for target in targets:
                    prefetch(target + 128)
            first = _products(lefts, rights, 0, row), _products(lefts, rights, 1, row)
            second = _products(lefts, rights, 2, row), _products(lefts, rights, 3, row)
            add_transposed(targets, first + second)
        for i in range(n & ~3, n):
            add_quad(base + stride * codes[i], _dot_quad(lefts, rights, start + i, start + i + 1))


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
def _add_unscreened(record: Array, factors: Array, n: int, fields: Array, errors: Array) -> bool:
    """Add a block to an anchored record straight from memory, if its sums show that was safe."""
    if not 0 < record[WEIGHT] < _MOST_BLOCKS * BLOCK:
        return False
    y, rows, pulls, squares = _rows(factors, 0, 0, n), 0.0, 0.0, 0.0
    for at in range(len(fields)):
        pred = _rows(factors, at + 1, 0, n)
        rows, pulls, squares, errors[at] = _sum_head(y, pred, None, record[ANCHOR])
        if not _TINY < errors[at] < 1 / _TINY:
            return False
    if not (_TINY < squares < 1 / _TINY and 2 * pulls * pulls < rows * squares):
        return False
    add_quad(address_of(record) + 8 * WEIGHT, (rows, pulls, squares, 0.0))
    for at in range(len(fields)):
        record[fields[at]] += errors[at]
    return True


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
def _count_changes(codes: Array) -> int:
    """How often the code changes, or a count that is too high for runs if it starts that way."""
    changes = 0
    for start, stop in ((0, min(32, len(codes) - 1)), (32, len(codes) - 1)):
        if changes > 16:
            return len(codes)
        for i in range(start, stop):
            changes += codes[np.uint64(i)] != codes[np.uint64(i + 1)]
    return changes


@helper
def _run_end(codes: Array, start: int) -> int:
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
    _add_sums(records, codes, factors, sums, start, one_run)


@kernel
def _accumulate(
    table: Array,
    row: int,
    stop: int,
    all_codes: Array,
    one_group: bool,
    weighted: bool,
    count_causes: bool,
    arithmetic: Array,
    centred: Array,
    centring: Array,
    products: Array,
    sums: Array,
    error_fields: Array,
    records: Array,
    extreme_groups: Array,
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
    in_runs, streams, errors = True, work[3], view(address_of(work), BLOCK, np.float64)
    for turn in range(4):
        streams[turn] = address_of(scratch)
    weight = n_columns - weighted  # the last column, or the factor of ones after it
    for factor in range(len(factors)):
        factors[factor] = address_of(scratch[factor])
    for i in range(scratch.shape[1]):
        scratch[n_columns, i] = 1.0

    while row < stop and n_spills <= half:
        # Scattering many factors goes faster in blocks small enough to keep them all in cache.
        most_rows = min(half, BLOCK if in_runs or len(factors) <= 6 else BLOCK // 4)
        n, clean = block_rows(table, row, min(stop, row + most_rows)), True
        unscreened = one_group and len(error_fields) > 0
        for column in range(n_columns):
            chunk = chunk_at(table, column, row)
            factors[column] = read_floats(chunk, row, n, scratch[column])
            unscreened &= chunk[LONG_KIND] == FLOAT
            streams[column & 3] = source_address(chunk, row + n)
        for turn in range(32 if unscreened else 0):
            prefetch(streams[turn & 1] + 32 * turn)
        if unscreened and _add_unscreened(records[0], factors, n, error_fields, errors):
            row += n
            continue
        for column in range(n_columns):
            most = ceiling(chunk_at(table, column, row))
            clean = clean and all_ordinary(_rows(factors, column, 0, n), most, column == weight)
        codes = all_codes[row - first : row - first + n]
        if not clean:
            groups = (codes, records, extreme_groups)
            codes = drop_rows(
                table, row, weighted, count_causes, *groups, factors, scratch, work, faults
            )
        row += n

        n, changes = len(codes), 0
        if len(sums):
            _compute(arithmetic, factors, 0, n)
        if not one_group:
            changes = _count_changes(codes)
        in_runs, start = changes * _SHORTEST_RUN < n - 8, 0
        while start < n:
            if in_runs:
                end, full = _run_end(codes, start) if changes else n, start
            elif weighted:
                end = full = _scatter_head(
                    records, codes, factors, weight, centred, start, streams, True
                )
            else:
                end = full = _scatter_head(
                    records, codes, factors, weight, centred, start, streams, False
                )
            if len(sums) and end > start and not in_runs:
                _add_rest(records, codes, factors, centring, products, sums, start, end, in_runs)
            crowded = full < n and records[codes[full], WEIGHT] > 0
            if crowded and (in_runs or not _extend(records[codes[full]], centred, weighted)):
                _spill(records[codes[full]], centred, weighted, spills[n_spills])
                spill_codes[n_spills] = codes[full]
                n_spills += 1
            if in_runs:
                record, w = records[codes[start]], _rows(factors, weight, start, end)
                y, pred = _rows(factors, 0, start, end), _rows(factors, 1, start, end)
                _anchor_run(record, factors, w, weighted, centred, start)
                add_quad(address_of(record) + 8 * WEIGHT, _sum_head(y, pred, w, record[ANCHOR]))
                record[USED] = end - start
                if len(sums):
                    _add_rest(
                        records, codes, factors, centring, products, sums, start, end, in_runs
                    )
            start = end
    return row, n_spills


class _Spills:
    """One part's spilled records. They are merged often enough to stay about as few as groups."""

    def __init__(self, layout: Layout, rows: int) -> None:
        room = 2 * max(1, min(rows, 4 * BLOCK, max(64, (1 << 21) // layout.width)))
        self.records, self.codes = memory.empty(room, layout.width), np.empty(room, np.uint64)
        self.count = 0
        self._layout = layout
        self._held: list[tuple[Array, Array]] = []

    def make_room(self) -> None:
        if self.count > len(self.codes) // 2:
            self._held.append(
                (self.codes[: self.count].copy(), self.records[: self.count].copy().T)
            )
            self.count = 0
            sizes = [len(codes) for codes, _ in self._held]
            if sum(sizes) > 2 * sizes[0] + len(self.codes):
                self._held = [self._merged()]

    def add_to(self, records: Array) -> None:
        if self.count or self._held:
            self._held.append((self.codes[: self.count], self.records[: self.count].T))
            spilled = np.zeros(len(records), np.bool_)
            for codes, _ in self._held:
                spilled[codes] = True
            touched = spilled.nonzero()[0].astype(np.uint64)
            self._held.append((touched, records[touched].T))
            records[touched] = self._merged()[1].T

    def _merged(self) -> tuple[Array, Array]:
        codes = np.concatenate([codes for codes, _ in self._held])
        parts = [records for _, records in self._held]
        for records in () if self._layout.weighted else parts:
            records[USED] = records[WEIGHT]
        segments = sort_words(codes[:, None])
        return codes[segments.firsts()], merge_records(self._layout, parts, segments)


def accumulate(layout: Layout, values: ColumnSet, part: Part) -> tuple[Array, Array]:
    """A part's records, indexed [field, local code], and the counts of `drop_rows`."""
    rows, program = len(part.span), layout.program
    records, extreme_groups = np.zeros((1, layout.width)), np.zeros(1, np.bool_)
    spills = _Spills(layout, rows)
    faults = np.zeros(layout.n_columns + 1, np.int64)
    factors, work = np.empty(layout.n_factors, np.int64), np.empty((4, BLOCK + 8), np.int64)
    scratch = np.empty((layout.n_factors, min(rows, BLOCK) + 8))  # padded against cache aliasing
    known = 0
    for start, stop, codes in part:
        if part.size > len(records):
            old = records
            records = memory.empty(part.capacity, layout.width)
            records[:known] = old[:known]
            extreme_groups.resize(len(records), refcheck=False)
        records[known : part.size] = 0
        row, known = start, part.size
        while row < stop:
            spills.make_room()
            row, spills.count = _accumulate(
                *(values.table, row, stop, codes[row - start :], part.table is None),
                *(layout.weighted, layout.count_causes),
                *(
                    program.arithmetic,
                    program.centred,
                    layout.centring,
                    program.products,
                    program.sums,
                ),
                layout.error_fields,
                *(records, extreme_groups, spills.records, spills.codes, spills.count),
                *(faults, factors, scratch, work),
            )
    spills.add_to(records)
    fields = records[: part.size].T
    if not layout.weighted:
        fields[USED] = fields[WEIGHT]
    fields[WEIGHT, extreme_groups.nonzero()[0]] = np.nan  # which no merge undoes
    return fields, faults
