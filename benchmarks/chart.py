"""A chart of every cell that has a rival: a line per suite, a mark per cell."""

from statistics import geometric_mean

import numpy as np
from matplotlib.figure import Figure

from benchmarks.table import times

STYLES = {"pandas": ("o", "#0072b2"), "polars": ("D", "#e69f00"), "other": ("s", "#009e73")}
OFFSETS = {"pandas": -0.17, "polars": 0.17, "other": 0}


def draw(runs):
    runs = [run for run in runs if run.compared and not run.cost]
    if not runs:
        raise SystemExit("Nothing to draw: no result has a rival.")
    cells = [(line, result) for line, run in enumerate(runs) for result in run.compared]
    leads = [result.lead for _, result in cells]
    means = [geometric_mean(result.lead for result in run.compared) for run in runs]

    figure = Figure(figsize=(9, 1.5 + 0.36 * len(runs)), layout="constrained")
    axes, lines = figure.subplots(), np.arange(len(runs))
    for host, (marker, colour) in STYLES.items():
        if points := [(r.lead, line + OFFSETS[host]) for line, r in cells if r.column == host]:
            axes.plot(*np.transpose(points), marker, color=colour, ms=4, alpha=0.7, label=host)
    axes.plot(means, lines, "|", color="black", ms=18, mew=2, label="geometric mean")
    axes.set_xscale("log", base=2)
    axes.set(xlim=(min(*leads, 1) / 1.3, max(*leads, 2) * 1.3), ylim=(len(runs) - 0.4, -0.6))
    axes.axvspan(axes.get_xlim()[0], 1, color="#d55e00", alpha=0.1, label="r2frame is behind")
    axes.xaxis.set_major_formatter("{x:.3g}x")
    axes.set_yticks(lines, [run.suite for run in runs])
    right = axes.secondary_yaxis("right")
    right.set_yticks(lines, [times(mean) for mean in means])
    for side in (axes, right):
        side.tick_params(length=0)
    axes.grid(color="0.9")
    axes.set_title("The best rival's time (or memory) over r2frame's, for each cell")
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    return figure
