"""Draw the ratios that `python -m benchmarks --save FILE.json` saved."""

import argparse
import json
import textwrap
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.timing import Result

STYLES = {"pandas": ("o", "#0072b2"), "polars": ("D", "#e69f00"), "other hosts": ("s", "#009e73")}


def draw(saved):
    suites = defaultdict(lambda: defaultdict(dict))
    for row in saved["results"]:
        if ratio := Result(row["host"], row["ms"], row["rivals"]).ratio:
            host = row["host"] if row["host"] in STYLES else "other hosts"
            suites[row["suite"]][row["workload"]][host] = ratio
    if not suites:
        raise SystemExit("Nothing to draw: no result has a rival.")
    lines = []  # A heading is a line with no ratios.
    for suite, workloads in suites.items():
        lines += [(suite, {}), *workloads.items()]
    ratios = [ratio for _, hosts in lines for ratio in hosts.values()]

    figure = Figure(figsize=(9, 2 + 0.19 * len(lines)), layout="constrained")
    axes = figure.subplots()
    for host, (marker, colour) in STYLES.items():
        if points := [(hosts[host], i) for i, (_, hosts) in enumerate(lines) if host in hosts]:
            x, y = zip(*points, strict=True)
            axes.plot(x, y, marker, color=colour, markersize=5, alpha=0.85, label=host)
    axes.set_xscale("log", base=2)
    axes.set(xlim=(min(*ratios, 1) / 1.3, max(*ratios, 2) * 1.3), ylim=(len(lines), -1))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(lines)), [label for label, _ in lines], fontsize=8)
    for label, (_, hosts) in zip(axes.get_yticklabels(), lines, strict=True):
        if not hosts:
            label.set(fontweight="bold", fontsize=10)
    axes.axvspan(axes.get_xlim()[0], 1, color="#d55e00", alpha=0.1, label="the rival is faster")
    axes.tick_params(length=0, labeltop=True)
    axes.grid(color="0.9")
    axes.set_title("The fastest rival's time over r2frame's", pad=44)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), borderaxespad=2, ncols=4, fontsize=8)
    figure.supxlabel(textwrap.fill(saved["setting"], 140), fontsize=8)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", type=Path, metavar="FILE.json")
    parser.add_argument("picture", type=Path, metavar="OUT.png")
    args = parser.parse_args()
    draw(json.loads(args.results.read_text())).savefig(args.picture, dpi=130)
