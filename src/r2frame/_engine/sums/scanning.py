"""Take a layout's sums over a batch of rows, in the precision that each group turns out to need."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from r2frame._engine.data.arrays import (
    aligned_zeros,
    census,
    gather,
    is_extreme,
    missing_in_any,
    to_exact,
    to_floats,
)
from r2frame._engine.data.columns import Column, from_numpy
from r2frame._engine.data.matrices import copy_rows, rows_at_once
from r2frame._engine.jit import CACHED_BYTES, Array
from r2frame._engine.keys.grouping import FEW_ROWS, ArrayKeys, Grouping, Morsel, Part
from r2frame._engine.keys.sorting import Segments, by_code
from r2frame._engine.machine.precision import Precision
from r2frame._engine.machine.threads import MORSEL, Span
from r2frame._engine.sums.adding import add_rows
from r2frame._engine.sums.cross_products import add_cross_products
from r2frame._engine.sums.layout import Layout, Sum
from r2frame._engine.sums.merging import merge_records
from r2frame._engine.sums.records import Shape
from r2frame._engine.sums.sums import Sums

_LOG_BYTES = 1 << 19
_MOST_SUMS = 48
"""A layout with more is taken in panels, so that no kernel is slow to compile."""

_Derived = tuple[Hashable, Array | None, Array | None]
_shape = lru_cache(256)(Shape)


def _add_part(
    shape: Shape,
    cost: float,
    derived: Callable[[Part], _Derived],
    part: Part,
    morsels: Callable[..., Iterator[Morsel]],
) -> tuple[Array, Any, Any]:
    """A part's records, and the codes and records of any flushes."""
    size, rows, own = (shape.precision, shape.width), len(part.span), derived(part)
    records, layout = aligned_zeros(part.capacity, *size), shape.layout
    room = min(rows // 32, _LOG_BYTES // (8 * shape.precision * shape.width)) + 1

    def new_log() -> tuple[Array, Array]:
        return np.empty((room, *size)), np.zeros(room + 1, np.int64)

    logs = [new_log()]

    def add(kernel: Callable[..., int], start: int, stop: int) -> None:
        while (start := kernel(start, stop, records, *logs[-1])) < stop:
            logs.append(new_log())

    for columns, start, stop, codes in morsels(1 if layout.looped else cost):
        if part.size > len(records):
            known, records = records, aligned_zeros(part.capacity, *size)
            records[: len(known)] = known
        if not layout.looped:
            far = records[: part.size].nbytes * (1 + 2 * bool(own[0])) > CACHED_BYTES
            form = shape, columns.storages, rows > FEW_ROWS, far
            add(partial(add_rows, *form, *own, columns.table, codes, start), start, stop)
            continue
        at_once = rows_at_once(layout.n_values, part.size)
        for first, last in Span(start, stop).morsels(MORSEL / at_once):
            some = None if codes is None else codes[first - start : last - start]
            inputs = shape, columns.is_long, copy_rows(columns, first, last), by_code(some), some
            add(partial(add_cross_products, *inputs), 0, last - first)
    if not logs[0][1][0]:
        return records[: part.size], None, None
    log_codes = np.concatenate([codes[1 : 1 + codes[0]] for _, codes in logs])
    return records[: part.size], log_codes, np.concatenate([log[: codes[0]] for log, codes in logs])


def _merged(
    shape: Shape,
    found: Sequence[tuple[Array, Any, Any]],
    segments: Segments,
    groups_of: Callable[[int, Array], Array],
) -> tuple[Array, Array | None]:
    """Some parts' records and flushes. `groups_of` gives the groups of a part's codes."""
    sources = [records for records, _, _ in found]
    if logs := [(at, codes, log) for at, (_, codes, log) in enumerate(found) if codes is not None]:
        segments = segments.extended(np.concatenate([groups_of(at, own) for at, own, _ in logs]))
        sources += [log for _, _, log in logs]
    return merge_records(shape.layout, shape, sources, segments)


def _scan(
    layout: Layout,
    values: Sequence[Column],
    grouping: Grouping,
    precision: Precision,
    derived: Callable[[Part], _Derived] = lambda _: (None, None, None),
) -> tuple[Sums, Array | None]:
    long = precision == Precision.FLOAT and any(column.storage.is_long for column in values)
    shape = _shape(layout, precision, long)
    cost = max(1, shape.width * precision**2 / 16)
    owned: dict[str, Array] = {}  # filled by `setdefault`, so that all threads get one array

    def add(part: Part, morsels: Callable[..., Iterator[Morsel]]) -> Any:
        found = _add_part(shape, cost, derived, part, morsels)
        if not part.owns:
            return found
        fields, ranges = _merged(shape, [found], Segments.apart(part.size), lambda _, codes: codes)
        size = precision, layout.width, len(grouping)
        owned.setdefault("fields", np.empty(size))[:, :, part.owns] = fields
        if ranges is not None:
            owned.setdefault("ranges", np.zeros(len(grouping), np.uint8))[part.owns] = ranges
        return None

    found = grouping.visit(add, values, cost)
    if owned:
        return Sums(layout, owned["fields"]), owned.get("ranges")
    fields, ranges = _merged(
        shape, found, grouping.segments, lambda at, own: grouping.groups[at][own]
    )
    return Sums(layout, fields), ranges


def scan_derived(
    layout: Layout,
    values: Sequence[Column],
    grouping: Grouping,
    derivation: Hashable,
    numbers: Array,
    rows: Array,
) -> Sums:
    """Sums of what a `derivation` works out of the values, with numbers[rows[g]] in group g.

    The groups have been found, and what is derived stays within float64's range.
    """
    own = {
        part: rows.take(groups)
        for part, groups in zip(grouping.parts, grouping.groups, strict=True)
    }
    return _scan(
        layout, values, grouping, Precision.FLOAT, lambda part: (derivation, numbers, own[part])
    )[0]


def refine(
    sums: Sums, chosen: Array, values: Sequence[Column], grouping: Grouping, precision: Precision
) -> Sums:
    """Take the sums of the groups in a mask again, in a greater precision."""
    if 2 * sums.n[chosen].sum() > grouping.rows:
        return scan(sums.layout, values, grouping, max(precision, sums.precision))
    groups = grouping.row_groups()
    rows = np.flatnonzero(chosen.take(groups))
    some = Grouping(ArrayKeys([groups[rows]]), len(rows))
    again = scan(sums.layout, [gather(to_exact(own), rows) for own in values], some, precision)
    return sums.replaced(some.keys.arrays[0], again)


@lru_cache(16)
def _panels(layout: Layout) -> list[tuple[Layout, list[int], Array]]:
    """Layouts that make up a large one: each with its columns, and its fields' places in that.

    They number their columns afresh, so that those of the same form share a kernel.
    """
    by_columns: dict[frozenset[int], list[Sum]] = {}
    for each in layout.sums:
        columns = frozenset().union(*(factor.columns for factor in each.factors))
        by_columns.setdefault(columns, []).append(each)
    bundles: list[list[Sum]] = [[]]
    for columns in sorted(by_columns, key=lambda own: sorted(own, reverse=True)):
        if len(bundles[-1]) + len(by_columns[columns]) > _MOST_SUMS // 2:
            bundles.append([])
        bundles[-1] += by_columns[columns]
    panels = []
    for bundle in bundles:
        used = sorted({0}.union(*(factor.columns for each in bundle for factor in each.factors)))
        there, back = {place: at for at, place in enumerate(used)}, dict(enumerate(used))
        own = [each.renumbered(there) for each in bundle]
        panel = Layout(len(used) + 1, layout.weighted, own, len(layout.counts) > 1)
        places = [layout.field(each.renumbered(back)) for each in panel.sums]
        places += range(layout.first_count, layout.first_mean)
        places += [
            layout.first_mean + layout.centred.index(f.renumbered(back)) for f in panel.centred
        ]
        panels.append((panel, used, np.array(places)))
    return panels


def _scan_in_panels(
    layout: Layout, values: Sequence[Column], grouping: Grouping, precision: Precision
) -> Sums:
    grouping.find()
    # One more column drops the rows that other panels' columns are missing in.
    gate = (
        np.broadcast_to(np.uint8(0), grouping.rows),
        missing_in_any(values[: layout.n_values]),
    )
    rest = [from_numpy(*gate), *values[layout.n_values :]]
    found = [
        (places, scan(panel, [*(values[at] for at in used), *rest], grouping, precision))
        for panel, used, places in _panels(layout)
    ]
    precision = max(own.precision for _, own in found)
    fields = np.empty((precision, layout.width, len(grouping)))
    for places, own in found:
        fields[:, places] = own.promoted(precision).fields
    return Sums(layout, fields)


def scan(
    layout: Layout,
    values: Sequence[Column],
    grouping: Grouping,
    precision: Precision = Precision.FLOAT,
) -> Sums:
    """The sums of a grouping's groups, in at least some precision."""
    if len(layout.sums) > _MOST_SUMS and not layout.looped:
        return _scan_in_panels(layout, values, grouping, precision)
    sums, ranges = _scan(layout, values, grouping, precision)
    if ranges is not None and (extreme := [own for own in values if census(own).extreme]):
        # Only a group that holds an extreme value can have left float64's range.
        rows = np.logical_or.reduce([is_extreme(np.abs(to_floats(own))) for own in extreme])
        chosen = np.bincount(grouping.row_groups()[rows], minlength=len(sums)) * ranges > 0
        if chosen.any():
            return refine(sums, chosen, values, grouping, Precision.EXTENDED)
    return sums
