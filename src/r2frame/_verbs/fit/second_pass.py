"""What needs each row's residual: the leave-one-out score, and robust or clustered errors."""

import numpy as np

from r2frame._engine import (
    Array,
    ArrayKeys,
    Grouping,
    Output,
    Projector,
    Segments,
    column,
    from_numpy,
    merge,
    products,
    products_layout,
    residual_sums,
    rounded,
    scan,
    total,
)
from r2frame._query.keys import Keys
from r2frame._query.query import Query
from r2frame._query.source import Batch, Selection
from r2frame._query.state import State
from r2frame._verbs.fit.coding import split_predictors
from r2frame._verbs.fit.models import Models
from r2frame.errors import DataError

_OUTPUTS = {
    "classical": Output.RESIDUALS,
    "robust": Output.LEFT_OUT_SCORES,
    "clustered": Output.SCORES,
}


def _clustered_meat(cells: State, groups: Array, size: int, count: int) -> Array:
    """Each group's sum, over its clusters, of the products of their scores."""
    scores = [from_numpy(rounded(cells.sums[total(column(2 + at))])) for at in range(size)]
    grouping = Grouping(ArrayKeys([groups]), len(groups))
    meat = np.full((count + 1, size, size), np.nan)
    found = products(scan(products_layout(size), scores, grouping), range(size))
    meat[grouping.keys.arrays[0]] = found
    return meat[:-1]


def second_pass(models: Models, query: Query, selection: Selection, known: Grouping | None) -> Keys:
    """Complete the models. `known` is any grouping of the rows whose groups are theirs.

    Returns the keys that were met, any cluster last.
    """
    clustered, solution, count = models.errors == "clustered", models.solution, len(models.n)

    def step(batch: Batch) -> State:
        batch = split_predictors(batch, models.terms.codings)
        values, numeric = query.values(batch), len(solution.centres)
        values[numeric:numeric] = models.level_terms(query, batch)
        projector = Projector(solution, values, query.weighted, _OUTPUTS[models.errors])
        if known is None or clustered:
            grouping = Grouping(query.keys(batch), len(batch["y"][0]))
            grouping.find()
            groups = models.groups_of(grouping.keys, len(grouping))
        else:
            grouping, groups = known, np.arange(count)
        sums = residual_sums(projector, grouping, groups.astype(np.uint32))
        return State(grouping.keys, sums, np.zeros(1, np.int64))

    cells = query.settle(selection.reduce(step, State.merge))
    sums, size = cells.sums, int(solution.sizes.max(initial=1))
    if known is None or clustered:
        groups = models.groups_of(cells.keys, len(cells))
        sums = merge([sums], Segments.of_groups(groups, count))
    residual, models.left_out = (products(sums, range(at, at + 1)).ravel() for at in range(2))
    as_many = (cells.sums.n + cells.sums.count()).sum() == (models.n + models.n_dropped).sum()
    if known is None and not (as_many and models.were_fitted_on(sums.n, residual).all()):
        raise DataError(
            "fit reads its source twice, and got other rows the second time. Pass a source that "
            "repeats, or load the rows into a frame first."
        )
    if models.errors == "classical":
        return cells.keys
    if clustered:
        models.n_clusters = np.bincount(groups[cells.sums.n > 0], minlength=count + 1)[:count]
        meat = _clustered_meat(cells, groups, size, count)
    else:
        meat = products(sums, range(2, 2 + size))
    models.meat = np.zeros_like(solution.whiteners)
    for block, terms in solution.blocks:
        solution.matrices(models.meat, block)[:] = meat[block, : terms.shape[1], : terms.shape[1]]
    return cells.keys
