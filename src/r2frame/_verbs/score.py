"""`score`: R² = 1 - SSres / SStot. The other verbs build on `Scores`."""

import warnings
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from r2frame._engine import (
    Array,
    ArrayKeys,
    Count,
    Factor,
    Grouping,
    Layout,
    Number,
    Sum,
    Sums,
    centred,
    column,
    rounded,
    total,
)
from r2frame._verbs.arguments import counted
from r2frame._verbs.binding import Query, bind
from r2frame._verbs.source import Batch, Source
from r2frame._verbs.state import State
from r2frame._verbs.totals import Described, tabulate
from r2frame._verbs.verdicts import CAUSES, causes
from r2frame.errors import DataError, DroppedRowsWarning, UndefinedScoreWarning

Y = column(0)


@lru_cache(1024)
def error(model: int) -> Factor:
    """Models are columns 1 and on."""
    return column(model) - Y


def deviation(n_models: int, baseline: bool) -> Factor:
    """What SStot sums the squares of. A baseline is the column after the models."""
    return error(n_models + 1) if baseline else centred(Y)


@lru_cache(1024)
def squares(factor: Factor) -> Sum:
    return total(factor, factor)


def absolutes(factor: Factor) -> Sum:
    return total(abs(factor))


def extended_layout(
    n_models: int, weighted: bool, baseline: bool, sums: Iterable[Sum], count_causes: bool = False
) -> Layout:
    """The sums of a score, and some others."""
    errors = [squares(error(model)) for model in range(1, n_models + 1)]
    own = [squares(deviation(n_models, baseline)), *errors, *sums]
    return Layout(1 + n_models + baseline, weighted, own, count_causes)


@lru_cache
def score_layout(
    n_models: int, weighted: bool, baseline: bool, count_causes: bool = False
) -> Layout:
    return extended_layout(n_models, weighted, baseline, [], count_causes)


class Scores:
    """Each model's R² in each group. Models count from 1, as their columns do."""

    def __init__(self, query: Query, sums: Sums) -> None:
        self.sums, self.models = sums, range(1, query.n_models + 1)
        self.n, self.n_dropped = sums.n, sums.count()
        self.too_few = self.n < query.min_n
        self.deviation = deviation(query.n_models, query.has_baseline)
        self.ss_tot: Number = sums[squares(self.deviation)]

    def ss_res(self, model: int) -> Number:
        return self.sums[squares(error(model))]

    def finite(self, model: int) -> Array:
        finite: Array = np.isfinite(self.ss_res(model)) & np.isfinite(self.ss_tot)
        return finite

    def cause(self, model: int) -> Array:
        return causes(self.too_few, self.finite(model), self.ss_tot == 0)

    def r2(self, model: int) -> Array:
        r2: Array = 1 - rounded(self.ss_res(model) / self.ss_tot)
        r2[self.too_few | ~self.finite(model) | (self.ss_tot == 0)] = np.nan
        return r2

    def known(self, values: Number, witness: Number) -> Array:
        """Values that outlast an undefined score, but not an infinity in the rows of `witness`."""
        return np.where((self.n > 0) & np.isfinite(witness), rounded(values), np.nan)

    def rmse(self, model: int) -> Array:
        return self.known(np.sqrt(self.ss_res(model) / self.sums.weight), self.ss_res(model))

    def mae(self, model: int) -> Array:
        return self.known(self.sums[absolutes(error(model))] / self.sums.weight, self.ss_res(model))

    def columns(self, model: int) -> dict[str, Any]:
        return {"r2": self.r2(model), "n": self.n, "n_dropped": self.n_dropped}


def score_runs(query: Query, batch: Batch, lengths: Array) -> Array:
    """One model's score in each of some consecutive runs of rows."""
    layout, values = score_layout(1, query.weighted, query.has_baseline), query.values(batch)
    runs = [np.arange(len(lengths), dtype=np.uint32).repeat(lengths)] if len(lengths) > 1 else []
    state = query.state(layout, values, Grouping(ArrayKeys(runs), len(values[0])))
    query.refuse_faults(state.faults)
    r2 = np.full(len(lengths), np.nan)
    with np.errstate(all="ignore"):
        r2[lengths > 0] = Scores(query, state.sums).r2(1)
    return r2


def score(
    source: Source,
    y: Any,
    *,
    missing: Any,
    strict: bool = False,
    totals: Any = False,
    **arguments: Any,
) -> Any:
    """Without `missing`, a float that leaves out a known y warns or, if `strict`, is an error."""
    query, selection = bind(source, y, missing="drop" if missing is None else missing, **arguments)
    grouped = query.names["by"] or arguments["by"] is not None
    as_frame = bool(grouped or query.several or source.lazy or totals)
    layout = score_layout(query.n_models, query.weighted, query.has_baseline, not as_frame)
    if as_frame:

        def describe(state: State) -> Described:
            scores = Scores(query, state.sums)
            return state.keys, [scores.columns(model) for model in scores.models]

        return query.frame(selection, layout, tabulate(query, describe, totals))

    sums = query.reduce(selection, layout).sums
    lacking = ""
    if missing is None and (rows := sums.count(Count.LACKING)[0]):
        needed = " or ".join(map(repr, query.named(("pred", "baseline", "weights"))))
        lacking = (
            f"{needed} is missing in {counted(rows, 'row')} with a known {query.names['y'][0]!r}. "
            "Fill those values, or pass missing='drop' to score the other rows."
        )
        if strict:
            raise DataError(lacking)
    with np.errstate(all="ignore"):
        scores = Scores(query, sums)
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
