"""The ratio of two samples' mean squared errors, by Welch's t on its logarithm and by `Excess`."""

import numpy as np

from r2frame._engine import Array, Layout, Sum, rounded
from r2frame._query.query import Query
from r2frame._statistics.distributions import t_p_value, t_quantile
from r2frame._statistics.excess import Excess
from r2frame._statistics.samples import Sample, row_products
from r2frame._statistics.scores import error, score_layout, squares
from r2frame._statistics.verdicts import ROUNDING

ERROR = squares(error(1))


def ratio_layout(query: Query, *others: Sum) -> Layout:
    products = [] if query.clustered else row_products(ERROR)
    return score_layout(query.inputs, *products, *others)


class Ratio:
    """One sample's mean squared error over another's.

    `shared` is Σ(E - W)(E' - W') over the units of both, and `least` bounds the first's variance.
    """

    def __init__(
        self,
        sample: Sample,
        other: Sample,
        shared: Array | float = 0.0,
        least: Array | float = 0.0,
        most_df: Array | float = np.inf,
    ) -> None:
        perfect = (sample.mse == 0) & (other.mse == 0)
        self.value: Array = np.where(other.mse == 0, np.inf, rounded(sample.mse / other.mse))
        self.value[perfect] = 1
        self.value[~(np.isfinite(sample.mse) & np.isfinite(other.mse))] = np.nan
        a, b = np.maximum(sample.variance, least), other.variance
        covariance = np.nan_to_num(shared) * np.sqrt(sample.correction * other.correction)
        # The floor keeps errors that differ only by rounding from being called different.
        self._se: Array = np.sqrt(np.maximum(a + b - 2 * covariance, ROUNDING**2))
        welch_df = (a + b) ** 2 / (a * a / sample.df + b * b / other.df)
        self._df: Array = np.minimum(np.fmax(welch_df, np.minimum(sample.df, other.df)), most_df)
        self._excess = Excess(sample, other, self.value)

    @property
    def has_t_test(self) -> Array:
        """A side of one unit has only the excess test, which can convict but not acquit."""
        return ~np.isnan(self._se + self.value)

    def p_value(self) -> Array:
        """Two-sided."""
        welch = t_p_value(np.log(self.value) / self._se, self._df)
        smaller: Array = np.fmin(welch, 2 * self._excess.p_value())
        return smaller

    def p_value_of_a_rise(self) -> Array:
        half = self.p_value() / 2
        return np.where(self.value > 1, half, 1 - half)

    def interval(self, confidence: float) -> tuple[Array, Array]:
        centre, reach = np.log(self.value), t_quantile(confidence, self._df) * self._se
        low = np.where(self.has_t_test, centre - reach, -np.inf)
        high = np.where(self.has_t_test, centre + reach, np.inf)
        low, high = self._excess.narrowed(centre, low, high, confidence)
        return np.exp(low), np.exp(high)
