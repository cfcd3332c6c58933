"""`pl.col(...).r2`."""

from typing import Any, Generic, TypeVar

ExprT = TypeVar("ExprT")


class R2Expr(Generic[ExprT]):
    """The `.r2` of a polars expression for the target.

    >>> df.select(r2frame.R2Expr(pl.col("y")).score("yhat").round(4)).item()
    0.9211
    """

    def __init__(self, y: ExprT) -> None:
        self._y: Any = y

    def score(
        self,
        pred: str | ExprT,
        *,
        weights: str | ExprT | None = None,
        baseline: float | str | ExprT | None = None,
        min_n: int = 2,
    ) -> ExprT:
        """R² as an aggregate, for `select`, `agg`, `over` and `group_by_dynamic`.

        It keeps the target's name, and is null where undefined.

        >>> df.group_by("region").agg(pl.col("y").r2.score("yhat")).columns
        ['region', 'y']
        """
        from r2frame._hosts.polars_expression import score_expression

        expression: Any = score_expression(self._y, pred, weights, baseline, min_n)
        return expression  # type: ignore[no-any-return]
