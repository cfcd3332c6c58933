"""Move rows into their groups' order, and their results back."""

from collections.abc import Sequence

import numpy as np

from r2frame._engine.data.arrays import gather, take, to_exact
from r2frame._engine.data.columns import Column, Columns, from_numpy
from r2frame._engine.jit import Array
from r2frame._engine.keys.grouping import Grouping
from r2frame._engine.keys.scattering import Buckets, Copy, copies_of
from r2frame._engine.machine.threads import for_each_morsel, split

_GROUPS_PER_CURSORS = 1 << 14
"""Each thread has a cursor for every group, so with more groups each thread needs more rows."""


class Arrangement:
    """Group g has places starts[g] to starts[g + 1], in `columns` of one chunk and any `times`.

    With an `order`, only its rows are placed, and in that order within each group.
    """

    def __init__(
        self, values: Sequence[Column], times: Array | None, grouping: Grouping, order: Array | None
    ) -> None:
        self._order, self._rows = order, grouping.rows
        self._buckets: Buckets | None = None
        if order is not None:
            values = [gather(column, order) for column in values]
            times = None if times is None else take(times, order)
        placed, self.times = len(values[0]), times
        if not grouping.is_keyed:
            self.starts = np.array([0, placed])
            self.columns = Columns.of([from_numpy(*to_exact(column)) for column in values])
            return
        groups = grouping.row_groups() if order is None else take(grouping.row_groups(), order)
        spans = split(placed, min(1, _GROUPS_PER_CURSORS / len(grouping)))
        self._buckets = Buckets(spans, len(grouping), lambda span: groups[span.start : span.stop])
        copies, self.columns = copies_of(values, placed)
        if times is not None:
            self.times = np.empty_like(times)
            copies.append(Copy.of_integers(times, self.times))
        self._buckets.scatter(copies)
        self.starts = self._buckets.starts

    def by_row(self, by_place: Array) -> Array:
        """With NaN for the rows that were left out."""
        in_order, order = by_place, self._order
        if self._buckets:
            self._buckets.restore(by_place, in_order := np.empty_like(by_place))
        if order is None:
            return in_order
        out = np.full(self._rows, np.nan) if len(order) < self._rows else np.empty(self._rows)
        for_each_morsel(lambda a, b: out.put(order[a:b], in_order[a:b]), len(order), 2)
        return out
