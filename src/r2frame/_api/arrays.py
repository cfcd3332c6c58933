"""`r2frame.score`, for values that are not in a frame."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

import numpy as np

from r2frame._api.accessor import R2
from r2frame._api.hints import ArrayOptions, Constant, Missing, Values, Weights
from r2frame._hosts.arrays.sources import open_outputs
from r2frame._query.arguments import fixed_baseline, number, one_of
from r2frame._verbs.score import score as score_source
from r2frame.errors import DataError

if TYPE_CHECKING:
    from numpy.typing import NDArray

_Average = Literal["uniform_average", "variance_weighted"]


def _output_weights(multioutput: Any, count: int) -> NDArray[np.float64]:
    if isinstance(multioutput, str) or not hasattr(multioutput, "__len__"):
        one_of("multioutput", multioutput, ("uniform_average", "raw_values", "variance_weighted"))
        return np.ones(count)
    weights = np.array([number("multioutput", one, 0, sys.float_info.max) for one in multioutput])
    if len(weights) != count or not weights.any():
        raise ValueError(f"multioutput needs a weight for each of {count} outputs, not all 0.")
    return weights


# fmt: off
@overload
def score(y_true: Values, y_pred: Values, *, multioutput: Literal["raw_values"],
          **options: Unpack[ArrayOptions]) -> NDArray[np.float64]: ...
@overload
def score(y_true: Values, y_pred: Values, *, multioutput: _Average | Weights = ...,
          **options: Unpack[ArrayOptions]) -> float: ...
# fmt: on
def score(
    y_true: Values,
    y_pred: Values,
    *,
    weights: Values | None = None,
    sample_weight: Values | None = None,
    baseline: Constant | Values | None = None,
    missing: Missing | None = None,
    multioutput: Any = "uniform_average",
) -> Any:
    """R² of lists, arrays or Series, paired by position. It is also a scikit-learn metric.

    An undefined score is NaN, with an `UndefinedScoreWarning`.

    Args:
        y_true: The observed values, with a column for each output if there are several.
        y_pred: The predictions, of the same shape.
        weights: One for each row.
        sample_weight: scikit-learn's name for `weights`.
        baseline: A number, or values like `y_pred`, to score against in place of the mean.
        missing: By default, a row without y is dropped, and one that lacks anything else is a
            `DataError`. "drop" drops both, and "raise" refuses both.
        multioutput: How to combine the outputs' scores: "uniform_average", "variance_weighted",
            a weight for each, or "raw_values" for an array of them all.

    >>> round(r2frame.score([175, 172, 155], [171.19, 175.04, 155.76]), 3)
    0.895
    """
    if weights is not None and sample_weight is not None:
        raise TypeError("sample_weight is another name for weights. Pass only one of them.")
    name = "weights" if sample_weight is None else "sample_weight"
    given = weights if sample_weight is None else sample_weight
    arrays: dict[str, Any] = {"y_true": y_true, "y_pred": y_pred}
    options: dict[str, Any] = {"weights": None, "baseline": baseline}
    if given is not None:
        arrays[name], options["weights"] = given, name
    if baseline is not None and fixed_baseline(baseline) is None:
        arrays["baseline"], options["baseline"] = baseline, "baseline"
    outputs: list[Any] = open_outputs(arrays, name)
    shares, how = _output_weights(multioutput, len(outputs)), str(multioutput)
    if how == "variance_weighted" and len(outputs) > 1:
        reports = [R2(one).report("y_true", "y_pred", **options) for one in outputs]
        spreads = np.array([table["ss_tot"][0].as_py() for table in reports], float)
        shares = spreads if 0 < spreads.sum() < np.inf else shares * np.nan
    scores = np.zeros(len(outputs))
    for at in np.flatnonzero(shares):  # an output without weight may be undefined
        scores[at] = score_source(
            outputs[at], "y_true", pred="y_pred", by=None, missing=missing, strict=True, **options
        )
    if np.isnan(shares).any() and not np.isnan(scores).any():
        raise DataError("The variances of y_true are beyond float64. Rescale y_true and y_pred.")
    return scores if how == "raw_values" else float(scores @ (shares / shares.sum()))
