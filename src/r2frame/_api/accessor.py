"""`df.r2`."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Generic, Literal, TypeVar

from r2frame._api.fit import Fit
from r2frame._hosts import open_source
from r2frame._verbs.check import check
from r2frame._verbs.compare import compare
from r2frame._verbs.fit.fitting import fit
from r2frame._verbs.pooled import pooled
from r2frame._verbs.report import report
from r2frame._verbs.rolling import rolling
from r2frame._verbs.score import score

FrameT = TypeVar("FrameT")
Missing = Literal["drop", "raise"]


class R2(Generic[FrameT]):
    """The verbs, on any frame or stream."""

    def __init__(self, source: FrameT, *, progress: bool = False) -> None:
        self._source = open_source(source, progress)

    def score(
        self,
        y: Any,
        pred: Any,
        *,
        by: Any = None,
        weights: Any = None,
        baseline: Any = None,
        missing: Missing = "drop",
        min_n: int = 2,
    ) -> Any:
        return score(
            self._source,
            y,
            pred=pred,
            by=by,
            weights=weights,
            baseline=baseline,
            missing=missing,
            min_n=min_n,
        )

    def report(
        self,
        y: Any,
        pred: Any,
        *,
        by: Any = None,
        weights: Any = None,
        baseline: Any = None,
        missing: Missing = "drop",
        min_n: int = 2,
        n_features: int | None = None,
        cluster: Any = None,
        confidence: float = 0.95,
        bands: Mapping[str, float] | None = None,
    ) -> Any:
        return report(
            self._source,
            y,
            pred=pred,
            by=by,
            weights=weights,
            baseline=baseline,
            missing=missing,
            min_n=min_n,
            n_features=n_features,
            cluster=cluster,
            confidence=confidence,
            bands=bands,
        )

    def pooled(
        self,
        y: Any,
        pred: Any,
        *,
        by: Any = None,
        weights: Any = None,
        missing: Missing = "drop",
        min_n: int = 2,
    ) -> Any:
        return pooled(
            self._source, y, pred=pred, by=by, weights=weights, missing=missing, min_n=min_n
        )

    def compare(
        self,
        y: Any,
        preds: Any,
        *,
        by: Any = None,
        weights: Any = None,
        baseline: Any = None,
        missing: Missing = "drop",
        min_n: int = 2,
        reference: Any = None,
        cluster: Any = None,
        confidence: float = 0.95,
        adjust: Literal["holm", "fdr"] | None = "holm",
    ) -> Any:
        return compare(
            self._source,
            y,
            pred=preds,
            by=by,
            weights=weights,
            baseline=baseline,
            missing=missing,
            min_n=min_n,
            reference=reference,
            cluster=cluster,
            confidence=confidence,
            adjust=adjust,
        )

    def check(
        self,
        y: Any,
        pred: Any,
        *,
        at_least: float,
        by: Any = None,
        weights: Any = None,
        baseline: Any = None,
        missing: Missing = "drop",
        min_n: int = 2,
        max_missing: float = 0.0,
        skip_below: int = 0,
    ) -> Any:
        return check(
            self._source,
            y,
            pred=pred,
            at_least=at_least,
            by=by,
            weights=weights,
            baseline=baseline,
            missing=missing,
            min_n=min_n,
            max_missing=max_missing,
            skip_below=skip_below,
        )

    def rolling(
        self,
        y: Any,
        pred: Any,
        *,
        window: int | timedelta | str | None,
        order_by: Any = None,
        by: Any = None,
        weights: Any = None,
        baseline: Any = None,
        missing: Missing = "drop",
        min_n: int | None = None,
    ) -> Any:
        return rolling(
            self._source,
            y,
            pred=pred,
            window=window,
            order_by=order_by,
            by=by,
            weights=weights,
            baseline=baseline,
            missing=missing,
            min_n=min_n,
        )

    def fit(
        self,
        y: Any,
        x: Any,
        *,
        by: Any = None,
        weights: Any = None,
        intercept: bool = True,
        missing: Missing = "drop",
    ) -> Fit[Any]:
        return Fit(
            fit(self._source, y, x=x, by=by, weights=weights, intercept=intercept, missing=missing)
        )
