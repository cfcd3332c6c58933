"""`r2frame.score`, for values that are not in a frame."""

from r2frame._api.hints import Missing, Values
from r2frame._hosts.arrays import ArraySource
from r2frame._verbs.arguments import is_number
from r2frame._verbs.score import score as score_source


def score(
    y_true: Values,
    y_pred: Values,
    *,
    weights: Values | None = None,
    baseline: float | Values | None = None,
    missing: Missing = "drop",
) -> float:
    """R² of one-dimensional lists, arrays or Series, paired by position.

    `weights` and `baseline` are such values too, or `baseline` is a number. An undefined score is
    NaN, with an `UndefinedScoreWarning`.

    >>> round(r2frame.score([175, 172, 155], [171.19, 175.04, 155.76]), 3)
    0.895
    """
    r2: float = score_source(
        ArraySource(),
        (y_true,),
        pred=(y_pred,),
        by=None,
        weights=None if weights is None else (weights,),
        baseline=baseline if baseline is None or is_number(baseline) else (baseline,),
        missing=missing,
    )
    return r2
