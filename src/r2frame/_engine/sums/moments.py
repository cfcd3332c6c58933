"""The mergeable state: one record per group, in float64 or, where that will not do, wide."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from r2frame._engine.data.columns import Column
from r2frame._engine.data.reading import ColumnSet
from r2frame._engine.keys.grouping import Grouping, Part
from r2frame._engine.keys.sorting import Segments
from r2frame._engine.machine.jit import Array
from r2frame._engine.machine.wide import widen
from r2frame._engine.sums.accumulating import accumulate
from r2frame._engine.sums.careful import accumulate_carefully
from r2frame._engine.sums.layout import WEIGHT, Layout
from r2frame._engine.sums.merging import merge_records
from r2frame._engine.sums.scaled import Scaled


@dataclass(slots=True)
class Moments:
    layout: Layout
    plain: Array
    """Indexed [field, group]. Where WEIGHT is NaN, only the counts hold."""
    wide: Array | None = None
    """The records of the groups whose plain WEIGHT is NaN, in order."""

    def __len__(self) -> int:
        return int(self.plain.shape[1])

    def is_wide(self) -> Array:
        marks: Array = np.isnan(self.plain[WEIGHT])
        return marks

    def widened(self, groups: Array) -> Array:
        """Some groups' records as wide numbers."""
        records = widen(self.plain[:, groups])
        if self.wide is not None:
            marks = self.is_wide()
            chosen = marks[groups]
            records[:, chosen] = self.wide[:, (np.cumsum(marks) - 1)[groups[chosen]]]
        return records

    def take(self, groups: Array | slice) -> "Moments":
        taken = Moments(self.layout, self.plain[:, groups])
        if self.wide is not None and (marks := taken.is_wide()).any():
            taken.wide = self.widened(np.arange(len(self))[groups][marks])
        return taken

    def count(self, field: int) -> Array:
        return self.plain[field].astype(np.int64)  # type: ignore[no-any-return]

    def _field(self, field: int, member: str = "high") -> Scaled:
        values = self.plain[field] if member == "high" else np.zeros(len(self))
        if self.wide is None:
            return Scaled(values)
        marks, values, exponents = self.is_wide(), values.copy(), np.zeros(len(self), np.int64)
        values[marks], exponents[marks] = self.wide[member][field], self.wide["exponent"][field]
        return Scaled(values, exponents)

    def sum(self, *factors: int, weight_power: int = 1) -> Scaled:
        """A sum as it is stored, with centred factors taken about their anchors."""
        return self._field(self.layout.field(*factors, weight_power=weight_power))

    def offset(self, centred: int) -> Scaled:
        """A centred factor's mean less its anchor."""
        return self.sum(centred) / self._field(WEIGHT)

    def spread(self, a: int, b: int) -> Scaled:
        """The weighted sum of products of two centred factors about their means."""
        return self.sum(a, b) - self.sum(a) * self.offset(b)

    def mean(self, centred: int) -> Scaled:
        return self._field(self.layout.anchors[centred]) + self.offset(centred)

    def mean_less(self, centred: int, other: "Moments", matches: Array) -> Scaled:
        """Each mean less that of its match among other groups, exact under a large offset."""
        field = self.layout.anchors[centred]
        gap = self._field(field) - other._field(field)[matches]
        if self.wide is not None or other.wide is not None:
            gap += self._field(field, "low") - other._field(field, "low")[matches]
        return gap + (self.offset(centred) - other.offset(centred)[matches])


def _mark_doubts(layout: Layout, plain: Array) -> Array:
    if layout.doubt is not None:
        plain[WEIGHT, layout.doubt(plain)] = np.nan
    marks: Array = np.isnan(plain[WEIGHT])
    return marks


def scan(
    layout: Layout, values: Sequence[Column], keys: Sequence[Column]
) -> tuple[Moments, Grouping[Any], Array]:
    """Accumulate a batch. Returns the sorted groups' moments, their grouping, and the number
    of missing values in each column followed by the number of bad weights."""
    columns = ColumnSet(values)
    grouping = Grouping(keys, len(values[0]), partial(accumulate, layout, columns))
    parts, faults = zip(*grouping.results, strict=True)
    grouping.results.clear()
    moments = Moments(layout, merge_records(layout, parts, grouping.segments))
    marks = _mark_doubts(layout, moments.plain)
    if count := int(np.count_nonzero(marks)):
        places = np.where(marks, np.cumsum(marks) - 1, -1)

        def again(part: Part, groups: Array) -> Array:
            return accumulate_carefully(layout, columns, part, places[groups], count)

        records = grouping.revisit(again)
        order = np.arange(count * len(records)).reshape(-1, count).T.ravel()
        starts = np.arange(count + 1) * len(records)
        moments.wide = merge_records(layout, records, Segments(order, starts))
    return moments, grouping, sum(faults[1:], faults[0])


def merge(parts: Sequence[Moments], segments: Segments) -> Moments:
    """One group per segment of the parts' groups, which are numbered in one sequence."""
    layout = parts[0].layout
    if not len(segments.order):
        return Moments(layout, np.zeros((layout.width, len(segments))))
    merged = Moments(layout, merge_records(layout, [part.plain for part in parts], segments))
    marks = _mark_doubts(layout, merged.plain)
    if marks.any():
        chosen, records, first = segments.select(marks), [], 0
        members = np.sort(chosen.order)
        for part in parts:
            own = members[(members >= first) & (members < first + len(part))]
            records.append(part.widened(own - first))
            first += len(part)
        renumbered = Segments(np.searchsorted(members, chosen.order), chosen.starts)
        merged.wide = merge_records(layout, records, renumbered)
    return merged
