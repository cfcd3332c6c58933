"""R² as a polars expression. polars hands over all groups at once, as lists."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from r2frame._hosts.messages import not_a_name
from r2frame._hosts.polars.host import POLARS
from r2frame._query.arguments import fixed_baseline, whole_number
from r2frame._query.query import Query
from r2frame._verbs.score import score_runs


def score_expression(y: pl.Expr, pred: Any, weights: Any, baseline: Any, min_n: Any) -> pl.Expr:
    fixed, least = fixed_baseline(baseline), max(1, whole_number("min_n", min_n, 0))
    given = {"y": y, "pred": pred, "baseline": baseline if fixed is None else None}
    given["weights"] = weights
    inputs = {}
    for role, selector in given.items():
        if isinstance(selector, str | pl.Expr):
            inputs[role] = pl.col(selector) if isinstance(selector, str) else selector
        elif selector is not None or role == "pred":
            raise not_a_name(role, selector, "a column name or a polars expression")

    def score(lists: Sequence[pl.Series]) -> pl.Series:
        names: dict[str, list[Any]] = {role: [] for role in given}
        names |= {role: [series.name] for role, series in zip(inputs, lists, strict=True)}
        lengths = lists[0].list.len().to_numpy().astype(np.int64)
        batch = {
            role: [_rows(role, series, lengths)] for role, series in zip(inputs, lists, strict=True)
        }
        query = Query(POLARS, names, False, fixed, "drop", least, False)
        return POLARS.series(lists[0].name, score_runs(query, batch, lengths))

    lists = [expression.implode() for expression in inputs.values()]
    return pl.map_batches(lists, score, return_dtype=pl.Float64, is_elementwise=True)


def _rows(role: str, lists: pl.Series, lengths: Any) -> pl.Series:
    """The lists end to end. A literal or an aggregate, one value per group, is repeated."""
    sizes = lists.list.len().to_numpy()
    rows = lists.explode(empty_as_null=False, keep_nulls=False)
    if len(sizes) == len(lengths) and (sizes == lengths).all():
        return rows
    if (sizes != 1).any():
        raise ValueError(f"{role} ({lists.name!r}) must have as many rows as y in each group.")
    return rows[np.repeat(np.arange(len(lengths)) % len(rows), lengths)]
