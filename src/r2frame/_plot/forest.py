"""Estimates with intervals, one group a row. Where rows run out, a second panel has them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import StrMethodFormatter
from matplotlib.typing import ColorType

from r2frame._engine import Array
from r2frame._plot.canvas import BLUE, DARK, GREY, ORANGE, add_legend, new_figure
from r2frame._verbs.verdicts import CAUSES

_MOST_ROWS, _MOST_MARKS = 30, 60
_LINEAR_UP_TO = 10
"""Beyond this, one wild score would squeeze the others into a point."""
_FURTHEST = 1e100


@dataclass(slots=True)
class Estimates:
    """One model's result in every group."""

    name: str
    value: Array
    low: Array
    high: Array
    cause: Array
    """Where the value is undefined, the index in `CAUSES`."""
    hollow: Array
    guide: float = np.nan
    """A value to mark with a line."""
    guide_name: str = ""


def _colours(count: int) -> Sequence[ColorType]:
    plain = [BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
    return plain if count <= len(plain) else list(colormaps["turbo"](np.linspace(0, 1, count)))


def _bounded(values: Array) -> Array:
    bounded: Array = np.clip(values, -_FURTHEST, _FURTHEST)
    return bounded


def _scale(axes: Axes, values: Array, ends: Array, name: str) -> None:
    """Show every value, and intervals as far as the values' own range again."""
    values = _bounded(values[~np.isnan(values)])
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    slack = max(high - low, 0.5)
    reach = np.clip(ends[~np.isnan(ends)], low - slack, high + slack)
    low, high = reach.min(initial=low), reach.max(initial=high)
    if np.abs(values).max(initial=0) > _LINEAR_UP_TO:
        axes.set_xscale("symlog", linthresh=1, linscale=2)
        decades = int(np.log10(max(-low, high)))
        powers = 10.0 ** np.arange(0, decades + 1, decades // (3 if high > 1 else 5) + 1)
        axes.set_xticks(np.concatenate([-powers, [0], powers]))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        name += ", logarithmic beyond ±1"
    transform = axes.xaxis.get_transform()
    low, high = transform.transform(np.array([low, high]))
    margin = (high - low) / 20 or 0.05
    axes.set_xlim(*transform.inverted().transform(np.array([low - margin, high + margin])))
    axes.set_xlabel(name, parse_math=False)
    axes.grid(axis="x", color="0.92")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    if low - margin <= 0 <= high + margin:
        axes.axvline(0, color=DARK, linewidth=0.8, zorder=1)


def _choose(models: Sequence[Estimates], both_ends: bool) -> tuple[Array, str]:
    """The groups that get a row, worst first and undefined last, and a note on the others."""
    worst = np.fmin.reduce([model.value for model in models])
    order = np.argsort(worst, kind="stable")
    room = int(np.clip(_MOST_MARKS // len(models), 4, _MOST_ROWS))
    if len(order) <= room:
        return order, ""
    defined = order[: np.count_nonzero(~np.isnan(worst))]
    undefined = len(order) - len(defined)
    note = f" of {len(order):,} groups" + f" ({undefined:,} undefined)" * bool(undefined)
    if len(defined) <= room:
        return order[:room], f"The first {room}{note}"
    if not both_ends:
        return order[:room], f"The {room} worst{note}"
    rest, half = defined[room // 2 :], room // 2
    best = np.fmax.reduce([model.value[rest] for model in models])
    top = rest[np.argsort(best, kind="stable")[-half:]]
    return np.concatenate([order[:half], top]), f"The {half} worst and {half} best{note}"


def _draw_rows(axes: Axes, model: Estimates, groups: Array, at: Array, colour: ColorType) -> None:
    value, low, high = (_bounded(v[groups]) for v in (model.value, model.low, model.high))
    known = ~np.isnan(value)
    spanned = known & ~np.isnan(low)
    axes.hlines(at[spanned], low[spanned], high[spanned], colors=[colour], gid="intervals")
    faces = ["white" if hollow else colour for hollow in model.hollow[groups][known]]
    axes.scatter(
        value[known], at[known], 26, facecolors=faces, edgecolors=[colour], zorder=3, gid="values"
    )
    across = axes.get_yaxis_transform()
    for place, cause in zip(at[~known], model.cause[groups][~known], strict=True):
        words = axes.text(0.01, place, f"undefined: {CAUSES[cause]}", transform=across, va="center")
        words.set(color=colour, fontsize=8, bbox={"color": "white", "pad": 0})


def _draw_all(axes: Axes, model: Estimates, colour: ColorType) -> None:
    ranked = _bounded(np.sort(model.value[~np.isnan(model.value)]))
    ranks = np.linspace(0, len(ranked) - 1, min(len(ranked), 2000)).round().astype(np.int64)
    axes.plot(ranked[ranks], 100 * (ranks + 1) / max(len(ranked), 1), color=colour, gid="all")


def forest(
    models: Sequence[Estimates],
    names: Callable[[Array], list[str]],
    *,
    title: str,
    quantity: str,
    confidence: float,
    differences: bool = False,
) -> Figure:
    """`names` labels some groups. Differences matter at both ends, and against zero."""
    groups, note = _choose(models, differences)
    rows, count = len(groups), len(models)
    height = 1.9 + max(rows, 2) * max(0.22, 0.13 * count + 0.06) + 0.07 * count + 2 * bool(note)
    figure = new_figure(9, height, title)
    ratios = [height - 3, 1.5] if note else [1]
    panels = figure.subplots(len(ratios), squeeze=False, height_ratios=ratios)[:, 0]
    axes, guides = panels[0], [0.0] * differences + [model.guide for model in models]

    entries: list[tuple[Artist, str]] = []
    for at, (model, colour) in enumerate(zip(models, _colours(count), strict=False)):
        _draw_rows(axes, model, groups, np.arange(rows) + 0.8 * ((at + 0.5) / count - 0.5), colour)
        if model.name:
            entries.append((Line2D([], [], color=colour, marker="o"), model.name))
        if np.isfinite(model.guide):
            for panel in panels:
                line = panel.axvline(model.guide, color=colour, linestyle="--", lw=1, gid="guide")
            entries.append((line, model.guide_name))
        if note:
            _draw_all(panels[1], model, colour)
    if any((model.hollow & ~np.isnan(model.value))[groups].any() for model in models):
        hollow = Line2D([], [], color=GREY, marker="o", markerfacecolor="white")
        entries.append((hollow, "no clear difference"))

    values = np.concatenate([guides, *(model.value[groups] for model in models)])
    ends = np.concatenate([end[groups] for model in models for end in (model.low, model.high)])
    _scale(axes, values, ends, f"{quantity}, with {confidence * 100:g}% intervals")
    axes.set_yticks(np.arange(rows), names(groups), parse_math=False, fontsize=9)
    axes.set_ylim(max(rows, 1) - 0.4, -0.6)
    axes.set_title(note if rows else "There are no rows", fontsize=10, color=GREY)
    for row in range(0, rows if count > 1 else 0, 2):
        axes.axhspan(row - 0.5, row + 0.5, color="0.96", zorder=0)
    if "best" in note:
        axes.axhline(rows / 2 - 0.5, color=GREY, linestyle=":")
    if note:
        values = np.concatenate([guides, *(model.value for model in models)])
        _scale(panels[1], values, np.empty(0), quantity)
        panels[1].set_title("All groups with a score", fontsize=10, color=GREY)
        panels[1].set(ylim=(-3, 103), ylabel="% at or below")
    if entries:
        add_legend(figure, entries)
    return figure
