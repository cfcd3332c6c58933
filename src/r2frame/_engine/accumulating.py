"""The fast pass: add rows to their groups' records in float64.

Sums about an anchor lose digits as they grow long, or heavy next to the rows that chose the
anchor. Before that can matter a record is *spilled*: set aside to be merged, and restarted
about its mean.
"""

import numpy as np

from r2frame._engine.columns import FLOAT, address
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
    add_product_quads,
    add_quad,
    address_of,
    keep_scalar,
    prefetch,
    unlikely,
    view,
)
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
_ERROR_BUDGET, _ROUNDINGS = 4096.0, 8.0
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
    """Add rows to the fields that every record has, up to a row whose record must be spilled.

    Without weights, WEIGHT counts the rows and USED is left for later. Meanwhile the next block
    is fetched from `streams`, eight addresses that take turns.
    """
    n, base, stride = len(codes), address_of(records), records.strides[0]
    y, pred, weights = (
        _rows(factors, 0, 0, n),
        _rows(factors, 1, 0, n),
        _rows(factors, weight, 0, n),
    )
    far = stride > 64 and stride * len(records) > CACHE_BYTES
    ahead = view(address_of(codes) + 4 * CODE_PADDING, n, codes)  # every buffer of codes is padded
    for i in range(np.uint64(start), np.uint64(n)):
        upcoming = base + stride * np.int64(ahead[i])
        prefetch(upcoming)
        if far:
            prefetch(upcoming + 64)
            prefetch(upcoming + stride - 8)
        prefetch(streams[i & np.uint64(7)] + 8 * np.int64(i))
        place, w = base + stride * np.int64(codes[i]), weights[i] if weighted else 1.0
        record = view(place, records.shape[1], records)
        if weighted:
            used = record[USED] + 1
            full = (used + _ROUNDINGS) * (record[WEIGHT] + w) > record[LIMIT] or used > _MOST_ROWS
        else:
            bits = view(place, len(record), np.int64)  # which order as the floats do, and faster
            full = bits[WEIGHT] >= bits[LIMIT]
        if unlikely(full):
            if record[WEIGHT]:
                return int(np.int64(i))
            record[LIMIT] = _limit(w, weighted)
            for c in range(len(centred)):
                anchor = _rows(factors, centred[c, SOURCE], 0, n)[i]
                record[np.uint64(centred[c, ANCHOR_FIELD])] = anchor
                keep_scalar()
        deviation, error = y[i] - record[ANCHOR], pred[i] - y[i]
        if weighted:
            record[USED] = used
        pull = w * deviation
        add_quad(place + 8 * WEIGHT, (w, pull, pull * deviation, w * error * error))
    return n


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
            four = view(address_of(codes) + 4 * i, 4, codes)
            a, b, c, d = stride * four[0], stride * four[1], stride * four[2], stride * four[3]
            if wide and s & 4:  # a later pass's cache line
                for offset in (a, b, c, d):
                    prefetch(base + offset + 128)
            add_product_quads((base + a, base + b, base + c, base + d), lefts, rights, start + i)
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
    for turn in range(8):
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
            streams[column & 7] = source_address(chunk, row + n)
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


def _new_records(count: int, width: int) -> Array:
    """Zeroed records. Many of them start on a cache line, so that the head takes just one."""
    if count < BLOCK:
        return np.zeros((count, width))
    memory = np.zeros(count * width + 8)
    skip = -address(memory) % 64 // 8
    return memory[skip : skip + count * width].reshape(count, width)


class _Spills:
    """One part's spilled records. They are merged often enough to stay about as few as groups."""

    def __init__(self, layout: Layout, rows: int) -> None:
        room = 2 * max(1, min(rows, 4 * BLOCK, max(64, (1 << 21) // layout.width)))
        self.records, self.codes = np.empty((room, layout.width)), np.empty(room, np.uint64)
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
            touched = np.unique(np.concatenate([codes for codes, _ in self._held]))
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
    records, extreme_groups = _new_records(1, layout.width), np.zeros(1, np.bool_)
    spills = _Spills(layout, rows)
    faults = np.zeros(layout.n_columns + 1, np.int64)
    factors, work = np.empty(layout.n_factors, np.int64), np.empty((4, BLOCK + 8), np.int64)
    scratch = np.empty((layout.n_factors, min(rows, BLOCK) + 8))  # padded against cache aliasing
    known = 0
    for start, stop, codes in part:
        if part.size > len(records):
            old = records
            records = _new_records(part.capacity, layout.width)
            records[:known] = old[:known]
            extreme_groups.resize(len(records), refcheck=False)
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
    fields[WEIGHT][extreme_groups[: part.size]] = np.nan  # which no merge undoes
    return fields, faults
