"""Set each slice's errors against those of all other rows.

The other rows' sums are all rows' less the slice's own. That would cancel for a slice with most of
the error or weight, so for such a slice they are added up again without it.
"""

import numpy as np

from r2frame._engine import Array, Number, Sums, rounded, select
from r2frame._query.state import State
from r2frame._statistics.ratios import ERROR, PRODUCTS, WEIGHT, Ratio, Sample, samples


def _others(values: Number, counted: Array) -> Number:
    values = select(counted, values, 0.0)
    return values.sum(keepdims=True) - values


def _rest_by_row(sums: Sums, counted: Array) -> Sample:
    error, weight, *products = (_others(sums[each], counted) for each in (ERROR, WEIGHT, *PRODUCTS))
    return Sample.of_rows(error, weight, sums.n.sum() - sums.n, *products)


class _Clusters:
    """A slice and the other rows can share clusters. A *cell* is a slice's rows in one."""

    def __init__(self, cells: State, group: Array, own: Sample) -> None:
        self._cells, self._slice, self._own = cells.sums, group, own
        self._cluster = cells.parents([len(cells.keys) - 1])
        rows = cells.sums.n
        sizes = np.bincount(self._cluster, rows)
        self.count = np.count_nonzero(sizes)
        self._in_rest = self.count - self._by_slice((rows > 0) & (rows == sizes[self._cluster]))

    def _by_slice(self, values: Array) -> Array:
        return np.bincount(self._slice, values, len(self._own.count))

    def _shares(self, values: Number, counted: Array, rest: Number) -> tuple[Array, Array, Array]:
        """As shares of the counted slices: each cluster, that less each cell, and the rest."""
        values = select(counted[self._slice], values, 0.0)
        total = values.sum(keepdims=True)
        total = select(total == 0, 1.0, total)
        cells = rounded(values / total)
        clusters = np.bincount(self._cluster, cells)
        return clusters, clusters[self._cluster] - cells, rounded(rest / total)

    def rest(self, counted: Array) -> tuple[Sample, Array]:
        """The other rows among the counted slices, and `Ratio`'s `shared`."""
        own, cells, at = self._own, self._cells, self._slice
        error, weight = _others(own.error, counted), _others(own.weight, counted)
        e = self._shares(cells[ERROR], counted, error)
        w = self._shares(cells.weight, counted, weight)
        products = []
        for (a, a_left, a_rest), (b, b_left, b_rest) in ((e, e), (e, w), (w, w)):
            taken = self._by_slice((a * b)[self._cluster] - a_left * b_left)
            products.append((a @ b - taken) / (a_rest * b_rest))
        moves = rounded(cells[ERROR] / own.error[at]) - rounded(cells.weight / own.weight[at])
        shared = self._by_slice(moves * (e[1] / e[2][at] - w[1] / w[2][at]))
        return Sample(error, weight, self._in_rest, *products), shared


def against_the_rest(cells: State, clustered: bool) -> tuple[State, Sample, Sample, Ratio]:
    """The slices of one column or pair, their errors, the other rows', and the ratio."""
    slices, own, group = samples(cells, clustered)
    clusters = None if group is None else _Clusters(cells, group, own)

    def rest_among(counted: Array) -> tuple[Sample, Array]:
        if clusters:
            return clusters.rest(counted)
        return _rest_by_row(slices.sums, counted), np.zeros(len(slices))

    rest, shared = rest_among(np.ones(len(slices), np.bool_))
    for large in np.flatnonzero((own.error > rest.error) | (own.weight > rest.weight)).tolist():
        again, its_shared = rest_among(np.arange(len(slices)) != large)
        rest.put(large, again)
        shared[large] = its_shared[large]
    # Where errors are bounded, a slice that draws large ones by chance also looks too steady. So
    # its units are taken to vary as much as the others' do, or as normal errors would if less.
    ratio = Ratio(own, rest, shared, np.fmin(rest.variance * rest.count, 2) / own.count)
    if clusters:
        ratio.df = np.minimum(ratio.df, clusters.count - 1)
    return slices, own, rest, ratio
