"""Merge records. Threads, stream batches, Dask partitions and clusters all come through here."""

from collections.abc import Sequence

import numpy as np

from r2frame._engine.data import memory
from r2frame._engine.data.columns import address
from r2frame._engine.keys.sorting import Segments, offsets
from r2frame._engine.machine.jit import BLOCK, Array, inlined, kernel
from r2frame._engine.machine.primitives import keep_scalar, prefetch, view
from r2frame._engine.machine.threads import for_each_morsel
from r2frame._engine.machine.wide import WIDE, numbers
from r2frame._engine.sums.layout import ANCHOR_FIELD, SUM_FIELD, USED, WEIGHT, Layout

_LONGEST_SUM = 64
"""Longer segments merge in stages, so that rounding errors do not pile up."""
_AHEAD = 32
# A source of records: its first record's number, its address and its strides in bytes.
_FIRST, _ADDRESS, _FIELD_STRIDE, _RECORD_STRIDE = range(4)


@inlined
def shift(record: Array, distances: Array, shifts: Array) -> None:
    """Restate a record's sums about anchors that are lower by `distances`."""
    for step in range(len(shifts)):
        keep_scalar()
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
    out, members = numbers(result), numbers(workspace)
    width, anchors, distances = members.shape[1], members[-1], members[-2]
    for group in range(np.uint64(first), np.uint64(stop)):
        begin = starts[group]
        count = starts[group + np.uint64(1)] - begin
        for k in range(count):
            if begin + k + _AHEAD < len(order):
                ahead, stride = _locate(sources, order[np.uint64(begin + k + _AHEAD)])
                prefetch(ahead)
                for line in range(8, min(width, 32), 8):
                    prefetch(ahead + line * stride)
            place, stride = _locate(sources, order[np.uint64(begin + k)])
            record = members[k]
            for quad in range(width >> 2):  # in fours, short loops need no remainder
                keep_scalar()
                for i in range(4):
                    record[np.uint64(4 * quad + i)] = view(place, 1, anchors)[0]
                    place += stride
        total = members[0]
        if count > 1 or result.itemsize > 8:  # a wide mean has more digits than its offset
            # The new anchors are the means, found as small distances from the heaviest record's.
            weight, heaviest = 0.0, 0
            for k in range(count):
                keep_scalar()
                weight += members[k, WEIGHT]
                heavier = members[k, WEIGHT] > members[np.uint64(heaviest), WEIGHT]
                heaviest = k if heavier else heaviest
            for c in range(len(centred)):
                field, sums = np.uint64(centred[c, ANCHOR_FIELD]), np.uint64(centred[c, SUM_FIELD])
                anchor, pull = members[np.uint64(heaviest), field], 0.0
                for k in range(count):
                    keep_scalar()
                    pull += (members[k, field] - anchor) * members[k, WEIGHT] + members[k, sums]
                anchors[c] = anchor + pull / weight if weight > 0.0 else anchor
            for k in range(count):
                record = members[k]
                if record[USED] > 0.0:
                    for c in range(len(centred)):
                        keep_scalar()
                        distances[c] = record[np.uint64(centred[c, ANCHOR_FIELD])] - anchors[c]
                    shift(record, distances, shifts)
                for quad in range(width >> 2 if k else 0):
                    keep_scalar()
                    for i in range(4):
                        total[np.uint64(4 * quad + i)] += record[np.uint64(4 * quad + i)]
            for c in range(len(centred)):
                keep_scalar()
                total[np.uint64(centred[c, ANCHOR_FIELD])] = anchors[c]
        for quad in range(width >> 2):
            keep_scalar()
            for i in range(4):
                out[np.uint64(4 * quad + i), group] = total[np.uint64(4 * quad + i)]


@kernel
def _longest(starts: Array) -> int:
    longest = 0
    for group in range(len(starts) - 1):
        longest = max(longest, starts[group + 1] - starts[group])
    return longest


def merge_records(layout: Layout, parts: Sequence[Array], segments: Segments) -> Array:
    """One record per segment. Arrays are indexed [field, record]; `parts` count as one."""
    order, starts = segments.order, segments.starts
    if len(parts) == 1 and len(order) == len(segments) <= BLOCK and parts[0].dtype != WIDE:
        return parts[0][:, order]
    longest = len(order) - len(segments) + 1
    if longest > _LONGEST_SUM:
        longest = _longest(starts)
    if longest > _LONGEST_SUM:
        stages = offsets(-(-segments.sizes() // _LONGEST_SUM))
        within = np.arange(stages[-1]) - np.repeat(stages[:-1], np.diff(stages))
        cuts = np.append(
            np.repeat(starts[:-1], np.diff(stages)) + _LONGEST_SUM * within, len(order)
        )
        staged = merge_records(layout, parts, Segments(order, cuts))
        rest = Segments(np.arange(stages[-1]), stages)
        return merge_records(layout, [staged], rest)

    described, first = [], 0
    for part in parts:
        described.append((first, address(part), *part.strides))
        first += part.shape[1]
    sources, program = np.array(described, np.int64), layout.program
    out = memory.empty(layout.width, len(segments), dtype=parts[0].dtype)

    # `parts` is bound here so that it outlives a caller who leaves by Ctrl-C.
    def merge(start: int, stop: int, _held: object = parts) -> None:
        workspace = np.empty((longest + 2, layout.width), out.dtype)
        _merge(sources, order, starts, start, stop, program.centred, program.shifts, out, workspace)

    for_each_morsel(merge, len(segments), cost=layout.width * len(order) / len(segments))
    return out
