"""The ratio of two mean squared errors, and Welch's t test of its logarithm.

Each unit, a row or a cluster, has a share E of the squared error and a share W of the weight. It
moves the logarithm of their quotient by E - W.
"""

from dataclasses import dataclass

import numpy as np

from r2frame._engine import Array, Layout, Number, Sum, rounded, total
from r2frame._query.query import Query
from r2frame._query.state import State
from r2frame._statistics.distributions import t_p_value
from r2frame._statistics.scores import error, score_layout, squares
from r2frame._statistics.units import by_row
from r2frame._statistics.verdicts import ROUNDING

ERROR, WEIGHT = squares(error(1)), total()
PRODUCTS = (by_row(ERROR, ERROR), by_row(ERROR, WEIGHT), by_row(WEIGHT, WEIGHT))


def ratio_layout(query: Query, *others: Sum) -> Layout:
    products = () if query.clustered else PRODUCTS
    return score_layout(query.inputs, *products, *others)


@dataclass(slots=True)
class Sample:
    """Some rows in each group: their sums, their units, and ΣE², ΣEW and ΣW² over those."""

    error: Number
    weight: Number
    count: Array
    ee: Array
    ew: Array
    ww: Array

    @staticmethod
    def of_rows(error: Number, weight: Number, count: Array, *products: Number) -> "Sample":
        scales = (error * error, error * weight, weight * weight)
        shares = (rounded(own / scale) for own, scale in zip(products, scales, strict=True))
        return Sample(error, weight, count, *shares)

    def take(self, groups: Array) -> "Sample":
        return Sample(*(getattr(self, name)[groups] for name in self.__slots__))

    def put(self, group: int, other: "Sample") -> None:
        for name in self.__slots__:
            getattr(self, name)[group] = getattr(other, name)[group]

    @property
    def mse(self) -> Number:
        return self.error / self.weight

    @property
    def correction(self) -> Array:
        return np.where(self.count > 1, self.count / (self.count - 1), np.nan)

    @property
    def variance(self) -> Array:
        """Of the logarithm of `mse`."""
        variance: Array = self.correction * np.maximum(self.ee - 2 * self.ew + self.ww, 0)
        return np.where(self.error == 0, 0 * self.correction, variance)

    @property
    def df(self) -> Array:
        """Few, if a few units hold most of the error."""
        return np.fmax(1, 1 / self.ee - 1)


def samples(cells: State, clustered: bool) -> tuple[State, Sample, Array | None]:
    """The state without any cluster key, its groups' errors, and any cluster cell's group."""
    own = cells.sums
    if not clustered:
        products = (own[each] for each in PRODUCTS)
        return cells, Sample.of_rows(own[ERROR], own.weight, own.n, *products), None
    state, members = cells.roll_up(range(len(cells.keys) - 1))
    error, weight, group = state.sums[ERROR], state.sums.weight, members.group_of_item()
    e, w = rounded(own[ERROR] / error[group]), rounded(own.weight / weight[group])
    sums = (np.bincount(group, part, len(state)) for part in (own.n > 0, e * e, e * w, w * w))
    return state, Sample(error, weight, *sums), group


class Ratio:
    """One sample's mean squared error over another's.

    `shared` is Σ(E - W)(E' - W') over the units of both, and `least` bounds the first's variance.
    """

    def __init__(
        self, own: Sample, other: Sample, shared: Array | float = 0.0, least: Array | float = 0.0
    ) -> None:
        perfect = (own.mse == 0) & (other.mse == 0)
        self.value: Array = np.where(other.mse == 0, np.inf, rounded(own.mse / other.mse))
        self.value[perfect] = 1
        self.value[~(np.isfinite(own.mse) & np.isfinite(other.mse))] = np.nan
        a, b = np.maximum(own.variance, least), other.variance
        covariance = np.nan_to_num(shared) * np.sqrt(own.correction * other.correction)
        # The floor keeps errors that differ only by rounding from being called different.
        self.se: Array = np.sqrt(np.maximum(a + b - 2 * covariance, ROUNDING**2))
        fewest = np.minimum(own.df, other.df)
        self.df: Array = np.fmax((a + b) ** 2 / (a * a / own.df + b * b / other.df), fewest)

    def p_value(self) -> Array:
        """Two-sided."""
        return t_p_value(np.log(self.value) / self.se, self.df)
