"""Move rows into their groups' order and back, with a counting sort."""

import numpy as np

from r2frame._engine.data.reading import least
from r2frame._engine.jit import Array, Buffer, Value, each, kernel
from r2frame._engine.keys.grouping import Grouping
from r2frame._engine.keys.sorting import offsets
from r2frame._engine.machine.threads import for_each_morsel, run, split

_AHEAD = 32


@kernel
def _advance(groups: Buffer, cursors: Buffer, places: Buffer | None) -> None:
    """Count each row on its group's cursor, whose count before is the row's place."""
    for row in each(0, groups.size):
        group = groups[row]
        if places:
            places[row] = cursors[group]
        cursors[group] += 1


@kernel
def _move(
    back: bool, source: Buffer, places: Buffer, start: Value, stop: Value, out: Buffer
) -> None:
    for row in each(start, stop):
        (source if back else out).prefetch(places[least(row + _AHEAD, stop - 1)])
        out[row if back else places[row]] = source[places[row] if back else row]


class Arrangement:
    """Group g has places starts[g] to starts[g + 1]. Rows left out share the place after all.

    With an `order`, only its rows are placed, and in that order within each group.
    """

    def __init__(self, grouping: Grouping, order: Array | None) -> None:
        self._places: Array | None = None
        self.starts = np.array([0, grouping.rows])
        if order is None and not grouping.is_keyed:
            return
        groups, kind = grouping.row_groups(), np.uint32 if grouping.rows < 2**32 else np.int64
        groups = groups if order is None else groups.take(order)
        places = groups.astype(kind, copy=False)
        # Each thread has a cursor for every group, so there must be many rows to a group.
        spans = split(len(groups), min(1, 2**14 / max(len(grouping), 1)))
        cursors = np.zeros((len(spans), len(grouping)), np.int64)
        shares = [
            (slice(span.start, span.stop), own) for span, own in zip(spans, cursors, strict=True)
        ]
        run(lambda share: _advance(groups[share[0]], share[1], None), shares)
        starts = offsets(cursors.T.ravel())
        cursors[:] = starts[:-1].reshape(-1, len(spans)).T
        self.starts = starts[:: len(spans)].copy()
        run(lambda share: _advance(groups[share[0]], share[1], places[share[0]]), shares)
        self._places = places
        if order is not None:
            self._places = np.full(grouping.rows, len(order), kind)
            self._places[order] = places

    def arranged(self, values: Array) -> Array:
        if self._places is None:
            return np.ascontiguousarray(values)
        return self._moved(values, False, np.empty(len(values) + 1, values.dtype))

    def restored(self, values: Array, spent: Array) -> Array:
        """Values by place, which include one for the rows left out, by row. They take the memory
        of some 64-bit values that were `arranged`, since fresh memory is slow to touch."""
        if self._places is None:
            return values[:-1]
        return self._moved(values, True, spent[:-1].view(values.dtype))

    def _moved(self, values: Array, back: bool, out: Array) -> Array:
        bits = f"u{values.itemsize}"
        moving = np.ascontiguousarray(values).view(bits), self._places
        rows = len(out) if back else len(values)
        for_each_morsel(lambda a, b: _move(back, *moving, a, b, out.view(bits)), rows)
        return out
