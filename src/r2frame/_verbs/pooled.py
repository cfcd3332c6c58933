"""`pooled`: how much of an overall score is only the differences between groups."""

from functools import lru_cache
from typing import Any

import numpy as np

from r2frame._engine import moments as engine
from r2frame._engine.jit import Array
from r2frame._engine.layout import ANCHOR, USED, WEIGHT, Y_SQUARES, Y_SUM, Layout
from r2frame._engine.scaled import Scaled
from r2frame._engine.sorting import Segments
from r2frame._verbs.query import Groups, Query, bind
from r2frame._verbs.score import Scores, new_layout
from r2frame._verbs.source import Source, Table
from r2frame._verbs.tables import long_table
from r2frame._verbs.verdicts import ROUNDING

# Shares of SStot that lie between groups: under the first, float64 means are too coarse for
# `r2_between`; under the second, even wide ones differ only by rounding.
_FAINT, _NOTHING = 1e-9, 1e-56


def _means_nearly_equal(records: Array) -> Array:
    """All used groups if their means are too close to tell apart in float64, else none."""
    used: Array = records[USED] > 0
    if np.count_nonzero(used) < 2:
        return np.zeros_like(used)
    weight, anchor, pull, squares = (records[f][used] for f in (WEIGHT, ANCHOR, Y_SUM, Y_SQUARES))
    with np.errstate(all="ignore"):
        means = anchor - anchor[weight.argmax()] + pull / weight
        between = (weight * (means - np.average(means, weights=weight)) ** 2).sum()
    return used & bool(np.isnan(weight).any() or between < _FAINT * squares.sum())


@lru_cache
def _layout(n_models: int, weighted: bool) -> Layout:
    layout = new_layout(n_models, weighted, baseline=False)
    for model in range(1, n_models + 1):
        layout.add(layout.error(model))
    layout.doubt = _means_nearly_equal
    return layout


def _r2(ss_res: Scaled, ss_tot: Scaled, defined: Array) -> Array:
    return np.where(defined & (ss_tot.fraction != 0), 1 - ss_res.over(ss_tot), np.nan)


def _finish(query: Query, state: Groups) -> Table:
    moments, y = state.moments, state.moments.layout.y
    whole = engine.merge([moments], Segments.whole(len(moments)))
    groups, overall = Scores(query, moments), Scores(query, whole)
    used, weight = groups.n > 0, moments.sum()
    gap = moments.mean_less(y, whole, np.zeros(1, np.int64))
    within, between = groups.ss_tot.where(used).total(), (weight * gap * gap).where(used).total()
    means_differ = (between.over(overall.ss_tot) > _NOTHING) & (np.count_nonzero(used) > 1)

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
    return query.frame(selection, layout, lambda state: _finish(query, state))
