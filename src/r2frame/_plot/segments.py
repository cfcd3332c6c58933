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


def plot_segments(
    source: Source, y: Any, *, confidence: Any, sort: Any, ax: Any, **arguments: Any
) -> Figure:
    level, canvas = confidence_level(confidence), Canvas(ax)
    source.require_repeatable("plot")
    query, selection = bind(source, y, **arguments)
    if not query.names["by"]:
        raise TypeError("plot.segments needs by: the key whose groups to draw.")
    state = query.reduce(selection, report_layout(query.inputs))
    models = []
    with np.errstate(all="ignore"):
        units = Units(query, state)
        scores = units.scores
        overall = Scores(query, units.state.overall().sums)
        for model, name in zip(scores.models, query.names["pred"], strict=True):
            r2, pooled = scores.r2(model), overall.r2(model)[0]
            ends = interval(units, model, r2, level)
            models.append(
                Estimates(
                    label(name),
                    r2,
                    ends["ci_low"],
                    ends["ci_high"],
                    scores.cause(model),
                    hollow=np.zeros(len(r2), np.bool_),
                    guide=pooled,
                    guide_name=f"all rows pooled: {pooled:.4g}",
                )
            )
    title = f"R² of {label(query.names['y'][0])} by {key_names(query)}{baseline_note(query)}"
    names = partial(group_labels, units.keys)
    return forest(
        canvas,
        models,
        names,
        title=title,
        quantity="R²",
        confidence=level,
        counts=scores.n,
        sort=sort,
    )
