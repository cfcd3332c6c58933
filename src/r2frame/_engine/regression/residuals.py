"""A second pass over the rows, for the sums of their residuals and scores."""

from functools import lru_cache

import numpy as np

from r2frame._engine.data.arrays import take
from r2frame._engine.data.columns import from_numpy
from r2frame._engine.jit import Array
from r2frame._engine.keys.grouping import ArrayKeys, Grouping
from r2frame._engine.machine.precision import rounded
from r2frame._engine.regression.outputs import Output
from r2frame._engine.regression.projecting import Projector
from r2frame._engine.sums.layout import MOST_WRITTEN_OUT, Layout, column, total
from r2frame._engine.sums.scanning import scan, scan_derived
from r2frame._engine.sums.sums import Sums, merge

_FLOATS_AT_ONCE = 1 << 22


@lru_cache(16)
def products_layout(n_columns: int, first: int = 0) -> Layout:
    """For `products`: of each column with itself, and of each two from `first` on."""
    if n_columns - first > MOST_WRITTEN_OUT:
        return Layout(n_columns, False, cross_products=True)
    pairs = [(a, b) for a in range(n_columns) for b in range(a + 1) if a == b or b >= first]
    return Layout(n_columns, False, [total(column(a), column(b)) for a, b in pairs])


def products(sums: Sums, columns: range) -> Array:
    """The sums of products of some columns, about zero, indexed [group, column, column]."""
    if sums.layout.looped:
        means = np.array([rounded(sums.mean(column(at))) for at in columns])
        central = rounded(
            sums.cross_products()[columns.start : columns.stop, columns.start : columns.stop]
        )
        found: Array = (central + sums.n * means * means[:, None]).T
        return found
    return np.array(
        [[rounded(sums[total(column(a), column(b))]) for a in columns] for b in columns]
    ).T


@lru_cache(16)
def _layout(output: Output, n_scores: int) -> Layout:
    if output != Output.SCORES:
        return products_layout(2 + n_scores, 2)
    scores = [total(column(at)) for at in range(2, 2 + n_scores)]
    return Layout(2 + n_scores, False, [*products_layout(2, 2).sums, *scores])


def residual_sums(projector: Projector, grouping: Grouping, groups: Array) -> Sums:
    """For each of a grouping's groups, whose models are `groups`, the `products` of both residuals
    with themselves, and then the sums of any scores or the `products` of left-out ones."""
    layout = _layout(projector.form.output, projector.n_scores)
    if projector.is_narrow:
        return scan_derived(
            layout, projector.values, grouping, lambda some: projector.planes(take(groups, some))
        )
    if not len(grouping):
        return Sums(layout, np.zeros((1, layout.width, 0)))
    codes = grouping.row_groups() if grouping.is_keyed else None
    step = max(1, _FLOATS_AT_ONCE // layout.n_values)
    found: list[Array] = []
    parts: list[Sums] = []
    for start in range(0, max(grouping.rows, 1), step):
        stop = min(start + step, grouping.rows)
        outputs = list(map(from_numpy, projector.project(codes, groups, start, stop)))
        some = Grouping(ArrayKeys([] if codes is None else [codes[start:stop]]), stop - start)
        parts.append(scan(layout, outputs, some))
        found += some.keys.arrays or [np.zeros(1, np.uint32)]
        if len(parts) > 1 and (stop == grouping.rows or sum(map(len, parts)) > 2 * len(grouping)):
            keys = ArrayKeys([np.concatenate(found)])
            segments = keys.segments()
            found, parts = list(keys.take(segments.firsts()).arrays), [merge(parts, segments)]
    return parts[0]
