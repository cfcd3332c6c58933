"""`pl.col(...).r2`."""

from typing import Any, Generic, TypeVar, cast

ExprT = TypeVar("ExprT")


class R2Expr(Generic[ExprT]):
    """The `.r2` of a polars expression for the target, in a form that type checkers see.

    >>> df = pl.DataFrame({"y": [1, 3], "p": [1, 2]})
    >>> df.select(r2frame.R2Expr(pl.col("y")).score("p")).item()
    0.5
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

        It keeps the target's name, and is null where undefined. Rows with a missing value are
        dropped. The arguments are those of `df.r2.score`.

        >>> df = pl.DataFrame({"g": [*"aabb"], "y": [1, 3, 2, 6], "p": [1, 2, 5, 3]})
        >>> df.group_by("g").agg(pl.col("y").r2.score("p")).sort("g").rows()
        [('a', 0.5), ('b', -1.25)]
        """
        from r2frame._hosts.polars.expression import score_expression

        return cast(ExprT, score_expression(self._y, pred, weights, baseline, min_n))
