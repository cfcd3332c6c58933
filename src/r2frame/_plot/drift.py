"""`plot.drift`: R² and RMSE over the periods."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from r2frame._engine import Array
from r2frame._plot.axis import bounded, name_ticks, scale, tidy
from r2frame._plot.canvas import COLOURS, GREY, Canvas, group_labels, key_names, label
from r2frame._query.keys import Keys
from r2frame._query.source import Source
from r2frame._statistics.distributions import t_quantile
from r2frame._statistics.ratios import ERROR, ratio_layout
from r2frame._statistics.scores import deviation
from r2frame._statistics.units import Units, unit_sums
from r2frame._statistics.verdicts import REFERENCE, WORSE
from r2frame._verbs.drift import Drift, bind_drift
from r2frame._verbs.report import interval

_MOST_GROUPS, _MOST_BARS = 5, 24
_RING: dict[str, Any] = {"marker": "o", "mfc": "none", "mec": "#b00020", "mew": 1.3, "ls": ""}


def _estimates(call: Drift, units: Units, columns: dict[str, Any]) -> Array:
    """Indexed [R² or RMSE, the value or an end of its interval, row]."""
    r2, rmse = columns["r2"], columns["rmse"]
    ends = interval(units, 1, r2, call.confidence)
    errors = units.sample(ERROR)
    reach = np.exp(t_quantile(call.confidence, errors.df) * np.sqrt(errors.variance) / 2)
    return bounded(np.array([[r2, *ends.values()], [rmse, rmse / reach, rmse * reach]]))


def _choose(columns: dict[str, Any], group: Array) -> Array:
    """The groups with the clearest rises in error, and of equally clear ones the largest."""
    rises = np.where(columns["error_ratio"] > 1, columns["p_value"], np.nan)
    ranked = group[np.lexsort([-columns["error_ratio"], rises])]
    return np.sort(ranked[np.sort(np.unique(ranked, return_index=True)[1])[:_MOST_GROUPS]])


def _draw(axes: Axes, at: Array, estimates: Array, worse: Array, colour: str) -> None:
    value, low, high = estimates
    few = len(at) <= _MOST_BARS
    axes.plot(at, value, "o-", color=colour, ms=5 if few else 2, lw=1.5 if few else 1, gid="values")
    if few:
        axes.vlines(at, low, high, colors=colour, alpha=0.6, gid="intervals")
    else:
        axes.fill_between(at, low, high, color=colour, alpha=0.15, lw=0, gid="intervals")
    axes.plot(at[worse], value[worse], **_RING, ms=11 if few else 5, zorder=3, gid="worse")


def _name_periods(axes: Axes, periods: Keys, count: int) -> None:
    """As many as fit side by side."""
    names = [label(name, 20) for name in periods.texts()[0]]
    letters = 11 * axes.bbox.width / axes.figure.dpi
    step = max(int(np.ceil(count * (max(map(len, names), default=0) + 2) / letters)), 1)
    name_ticks(axes, "x", np.arange(0, count, step), names[::step])
    axes.set_xlim(-0.5 - count / 50, max(count, 1) - 0.5 + count / 50)


def plot_drift(source: Source, y: Any, *, ax: Any, **arguments: Any) -> Figure:
    canvas = Canvas(ax)
    canvas.expect([2], "2: for R² and RMSE")
    source.require_repeatable("plot")
    call, selection = bind_drift(source, y, **arguments)
    query, by = call.query, len(call.query.names["by"])
    sums = unit_sums(ERROR, deviation(query.inputs), query.clustered)
    cells = query.reduce(selection, ratio_layout(query, *sums))
    cells = cells.take(np.flatnonzero(~cells.keys.pick([by]).is_missing()))
    with np.errstate(all="ignore"):
        units = Units(query, cells)
        state, columns = units.state, call.columns(units)
        estimates = _estimates(call, units, columns)
    (keys, groups), (periods, places) = state.arrange(range(by)), state.arrange([by])
    group, place = groups.group_of_item(), places.group_of_item()
    chosen, count = _choose(columns, group), len(places)

    scores, errors = panels = canvas.panels(10, 5.6, 2, sharex=True)
    entries: list[tuple[Artist, str]] = []
    for at, name in enumerate(group_labels(keys, chosen)):
        rows = group == chosen[at]
        of_group, worse = np.full((2, 3, count), np.nan), np.zeros(count, np.bool_)
        of_group[..., place[rows]] = estimates[..., rows]
        worse[place[rows]] = columns["verdict"].codes[rows] == WORSE
        across = np.arange(count) + 0.06 * (at - (len(chosen) - 1) / 2)
        for axes, values in zip(panels, of_group, strict=True):
            _draw(axes, across, values, worse, COLOURS[at])
        if keys:
            entries.append((Line2D([], [], color=COLOURS[at], marker="o"), name))

    shown = np.isin(group, chosen)
    r2, rmse = estimates[..., shown]
    scale(scores, r2[0], r2[1:].ravel(), "R²", "y")
    top = np.fmax.reduce(rmse[0], initial=0)
    top = np.fmax.reduce(np.minimum(rmse[2], 1.5 * top), initial=top)
    errors.set(ylim=(0, 1.08 * top or 1), ylabel="RMSE")
    tidy(errors, "y")
    for axes in panels:
        _name_periods(axes, periods, count)
    period = label(query.names["period"][0])
    errors.set_xlabel(f"{period}, with {call.confidence * 100:g}% intervals", parse_math=False)
    if not count:
        scores.set_title("There are no rows", fontsize=10, color=GREY)
    if (columns["verdict"].codes[shown] == WORSE).any():
        reference = group_labels(periods, place[columns["verdict"].codes == REFERENCE][:1])
        than = "before" if call.reference is None else f"at {period} {reference[0]}"
        entries.append((Line2D([], [], **_RING, ms=9), f"larger errors than {than}"))

    title = f"Drift of {label(query.names['pred'][0])} against {label(query.names['y'][0])}"
    if keys:
        some = f"The {len(chosen)} clearest rises in error of {len(groups):,} groups"
        title += f"\n{some if len(chosen) < len(groups) else 'Groups'} by {key_names(query)}"
    return canvas.finish(title, entries)
