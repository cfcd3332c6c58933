"""`pooled`: how much of an overall score is only the differences between groups."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from r2frame._engine.keys.sorting import Segments
from r2frame._engine.machine.jit import Array
from r2frame._engine.sums import moments as engine
from r2frame._engine.sums.layout import ANCHOR, USED, WEIGHT, Y_SQUARES, Y_SUM, Layout
from r2frame._engine.sums.scaled import Scaled
from r2frame._verbs.query import Groups, Query, bind
from r2frame._verbs.score import Scores, new_layout
from r2frame._verbs.source import Source, Table
from r2frame._verbs.tables import long_table
from r2frame._verbs.verdicts import ROUNDING

# The share of the squares that lies between groups, under which float64 means are too coarse for
# `r2_between`: in groups of up to `_LARGE` rows, and in larger ones, whose errors average out.
_FAINT, _FAINT_IF_LARGE, _LARGE = 1e-5, 1e-9, 100_000
# The share under which means differ only by rounding: in float64, and in wide numbers.
_NOTHING, _NOTHING_IF_WIDE = 1e-27, 1e-56


def _means_nearly_equal(squares: list[int], records: Array) -> Array:
    """All used groups if their means are too close for float64, else none.

    Rounding errors grow with the sums in the fields `squares`: of y, and of each model's errors.
    """
    used: Array = records[USED] > 0
    if np.count_nonzero(used) < 2:
        return np.zeros_like(used)
    weight, anchor, pull = (records[field][used] for field in (WEIGHT, ANCHOR, Y_SUM))
    share = _FAINT_IF_LARGE if records[USED].max() > _LARGE else _FAINT
    with np.errstate(all="ignore"):
        means = anchor - anchor[weight.argmax()] + pull / weight
        between = (weight * (means - np.average(means, weights=weight)) ** 2).sum()
        faint = any(between < share * records[field].sum() < np.inf for field in squares)
    return used & bool(faint or np.isnan(weight).any())


@lru_cache
def _layout(n_models: int, weighted: bool) -> Layout:
    layout, squares = new_layout(n_models, weighted, baseline=False), [Y_SQUARES]
    for error in map(layout.error, range(1, n_models + 1)):
        layout.add(error)
        squares.append(layout.field(error, error))
    layout.doubt = partial(_means_nearly_equal, squares)
    return layout


def _r2(ss_res: Scaled, ss_tot: Scaled, defined: Array) -> Array:
    return np.where(defined & (ss_tot.fraction != 0), 1 - ss_res.over(ss_tot), np.nan)


def _finish(query: Query, one_batch: bool, state: Groups) -> Table:
    moments = state.moments
    whole = engine.merge([moments], Segments.whole(len(moments)))
    groups, overall = Scores(query, moments), Scores(query, whole)
    used, weight = groups.n > 0, moments.sum()
    gap = moments.mean_less(moments.layout.y, whole, np.zeros(1, np.int64))
    within, between = groups.ss_tot.where(used).total(), (weight * gap * gap).where(used).total()
    # A state that became wide only when its batches were merged has float64's digits.
    nothing = _NOTHING_IF_WIDE if one_batch and moments.is_wide()[used].all() else _NOTHING
    means_differ = (between.over(overall.ss_tot) > nothing) & (np.count_nonzero(used) > 1)

    def describe(model: int) -> dict[str, Any]:
        r2, finite, ss_res = groups.r2(model), overall.finite(model), overall.ss_res(model)
        r2 = r2[~np.isnan(r2)]
        errors = moments.sum(moments.layout.error(model))
        mean_errors = (errors * errors / weight).where(used).total()
        return {
            "r2": _r2(ss_res, overall.ss_tot, finite),
            "r2_within": _r2(ss_res, within, finite),
            "r2_between": _r2(mean_errors, between, finite & means_differ),
            "median_r2": np.array([np.median(r2) if len(r2) else np.nan]),
            "share_negative": np.array([np.mean(r2 < -ROUNDING) if len(r2) else np.nan]),
            "n_groups": np.array([len(moments)]),
            "n_undefined": np.array([len(moments) - len(r2)]),
            "n": overall.n,
            "n_dropped": overall.n_dropped,
        }

    return long_table(query, [], [describe(model) for model in groups.models])


def pooled(source: Source, y: Any, **arguments: Any) -> Any:
    query, selection = bind(source, y, **arguments)
    if not query.names["by"]:
        raise TypeError("pooled needs by: the key whose groups to pool.")
    layout = _layout(query.n_models, query.weighted)
    return query.frame(selection, layout, partial(_finish, query, source.in_memory))
