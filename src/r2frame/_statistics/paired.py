"""One model's gain over another on the same rows, and the two tests of it."""

from functools import lru_cache

import numpy as np

from r2frame._engine import Array, Layout, Number, Sum, column, rounded, select, total
from r2frame._query.query import Inputs
from r2frame._statistics.distributions import t_p_value
from r2frame._statistics.excess import Excess
from r2frame._statistics.samples import row_products
from r2frame._statistics.scores import absolutes, deviation, error, score_layout, squares
from r2frame._statistics.units import Shares, Units, unit_sums


def gain_sum(reference: int, model: int) -> Sum:
    """The fall in squared error, as (a - b)(a + b), which is exact for near-equal models."""
    return total((column(reference) - column(model)) * (error(reference) + error(model)))


@lru_cache
def paired_layout(inputs: Inputs, reference: int, count_causes: bool = False) -> Layout:
    sums = []
    for model in inputs.models:
        if model != reference:
            sums += unit_sums(gain_sum(reference, model), deviation(inputs), inputs.clustered)
        if not inputs.clustered:
            sums += row_products(squares(error(model)))
    sums += [absolutes(error(model)) for model in inputs.models]
    return score_layout(inputs, *sums, count_causes=count_causes)


def gains(units: Units, reference: int, model: int) -> tuple[Number, Array, Shares]:
    """A scale, and in multiples of it a model's gain over the reference and the units' shares."""
    scores, amount = units.scores, gain_sum(reference, model)
    scale = units.size(amount, scores.ss_res(model) + scores.ss_res(reference))
    return scale, rounded(scores.sums[amount] / scale), units.shares(amount, scale)


def paired_p_value(gain: Array, squares: Array, count: Array) -> Array:
    """The two-sided t test of some units' amounts, from their sum and the sum of their squares."""
    spread = np.maximum(squares - gain**2 / count, 0) * count / (count - 1)
    return t_p_value(np.where(gain == 0, 0.0, gain / np.sqrt(spread)), count - 1.0)


def paired_excess(units: Units, reference: int, model: int, margin: float = 0.0) -> Excess:
    """Of a model's squared error over the reference's plus `margin` times SStot."""
    scores = units.scores
    sample, other = (units.sample(squares(error(at))) for at in (model, reference))
    one_miss = scores.ss_tot / scores.n

    def loss(error: Number, rival: Number) -> Number:
        """A few rows can be exact by luck. So allow a perfect side one row as far off as y is."""
        return select(error == 0, select(rival < one_miss, rival, one_miss), error)

    allowed = loss(other.error, sample.error) + margin * scores.ss_tot
    return Excess(sample, other, rounded(loss(sample.error, other.error) / allowed))
