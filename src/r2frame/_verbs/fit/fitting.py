"""Two passes: cross-products for the solution, then leverages for the leave-one-out score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from r2frame._engine.keys.grouping import Grouping
from r2frame._engine.keys.sorting import Segments, offsets
from r2frame._engine.least_squares import fit_layout, solve
from r2frame._engine.machine.jit import Array
from r2frame._engine.planes import evaluate
from r2frame._engine.sums.layout import DROPPED, USED, Layout
from r2frame._verbs.arguments import as_list
from r2frame._verbs.fit.model import Model
from r2frame._verbs.fit.terms import Coding, Terms, split_predictors
from r2frame._verbs.query import Groups, Query, bind, keys_of
from r2frame._verbs.source import Batch, Series, Source

_GLANCE = 1 << 15
"""Rows in which to look for too many levels before reading a large batch."""

_layout = lru_cache(8)(fit_layout)


@dataclass(slots=True)
class _Design:
    """Where a state's cells stand in their groups' models."""

    keys: list[Series]
    terms: Terms
    groups: Array
    used: Array
    levels: list[Array]


@dataclass(slots=True)
class _Fitter:
    query: Query
    """With the numeric predictors as `x` and the text ones as `levels`."""
    predictors: list[Any]
    text: list[int]
    intercept: bool
    layout: Layout

    def scan(self, batch: Batch) -> tuple[Groups, Grouping[Any] | None]:
        batch = split_predictors(batch, self.text)
        if self.text and len(batch["y"][0]) > 4 * _GLANCE:
            head = {role: self.query.take(s, np.arange(_GLANCE)) for role, s in batch.items()}
            self.design(self.query.scan(self.layout, head)[0])
        return self.query.scan(self.layout, batch)

    def design(self, cells: Groups) -> _Design:
        query, n_by = self.query, len(self.query.names["by"])
        keys, groups, count = cells.keys, np.arange(len(cells)), len(cells)
        used = cells.moments.plain[USED] > 0
        if self.text:
            segments = query.segments(keys[:n_by], len(cells))
            keys = query.take(keys[:n_by], segments.firsts()) if n_by else []
            groups, count = segments.group_of_item(), len(segments)
            used &= query.has_all_keys(cells.keys[n_by:])
        codings: dict[int, Coding] = {}
        levels, members = [], used.nonzero()[0]
        for at, column in zip(self.text, query.take(cells.keys[n_by:], members), strict=True):
            skipped = int(self.intercept or bool(codings))  # as in R, one factor stands for it
            name, own = self.predictors[at], groups[members]
            codings[at], level = Coding.of_cells(query.host, name, column, own, count, skipped)
            levels.append(np.full(len(cells), -1))
            levels[-1][members] = level
        return _Design(keys, Terms(self.predictors, codings, count), groups, used, levels)

    def solve(self, cells: Groups, design: _Design, selectors: dict[str, list[Any]]) -> Model:
        query, terms, count = self.query, design.terms, len(design.terms.sizes)
        for name, key in zip(query.names["levels"], cells.keys[len(design.keys) :], strict=True):
            query.refuse_missing(name, query.rows_without(cells, key))
        members, plain = design.used.nonzero()[0], cells.moments.plain
        segments = Segments(members, offsets(np.bincount(design.groups[members], minlength=count)))
        _, positions = terms.locate(design.groups, design.levels)
        solution = solve(cells.moments, segments, positions, terms.sizes, self.intercept)
        n, rows = (
            np.bincount(design.groups, counts, count).astype(np.int64)
            for counts in (plain[USED] * design.used, plain[USED] + plain[DROPPED])
        )
        left_out = np.full(count, np.nan)
        return Model(
            query, selectors, self.intercept, design.keys, terms, solution, n, rows - n, left_out
        )

    def left_out_errors(
        self, model: Model, batch: Batch, cells: tuple[Grouping[Any], Array, Array] | None = None
    ) -> Array:
        batch = split_predictors(batch, self.text)
        values = self.query.values(batch)
        if len(self.text) == len(self.predictors):
            del values[1]  # y, standing in for a numeric predictor
        grouping, planes, groups = cells or model.find_cells(self.query, batch, len(values[0]))
        errors = evaluate(values, self.query.weighted, grouping, planes)
        return np.bincount(groups + 1, errors, len(model.n) + 1)[1:]


def _add(parts: Sequence[Array]) -> Array:
    total: Array = np.sum(parts, axis=0)
    return total


def fit(source: Source, y: Any, *, intercept: Any, **arguments: Any) -> Model:
    if not isinstance(intercept, bool | np.bool_):
        raise TypeError(f"intercept must be True or False, not {intercept!r}.")
    query, selection = bind(source, y, **arguments)
    names = query.names["x"]
    text = [at for at, series in enumerate(selection.sample["x"]) if query.host.is_text(series)]
    query = replace(query, names=split_predictors(query.names, text))
    Terms(query.names["x"], {}, 1)  # refuses too many before their layout is built
    layout = _layout(len(names) - len(text), query.weighted)
    fitter = _Fitter(query, names, text, bool(intercept), layout)
    given = {"x": arguments["x"], "by": keys_of(source, arguments["by"])}
    given["weights"] = arguments["weights"]
    selectors = {role: source.pin(role, as_list(value)) for role, value in given.items()}

    grouping = None
    if source.in_memory and not source.drop_missing_keys:
        cells, grouping = fitter.scan(selection.sample)
    else:
        cells = selection.reduce(lambda batch: fitter.scan(batch)[0], query.merge)
    cells = query.settle(cells)
    design = fitter.design(cells)
    model = fitter.solve(cells, design, selectors)
    if grouping is not None:  # the first pass's tables still know every row's cell
        known = (grouping, *model.planes(design.groups, design.levels))
        model.left_out = fitter.left_out_errors(model, selection.sample, known)
    elif source.repeatable:
        model.left_out = selection.reduce(lambda batch: fitter.left_out_errors(model, batch), _add)
    return model
