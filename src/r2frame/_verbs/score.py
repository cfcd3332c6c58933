"""`score`: R² = 1 - SSres / SStot. The other verbs build on `Scores`."""

import warnings
from functools import lru_cache
from typing import Any

import numpy as np

from r2frame._engine.data.columns import from_numpy
from r2frame._engine.machine.jit import Array
from r2frame._engine.sums.layout import DROPPED, LACKING, USED, Layout
from r2frame._engine.sums.moments import Moments, scan
from r2frame._engine.sums.scaled import Scaled
from r2frame._verbs.arguments import counted
from r2frame._verbs.query import Groups, Query, bind
from r2frame._verbs.source import Batch, Source, Table
from r2frame._verbs.tables import long_table
from r2frame._verbs.verdicts import CAUSES, causes
from r2frame.errors import DataError, DroppedRowsWarning, UndefinedScoreWarning


def new_layout(n_models: int, weighted: bool, baseline: bool, count_causes: bool = False) -> Layout:
    """The sums of a score. Models are columns 1 to `n_models`, and a baseline is the next."""
    layout = Layout(1 + n_models + baseline, weighted, count_causes)
    for column in range(1, 1 + n_models + baseline):
        layout.add(layout.error(column), layout.error(column))
    return layout


score_layout = lru_cache(new_layout)


def squared_errors(moments: Moments, column: int) -> Scaled:
    error = moments.layout.error(column)
    return moments.sum(error, error)


class Scores:
    """Each model's R² in each group. Models count from 1, as their columns do."""

    def __init__(self, query: Query, moments: Moments) -> None:
        self.moments, self.models = moments, range(1, query.n_models + 1)
        self.n, self.n_dropped = moments.count(USED), moments.count(DROPPED)
        self.too_few = self.n < query.min_n
        if query.has_baseline:
            self.ss_tot = squared_errors(moments, query.n_models + 1)
        else:
            self.ss_tot = moments.spread(moments.layout.y, moments.layout.y)

    def ss_res(self, model: int) -> Scaled:
        return squared_errors(self.moments, model)

    def finite(self, model: int) -> Array:
        finite: Array = np.isfinite(self.ss_res(model).fraction + self.ss_tot.fraction)
        return finite

    def cause(self, model: int) -> Array:
        return causes(self.too_few, self.finite(model), self.ss_tot.fraction == 0)

    def r2(self, model: int) -> Array:
        r2 = 1 - self.ss_res(model).over(self.ss_tot)
        r2[self.too_few | ~self.finite(model) | (self.ss_tot.fraction == 0)] = np.nan
        return r2

    def columns(self, model: int) -> dict[str, Any]:
        return {"r2": self.r2(model), "n": self.n, "n_dropped": self.n_dropped}


def score_runs(query: Query, batch: Batch, lengths: Array) -> Array:
    """One model's score in each of some consecutive runs of rows."""
    layout, filled = score_layout(1, query.weighted, query.has_baseline), lengths > 0
    runs = (
        [from_numpy(np.repeat(np.arange(len(lengths), dtype=np.uint32), lengths))]
        if len(lengths) > 1
        else []
    )
    moments, _, faults = scan(layout, query.values(batch), runs)
    query.refuse_faults(faults)
    r2 = np.full(len(lengths), np.nan)
    with np.errstate(all="ignore"):
        r2[filled] = Scores(query, moments).r2(1)
    return r2


def score(source: Source, y: Any, *, missing: Any, strict: bool = False, **arguments: Any) -> Any:
    """Without `missing`, a float that leaves out a known y warns or, if `strict`, is an error."""
    query, selection = bind(source, y, missing="drop" if missing is None else missing, **arguments)
    grouped = query.names["by"] or arguments["by"] is not None
    as_frame = bool(grouped or query.several or source.lazy)
    layout = score_layout(query.n_models, query.weighted, query.has_baseline, not as_frame)
    if as_frame:

        def finish(groups: Groups) -> Table:
            scores = Scores(query, groups.moments)
            return long_table(query, groups.keys, [scores.columns(m) for m in scores.models])

        return query.frame(selection, layout, finish)

    moments = query.reduce(selection, layout).moments
    lacking = ""
    if missing is None and (rows := moments.count(LACKING)[0]):
        needed = " or ".join(map(repr, query.named(("pred", "baseline", "weights"))))
        lacking = (
            f"{needed} is missing in {counted(rows, 'row')} with a known {query.names['y'][0]!r}. "
            "Fill those values, or pass missing='drop' to score the other rows."
        )
        if strict:
            raise DataError(lacking)
    with np.errstate(all="ignore"):
        scores = Scores(query, moments)
        r2 = float(scores.r2(1)[0])
        if r2 != r2:
            warnings.warn(
                f"R² is undefined: {CAUSES[scores.cause(1)[0]]} "
                f"({counted(scores.n[0], 'row')} used, {scores.n_dropped[0]:,} dropped).",
                UndefinedScoreWarning,
                stacklevel=3,
            )
        elif lacking:
            warnings.warn(lacking, DroppedRowsWarning, stacklevel=3)
    return r2
