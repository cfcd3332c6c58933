"""Keep sums short enough, and near enough their anchors, to stay accurate.

Sums about an anchor lose digits as they grow long, or heavy next to the rows that chose the
anchor. Before that can matter a record is *spilled*: set aside to be merged, and restarted
about its mean.
"""

import numpy as np

from r2frame._engine.data import memory
from r2frame._engine.keys.sorting import sort_words
from r2frame._engine.machine.jit import (
    BLOCK,
    Array,
    helper,
    inlined,
)
from r2frame._engine.machine.primitives import (
    view,
)
from r2frame._engine.machine.quads import (
    float_at,
)
from r2frame._engine.sums.layout import (
    ANCHOR_FIELD,
    LIMIT,
    SQUARES_FIELD,
    SUM_FIELD,
    USED,
    WEIGHT,
    Layout,
)
from r2frame._engine.sums.merging import merge_records

# A sum's relative error is under 2**-53 * (rows + _ROUNDINGS) * its weight / the anchor's.
_ERROR_BUDGET, _ROUNDINGS = 4096.0, 9.0
_MOST_ROWS = 1024.0


@inlined
def limit_for(support: float, weighted: bool) -> float:
    """What rows * weight may reach, or without weights the rows, about an anchor of some weight."""
    budget = _ERROR_BUDGET * support
    return budget if weighted else min(_MOST_ROWS, np.sqrt(budget))


@inlined
def is_full(record: int, weight: float, weighted: bool) -> bool:
    """Whether a record is new, or cannot take more weight. Without weights, WEIGHT counts rows."""
    if weighted:
        rows, total = float_at(record, USED), float_at(record, WEIGHT) + weight
        return bool(rows >= _MOST_ROWS or (rows + _ROUNDINGS) * total > float_at(record, LIMIT))
    bits = view(record, WEIGHT + 1, np.int64)  # which order as the floats do, and faster
    return bool(bits[WEIGHT] >= bits[LIMIT])


@helper
def extend(record: Array, centred: Array, weighted: bool) -> bool:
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
def spill(record: Array, centred: Array, weighted: bool, out: Array) -> None:
    for field in range(len(record)):
        out[field], record[field] = record[field], 0.0
    record[LIMIT] = limit_for(out[WEIGHT], weighted)
    for c in range(len(centred)):
        anchor = centred[c, ANCHOR_FIELD]
        record[anchor] = out[anchor] + out[centred[c, SUM_FIELD]] / out[WEIGHT]


class Spills:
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
