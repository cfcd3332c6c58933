"""Merge records. Threads, stream batches, Dask partitions and clusters all come through here."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from r2frame._engine.columns import address
from r2frame._engine.jit import Array, inlined, kernel, prefetch, view
from r2frame._engine.layout import ANCHOR_FIELD, LIMIT, SUM_FIELD, USED, WEIGHT, Layout
from r2frame._engine.sorting import Segments, offsets
from r2frame._engine.threads import for_each_morsel
from r2frame._engine.wide import numbers

_LONGEST_SUM = 256
"""Longer segments merge in stages, so that rounding errors do not pile up."""
_AHEAD = 16
# A source of records: its first record's number, its address and its strides in bytes.
_FIRST, _ADDRESS, _FIELD_STRIDE, _RECORD_STRIDE = range(4)


@inlined
def shift(record: Array, distances: Array, shifts: Array) -> None:
    """Restate a record's sums about anchors that are lower by `distances`."""
    for step in range(len(shifts)):
        field, source = np.uint64(shifts[step, 0]), np.uint64(shifts[step, 1])
        record[field] += distances[np.uint64(shifts[step, 2])] * record[source]


@inlined
def _locate(sources: Array, item: int) -> tuple[int, int]:
    source = 0
    for later in range(1, len(sources)):
        source += item >= sources[later, _FIRST]
    at = np.uint64(source)
    place = sources[at, _ADDRESS] + (item - sources[at, _FIRST]) * sources[at, _RECORD_STRIDE]
    return place, sources[at, _FIELD_STRIDE]


@inlined
def _read(place: tuple[int, int], field: int, like: Array) -> Any:
    return view(place[0] + field * place[1], 1, like)[0]


@kernel
def _merge(
    sources: Array,
    order: Array,
    starts: Array,
    first: int,
    stop: int,
    centred: Array,
    shifts: Array,
    result: Array,
    workspace: Array,
) -> None:
    out, work = numbers(result), numbers(workspace)
    record, total, anchors, distances = work[0], work[1], work[2], work[3]
    for group in range(np.uint64(first), np.uint64(stop)):
        begin, end = np.uint64(starts[group]), np.uint64(starts[group + np.uint64(1)])
        for at in range(begin + np.uint64(_AHEAD), end + np.uint64(_AHEAD)):
            if at < len(order):
                prefetch(_locate(sources, order[at])[0])
        heaviest = _locate(sources, order[begin])
        if end - begin == 1:
            for field in range(len(record)):
                out[field, group] = _read(heaviest, field, record)
            continue

        # The new anchors are the means, found as small distances from the heaviest record's.
        weight = _read(heaviest, WEIGHT, record)
        for at in range(begin + np.uint64(1), end):
            place = _locate(sources, order[at])
            weight += _read(place, WEIGHT, record)
            if _read(place, WEIGHT, record) > _read(heaviest, WEIGHT, record):
                heaviest = place
        for c in range(len(centred)):
            anchor, pull = _read(heaviest, centred[c, ANCHOR_FIELD], record), 0.0
            for at in range(begin, end):
                place = _locate(sources, order[at])
                distance = _read(place, centred[c, ANCHOR_FIELD], record) - anchor
                pull += distance * _read(place, WEIGHT, record)
                pull += _read(place, centred[c, SUM_FIELD], record)
            anchors[c] = anchor + pull / weight if weight > 0.0 else anchor

        for at in range(begin, end):
            place = _locate(sources, order[at])
            for field in range(len(record)):
                record[field] = _read(place, field, record)
            if record[USED] > 0.0:
                for c in range(len(centred)):
                    distances[c] = record[np.uint64(centred[c, ANCHOR_FIELD])] - anchors[c]
                shift(record, distances, shifts)
            for field in range(len(record)):
                total[field] = total[field] + record[field] if at != begin else record[field]
        total[LIMIT] = 0.0
        for c in range(len(centred)):
            total[np.uint64(centred[c, ANCHOR_FIELD])] = anchors[c]
        for field in range(len(record)):
            out[field, group] = total[field]


def merge_records(
    layout: Layout, parts: Sequence[Array], segments: Segments, *, threads: bool = True
) -> Array:
    """One record per segment. Arrays are indexed [field, record]; `parts` count as one."""
    order, starts = segments.order, segments.starts
    if len(parts) == 1 and len(order) == len(segments):
        return parts[0][:, order]
    if len(order) - len(segments) >= _LONGEST_SUM and segments.sizes().max() > _LONGEST_SUM:
        stages = offsets(-(-segments.sizes() // _LONGEST_SUM))
        within = np.arange(stages[-1]) - np.repeat(stages[:-1], np.diff(stages))
        cuts = np.append(
            np.repeat(starts[:-1], np.diff(stages)) + _LONGEST_SUM * within, len(order)
        )
        staged = merge_records(layout, parts, Segments(order, cuts), threads=threads)
        rest = Segments(np.arange(stages[-1]), stages)
        return merge_records(layout, [staged], rest, threads=threads)

    described, first = [], 0
    for part in parts:
        described.append((first, address(part), *part.strides))
        first += part.shape[1]
    sources, program = np.array(described, np.int64), layout.program
    out = np.empty((layout.width, len(segments)), parts[0].dtype)

    # `parts` is bound here so that it outlives a caller who leaves by Ctrl-C.
    def merge(start: int, stop: int, _held: object = parts) -> None:
        workspace = np.empty((4, layout.width), out.dtype)
        _merge(sources, order, starts, start, stop, program.centred, program.shifts, out, workspace)

    if threads:
        for_each_morsel(merge, len(segments), cost=layout.width)
    else:
        merge(0, len(segments))
    return out
