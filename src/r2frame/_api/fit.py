"""What `fit` returns."""

from html import escape
from typing import Any, Generic, Literal, TypeVar

from r2frame._hosts import open_source
from r2frame._verbs.arguments import confidence_level, one_of
from r2frame._verbs.fit import statistics
from r2frame._verbs.fit.model import Model
from r2frame._verbs.fit.printing import describe
from r2frame._verbs.tables import keyed

FrameT = TypeVar("FrameT")
OtherT = TypeVar("OtherT")


class Fit(Generic[FrameT]):
    """One linear model per group. It holds no reference to the data, and can be pickled."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def summary(self) -> FrameT:
        """One row per group: R² with its adjusted and leave-one-out forms, sigma and the F test."""
        model, query = self._model, self._model.query
        frame: FrameT = query.host.frame(
            keyed(query.names["by"], model.keys, statistics.summary(model))
        )
        return frame

    def coefficients(self, confidence: float = 0.95) -> FrameT:
        """One row per group and term: the estimate, its standard error, test and interval."""
        model, query = self._model, self._model.query
        groups, columns = statistics.coefficients(model, confidence_level(confidence))
        frame: FrameT = query.host.frame(
            keyed(query.names["by"], query.take(model.keys, groups), columns)
        )
        return frame

    def predict(self, frame: Any) -> Any:
        """A Series named `predicted`, aligned with `frame`."""
        source = open_source(frame)
        return source.aligned(self._model.predict(source))["predicted"]

    def interval(
        self,
        frame: OtherT,
        kind: Literal["prediction", "confidence"] = "prediction",
        confidence: float = 0.95,
    ) -> OtherT:
        """`predicted`, `low` and `high`, for a new row ("prediction") or the mean ("confidence")."""
        one_of("kind", kind, ("prediction", "confidence"))
        source = open_source(frame)
        result: OtherT = source.aligned(
            self._model.predict(source, kind, confidence_level(confidence))
        )
        return result

    def __repr__(self) -> str:
        return describe(self._model)

    def _repr_html_(self) -> str:
        return f'<pre class="tex2jax_ignore mathjax_ignore">{escape(repr(self))}</pre>'
