"""The axes that several plots share: one of scores, and one of named rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from r2frame._engine import Array
from r2frame._plot.canvas import DARK, GREY

_LINEAR_UP_TO = 10
"""Beyond this, one wild score would squeeze the others into a point."""
_FURTHEST = 1e100


def tidy(axes: Axes, along: Any) -> None:
    axes.grid(axis=along, color="0.92")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def bounded(values: Array) -> Array:
    clipped: Array = np.clip(values, -_FURTHEST, _FURTHEST)
    return clipped


def scale(axes: Axes, values: Array, ends: Array, name: str, along: str = "x") -> None:
    """Show every value, and intervals as far as the values' own range again."""
    axis = getattr(axes, f"{along}axis")
    values = bounded(values[~np.isnan(values)])
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    slack = max(high - low, 0.5)
    reach = np.clip(ends[~np.isnan(ends)], low - slack, high + slack)
    low, high = reach.min(initial=low), reach.max(initial=high)
    if np.abs(values).max(initial=0) > _LINEAR_UP_TO:
        decades = int(np.log10(max(-low, high)))
        getattr(axes, f"set_{along}scale")("symlog", linthresh=1, linscale=max(2, decades / 5))
        powers = 10.0 ** np.arange(0, decades + 1, decades // (3 if high > 1 else 5) + 1)
        axis.set_ticks(np.concatenate([-powers, [0], powers]))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        name += (", " if along == "x" else ",\n") + "logarithmic beyond ±1"
    transform = axis.get_transform()
    low, high = transform.transform(np.array([low, high]))
    margin = (high - low) / 20 or 0.05
    limits = transform.inverted().transform(np.array([low - margin, high + margin]))
    axes.set(**{f"{along}lim": limits})
    axis.set_label_text(name, parse_math=False)
    tidy(axes, along)
    if low - margin <= 0 <= high + margin:
        (axes.axvline if along == "x" else axes.axhline)(0, color=DARK, linewidth=0.8, zorder=1)


def name_ticks(axes: Axes, along: str, places: Array, names: Sequence[str]) -> None:
    """Axes that share this axis show the same names, and must not read them as math either."""
    for sharing in getattr(axes, f"get_shared_{along}_axes")().get_siblings(axes):
        getattr(sharing, f"set_{along}ticks")(places, names, parse_math=False, fontsize=9)


def name_rows(axes: Axes, rows: int, named: Array, names: Sequence[str]) -> None:
    name_ticks(axes, "y", named, names)
    axes.set_ylim(max(rows, 1) - 0.4, -0.6)


def count_rows(axes: Axes, named: Array, counts: Array) -> None:
    right = axes.secondary_yaxis("right")
    right.set_ticks(named, [f"n = {count:,}" for count in counts], fontsize=8, color=GREY)
    right.tick_params(length=0)
    right.spines["right"].set_visible(False)
