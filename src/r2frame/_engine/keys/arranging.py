"""Move rows into their groups' order and back, with a counting sort."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from r2frame._engine.data import memory
from r2frame._engine.data.columns import Column, from_numpy
from r2frame._engine.keys.grouping import Grouping, Part, only_code
from r2frame._engine.keys.sorting import offsets
from r2frame._engine.machine.jit import Array, kernel
from r2frame._engine.machine.threads import for_each_morsel, run


@kernel
def _advance(codes: Array, cursors: Array, write: bool) -> None:
    """Count each row on its code's cursor. With `write`, replace the code by the count before."""
    for i in range(len(codes)):
        code = np.uint64(codes[i])
        if write:
            codes[i] = cursors[code]
        cursors[code] += 1


@kernel
def _move(source: Array, places: Array, start: int, stop: int, out: Array, back: bool) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        if back:
            out[i] = source[np.uint64(places[i])]
        else:
            out[np.uint64(places[i])] = source[i]


@dataclass(slots=True)
class Arrangement:
    """Group g has places starts[g] to starts[g + 1]. Rows left out share the place after all."""

    places: Array | None
    """Each row's place, or None if rows stay where they are."""
    starts: Array

    def arranged(self, values: Array) -> Array:
        """Some 64-bit values by place."""
        return self._moved(values, back=False)

    def restored(self, values: Array) -> Array:
        """Some 64-bit values, which include one for the rows left out, by row."""
        return values[:-1] if self.places is None else self._moved(values, back=True)

    def _moved(self, values: Array, back: bool) -> Array:
        places, source = self.places, np.ascontiguousarray(values).view(np.int64)
        source.flags.writeable = False  # as Arrow's memory is; numba would compile for both
        if places is None:
            return source.view(values.dtype)
        out = memory.empty(len(places) if back else int(self.starts[-1]) + 1, dtype=np.int64)
        for_each_morsel(lambda a, b: _move(source, places, a, b, out, back), len(places))
        if not back:
            out[-1], out.flags.writeable = 0, False
        return out.view(values.dtype)


def arrange(keys: Sequence[Column], rows: int, order: Array | None = None) -> Arrangement:
    """Group rows by some keys. With an `order`, only its rows, and in that order in each group."""
    if order is not None:
        if keys and len(order):
            grouping = Grouping(keys, rows, only_code)
            keys = [from_numpy(grouping.spread(np.arange(len(grouping.segments)))[order])]
        inner, places = arrange(keys if len(order) else [], len(order)), np.full(rows, len(order))
        places[order] = np.arange(len(order)) if inner.places is None else inner.places
        return Arrangement(places, inner.starts)
    if not keys:
        return Arrangement(None, np.array([0, rows]))

    places = memory.empty(rows, dtype=np.int64)

    def count(part: Part) -> Array:
        for start, stop, codes in part:
            places[start:stop] = codes
        counts = np.zeros(part.size, np.int64)
        _advance(places[part.span.start : part.span.stop], counts, False)
        return counts

    counted = Grouping(keys, rows, count)
    segments, cursors = counted.segments, np.concatenate(counted.results)
    starts = offsets(cursors[segments.order])
    cursors[segments.order] = starts[:-1]
    shares = np.split(cursors, np.cumsum([part.size for part in counted.parts])[:-1])
    work = [
        (places[p.span.start : p.span.stop], own)
        for p, own in zip(counted.parts, shares, strict=True)
    ]
    run(lambda pair: _advance(*pair, True), work)
    return Arrangement(places, starts[segments.starts])
