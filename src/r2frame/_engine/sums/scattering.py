"""Add rows in any order of groups to the fields that every record has."""

import numpy as np

from r2frame._engine.keys.table import CODE_PADDING
from r2frame._engine.machine.jit import (
    CACHE_BYTES,
    Array,
    inlined,
)
from r2frame._engine.machine.primitives import (
    address_of,
    keep_scalar,
    prefetch,
    unlikely,
    view,
)
from r2frame._engine.machine.quads import (
    add_quad,
    add_transposed,
    float_at,
    load_quad,
    minus,
    times,
)
from r2frame._engine.sums.factors import four_records
from r2frame._engine.sums.layout import (
    ANCHOR,
    ANCHOR_FIELD,
    LIMIT,
    SOURCE,
    USED,
    WEIGHT,
)
from r2frame._engine.sums.spilling import is_full, limit_for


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
            for upcoming in four_records(base, stride, codes, start + CODE_PADDING - 4):
                prefetch(upcoming)
                if stride > 64:
                    prefetch(upcoming + 64)
                    prefetch(upcoming + stride - 8)
        a, b, c, d = four_records(base, stride, codes, start)
        if weighted:
            w = load_quad(weights + at)
        # Rows may share a record, so each is checked as if all four did.
        if unlikely(
            is_full(a, 4 * w[0], weighted)
            or is_full(b, 4 * w[1], weighted)
            or is_full(c, 4 * w[2], weighted)
            or is_full(d, 4 * w[3], weighted)
        ):
            break
        y = load_quad(ys + at)
        anchors = (
            float_at(a, ANCHOR),
            float_at(b, ANCHOR),
            float_at(c, ANCHOR),
            float_at(d, ANCHOR),
        )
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
def scatter_head(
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
            record, w = records[codes[np.uint64(i)]], float_at(columns[2], i)
            if is_full(address_of(record), w, weighted):
                if record[WEIGHT]:
                    return i
                record[LIMIT] = limit_for(w, weighted)
                for c in range(len(centred)):
                    anchor = float_at(factors[np.uint64(centred[c, SOURCE])], i)
                    record[np.uint64(centred[c, ANCHOR_FIELD])] = anchor
                    keep_scalar()
            y = float_at(columns[0], i)
            deviation, error = y - record[ANCHOR], float_at(columns[1], i) - y
            sums = (w, w * deviation, w * deviation * deviation, w * error * error)
            add_quad(address_of(record) + 8 * WEIGHT, sums)
            record[USED] += 1
        start += 4
    return n
