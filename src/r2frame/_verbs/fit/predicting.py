"""A fit's predictions for the rows of a frame, and their intervals."""

from dataclasses import replace

import numpy as np

from r2frame._engine import OWN_FIT, Array, Grouping, Output, Projector, constant, to_floats
from r2frame._verbs.binding import Query
from r2frame._verbs.distributions import t_quantile
from r2frame._verbs.fit.coding import split_predictors
from r2frame._verbs.fit.covariance import degrees_of_freedom, roots
from r2frame._verbs.fit.models import Models
from r2frame._verbs.source import Source, Table
from r2frame.errors import DataError


class _Rows:
    """A frame's predictors and keys, and the columns of some other `roles`."""

    def __init__(self, models: Models, source: Source, *roles: str) -> None:
        if not source.in_memory:
            raise TypeError("frame must be an eager frame. Collect it, or predict batch by batch.")
        wanted = {role: models.selectors[role] for role in ("x", "by", *roles)}
        selection = source.reselect({"weights": []} | wanted)
        names, batch = (
            split_predictors(own, models.terms.codings)
            for own in (selection.names, selection.sample)
        )
        query = Query(source.host, names, False, None, "drop", 1, False)
        values, self.count = query.values(batch), len(selection.sample["x"][0])
        query.refuse_faults(query.faults(values))
        self.weights = to_floats(values.pop()) if query.weighted else 1.0
        self.y = values.pop(0) if "y" in roles else None
        self._inputs = query, batch, [constant(0.0, self.count), *values]
        self._models, grouping = models, Grouping(query.keys(batch), self.count)
        self._codes = grouping.row_groups() if grouping.is_keyed else None
        grouping.find()
        self._groups = models.groups_of(grouping.keys, len(grouping)).astype(np.uint32)

    def projector(self, output: Output) -> Projector:
        return self._models.projector(*self._inputs, output)

    def project(self, projector: Projector) -> Array:
        return projector.project(self._codes, self._groups, 0, self.count)

    def by_row(self, values: Array, otherwise: float = np.nan) -> Array:
        """Each row's value, from each model's."""
        own = np.append(values, otherwise)[self._groups]
        return np.broadcast_to(own, self.count) if self._codes is None else own.take(self._codes)


def predictions(models: Models, source: Source) -> Table:
    rows = _Rows(models, source)
    return [("predicted", rows.project(rows.projector(Output.PREDICTION))[0])]


def left_out_predictions(models: Models, source: Source) -> Table:
    """Each training row's prediction by the fit without it. A row that was dropped had no part."""
    if "y" not in models.selectors:
        raise ValueError(
            "leave_one_out needs y, which fits stored by 0.1.0 cannot find. Fit again."
        )
    rows = _Rows(models, source, "y", "weights")
    predicted, leverage = rows.project(rows.projector(Output.LEVERAGE))
    assert rows.y is not None
    solution, count = models.solution, len(models.n)
    with np.errstate(all="ignore"):
        residual, leverage = to_floats(rows.y) - predicted, leverage * rows.weights
        used = ~np.isnan(residual) & (rows.weights > 0)
        scaled = residual / rows.by_row(solution.units[0]) * rows.by_row(solution.scale)
        groups = rows.by_row(np.arange(count), count)[used]
        n, share = (
            np.bincount(groups, own, count + 1)[:count]
            for own in (None, (scaled * rows.weights * scaled)[used])
        )
        coarse = (
            np.spacing(np.abs(solution.centres[0]))
            / solution.units[0]
            * solution.scale
            * np.sqrt(n)
            > 1e-8
        )
        share = np.where(coarse, np.nan, share)  # the predictions' rounding hides SSres
        if not (models.were_fitted_on(n, share) | (n == 0)).all():
            raise DataError(
                "leave_one_out=True needs the rows that the model was fitted on, whole groups at a "
                "time, and this frame has others. Predict on those rows and filter the result, or "
                "leave the option out for new rows."
            )
        correction = np.where(1 - leverage > OWN_FIT, residual * leverage / (1 - leverage), np.nan)
    return [("predicted", np.where(used, predicted - correction, predicted))]


def intervals(models: Models, source: Source, kind: str, confidence: float) -> Table:
    rows = _Rows(models, source, *["weights"] * (kind == "prediction"))
    projector, solution = rows.projector(Output.LEVERAGE), models.solution
    predicted, variance = rows.project(projector)
    with np.errstate(all="ignore"):
        noise = rows.by_row(
            np.where(models.has_residuals(), models.residual_share() / models.df_resid(), np.nan)
        )
        if models.errors == "classical":
            variance *= noise
        else:  # with these for whiteners, a row's leverage is the variance of its mean
            spread = replace(solution, whiteners=roots(models), kept=np.ones_like(solution.kept))
            variance = rows.project(
                Projector(spread, projector.values, False, Output.LEVERAGE, False)
            )[1]
        if kind == "prediction":
            variance += noise / np.where(rows.weights > 0, rows.weights, np.nan)
        width = (
            t_quantile(confidence, degrees_of_freedom(models)) * solution.units[0] / solution.scale
        )
        reach = rows.by_row(width) * np.sqrt(variance)
    return [("predicted", predicted), ("low", predicted - reach), ("high", predicted + reach)]
