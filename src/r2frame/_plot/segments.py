"""`plot.segments`: each group's score against the score of all rows."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from r2frame._plot.canvas import Canvas, baseline_note, group_labels, key_names, label
from r2frame._plot.forest import Estimates, forest
from r2frame._query.arguments import confidence_level
from r2frame._query.binding import bind
from r2frame._query.source import Source
from r2frame._statistics.scores import Scores
from r2frame._statistics.units import Units
from r2frame._verbs.report import interval, report_layout


def _estimates(units: Units, overall: Scores, model: int, name: str, level: float) -> Estimates:
    r2, pooled = units.scores.r2(model), overall.r2(model)[0]
    low, high = interval(units, model, r2, level).values()
    cause, hollow = units.scores.cause(model), np.zeros(len(r2), np.bool_)
    return Estimates(name, r2, low, high, cause, hollow, pooled, f"all rows pooled: {pooled:.4g}")


def plot_segments(
    source: Source, y: Any, *, confidence: Any, sort: Any, ax: Any, **arguments: Any
) -> Figure:
    level, canvas = confidence_level(confidence), Canvas(ax)
    source.require_repeatable("plot")
    query, selection = bind(source, y, **arguments)
    if not query.names["by"]:
        raise TypeError("plot.segments needs by: the key whose groups to draw.")
    state = query.reduce(selection, report_layout(query.inputs))
    with np.errstate(all="ignore"):
        units = Units(query, state)
        overall = Scores(query, units.state.overall().sums)
        models = [
            _estimates(units, overall, model, label(name), level)
            for model, name in enumerate(query.names["pred"], 1)
        ]
    title = f"R² of {label(query.names['y'][0])} by {key_names(query)}{baseline_note(query)}"
    names = partial(group_labels, units.keys)
    places = query.places(units.keys)
    in_order = np.arange(len(units.state)) if places is None else places.argsort()
    order = None if sort else in_order
    return forest(canvas, models, names, title, "R²", level, counts=units.scores.n, order=order)
