"""Stored rows back to sums, in the layout that a verb asks for."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from r2frame._engine import (
    Array,
    ArrayKeys,
    Combine,
    Grouping,
    Layout,
    Precision,
    Segments,
    Sum,
    Sums,
    for_each_morsel,
    merge,
    promote,
)
from r2frame._statistics.paired import gain_sum
from r2frame._verbs.tally.format import COUNTS, catalog, damaged

_ROW_COST = 140
"""Makes morsels whose copies stay in the cache while they are merged. With a power of two,
all fields of a row would compete for one cache set."""
_NEVER_NEGATIVE = ("n", "weight", "ss_", "abs_")


class Field(NamedTuple):
    """A field of a layout, as a multiple of a column."""

    name: str
    sign: int = 1


_ZERO = Field("n", 0)


def _lacks(each: Sum, names: Sequence[str]) -> ValueError:
    advice = "Make it on the rows."
    if each.combine == Combine.ADD and len(each.factors) > 1:
        advice = (
            "A tally holds sums by its keys, not the rows that a paired test would take as units. "
            "Pass one of its keys as cluster, such as the day."
        )
    return ValueError(f"This call needs {each.spelled(names)}, which the tally lacks. {advice}")


def fields_of(
    layout: Layout, slots: tuple[int, ...], baseline: bool, names: Sequence[str]
) -> list[Field]:
    """`names` are those of the layout's columns."""
    held = catalog(slots, baseline)
    # Without weights, several columns hold the same sum. The first has the plainest name.
    found = {
        layout.field(each): Field(name) for name, each in reversed(held.sums) if each in layout
    }
    for (model, a), (other, b) in permutations(enumerate(slots, 1), 2):
        if (gain := gain_sum(model, other)) in layout and a >= b:
            found[layout.field(gain)] = Field(f"gain_{b}_{a}", -1) if a > b else _ZERO
    for name, count in COUNTS.items():
        if count in layout.counts:
            found[layout.first_count + count] = Field(name)
    means = {factor: name for name, factor in held.means}
    for at, factor in enumerate(layout.centred):
        if name := means.get(factor.operands[0], ""):
            found[layout.first_shift + at] = Field(name)
            found[layout.first_low + at] = Field(f"{name}_low")
            found[layout.first_moments[at]] = _ZERO
    for each, field in layout.sums.items():
        if field not in found:
            raise _lacks(each, names)
    return [found[field] for field in range(layout.width)]


def _copied(
    fields: Sequence[Field], columns: dict[str, Array], exponents: dict[str, Array], rows: slice
) -> Array:
    """Some rows, as the fields of `Sums`."""
    numbers = np.empty((len(fields), rows.stop - rows.start))
    for powers, (name, sign) in zip(numbers, fields, strict=True):
        np.multiply(columns[name][rows], sign, out=powers)
        if not (least := powers.min(initial=0)) >= 0:
            if np.isnan(least):
                raise damaged(f"column {name!r} has missing values")
            if name.startswith(_NEVER_NEGATIVE):
                raise damaged(f"column {name!r} has negative values")
    if not exponents:
        return numbers[None]
    with np.errstate(all="ignore"):
        parts = np.array(promote(numbers, Precision.EXTENDED).parts)
    for powers, (name, _) in zip(parts[2], fields, strict=True):
        powers += exponents[name][rows] if name in exponents else 0
    return parts


def merged(
    layout: Layout,
    fields: Sequence[Field],
    columns: dict[str, Array],
    exponents: dict[str, Array],
    grouping: Grouping,
    precision: Precision,
) -> Sums:
    """Each group's sums, from the columns of all its rows."""
    groups = grouping.row_groups()
    if not grouping.rows:
        nothing = Sums(layout, np.zeros((1, layout.width, 0)))
        return merge([nothing], Segments(np.arange(0), np.zeros(len(grouping) + 1, np.int64)))
    groups = groups.astype(np.min_scalar_type(len(grouping)))  # numpy radix-sorts 16 bits

    def merge_rows(start: int, stop: int) -> tuple[Any, Sums]:
        some = groups[start:stop]
        order = some.argsort(kind="stable")
        ranked = some.take(order)
        members = Segments(order, np.flatnonzero(np.r_[True, ranked[1:] != ranked[:-1], True]))
        sums = Sums(layout, _copied(fields, columns, exponents, slice(start, stop)))
        return some.take(members.firsts()), merge([sums], members, precision)

    found, parts = zip(*for_each_morsel(merge_rows, grouping.rows, _ROW_COST), strict=True)
    if len(parts) == 1:
        return parts[0]  # type: ignore[no-any-return]
    return merge(parts, ArrayKeys([np.concatenate(found)]).segments())
