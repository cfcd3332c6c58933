"""What the merge needs of a layout: numbers that its kernel reads or, rarely, is written for."""

from collections import namedtuple
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from functools import lru_cache
from typing import Any

import numpy as np

from r2frame._engine.jit import Bundle, Integer, Items, each
from r2frame._engine.machine.extremes import SAFE_DIGITS
from r2frame._engine.machine.precision import Precision
from r2frame._engine.sums.layout import ROWS, WEIGHT, Combine, Layout

_MANY_FIELDS, _MOST_FIXED = 1 << 18, 64
"""So many fields, in records of up to so many, merge twice as fast by a kernel of their own."""


class Plan(Bundle):
    """A layout as numbers, so that all layouts share one kernel."""

    width: Integer
    rows_field: Integer
    weight_field: Integer
    first_shift: Integer
    first_low: Integer
    n_centred: Integer
    first_moments: Items
    shifting_steps: Items
    not_added: Items
    """Rows of (field, `Combine`)."""
    sizes: Items
    """Rows of (field, degree, the rows from which zero is suspect, or 0 if it never is)."""
    least_weight: Items
    """A record with less has lost its sums of squared weights."""


def _sizes(layout: Layout) -> list[tuple[int, int, int]]:
    """The fields whose sizes bound all others: the means, the weight, and the sums of squares."""
    sizes = [(field, 1, 0) for field in range(layout.first_shift, layout.first_low)]
    sizes.append((layout.field(WEIGHT), 2, 0))
    for (factors, _, _), field in layout.sums.items():
        if factors and factors[::2] == factors[1::2]:
            is_centred = any(factor in layout.centred for factor in factors)
            sizes.append((field, sum(factor.degree for factor in factors), 2 if is_centred else 1))
    if layout.looped:
        sizes += [(field, 2, 2) for field in layout.product_fields.diagonal()]
    return sizes


@lru_cache(64)
def _plan(layout: Layout) -> Plan:
    not_added = [pair for pair in enumerate(layout.combines) if pair[1] != Combine.ADD]
    return Plan(
        width=layout.width,
        rows_field=layout.field(ROWS),
        weight_field=layout.field(WEIGHT),
        first_shift=layout.first_shift,
        first_low=layout.first_low,
        n_centred=len(layout.centred),
        first_moments=np.array(layout.first_moments, np.int64),
        shifting_steps=layout.shifting_steps,
        not_added=np.array(not_added, np.int64),
        sizes=np.array(_sizes(layout), np.int64),
        least_weight=np.array([10.0 ** (-2 * SAFE_DIGITS) if layout.squares_weights else 0.0]),
    )


_FixedPlan = namedtuple("_FixedPlan", Plan.__match_args__)  # type: ignore[misc]
"""A plan of constants, for which the kernel is written out field by field."""


@lru_cache(64)
def _fixed_plan(layout: Layout) -> Any:
    fields = astuple(_plan(layout))
    return _FixedPlan(*(f if isinstance(f, int) else tuple(f.ravel().tolist()) for f in fields))


def plan_for(layout: Layout, records: int, precision: Precision) -> Any:
    is_simple = precision == Precision.FLOAT and not layout.looped and layout.width <= _MOST_FIXED
    pays = is_simple and records * layout.width >= _MANY_FIELDS
    return _fixed_plan(layout) if pays else _plan(layout)


def up_to(count: Any) -> Iterable[Any]:
    """A loop in the kernel or, for a fixed plan, while it is written."""
    return range(count) if isinstance(count, int) else each(0, count)


def table_rows(table: Any, width: int) -> Iterator[Sequence[Any]]:
    starts = range(0, len(table), width) if isinstance(table, tuple) else each(0, table.size, width)
    return ([table[at + item] for item in range(width)] for at in starts)
