"""How the estimates vary: classical, HC3 or clustered.

In whitened coordinates, a sandwich estimate of the covariance is only its meat.
"""

import numpy as np

from r2frame._engine import Array
from r2frame._verbs.fit.models import Models

_SINGULAR = 1e-12


def degrees_of_freedom(models: Models) -> Array:
    """Of t and F."""
    if models.n_clusters is None:
        return models.df_resid()
    return np.where(models.df_resid() > 0, np.maximum(models.n_clusters - 1, 0), 0)


def _correction(models: Models) -> Array:
    """What each group's meat is multiplied by, or NaN if it has no errors."""
    df, n, clusters = models.df_resid(), models.n, models.n_clusters
    factor = models.residual_share() / df if models.errors == "classical" else np.ones(len(n))
    if clusters is not None:
        factor = clusters / (clusters - 1) * (n - 1) / df
    return np.where(models.is_finite() & (degrees_of_freedom(models) > 0), factor, np.nan)


def whitened_covariances(models: Models, groups: Array, terms: Array) -> Array:
    """Of a block's `effects`, indexed [group, term, term]."""
    solution, correction = models.solution, _correction(models)[groups, None, None]
    if models.meat is None:
        found: Array = correction * solution.kept[terms][:, None] * np.eye(terms.shape[1])
    else:
        found = correction * solution.matrices(models.meat, groups)
    return np.where(np.isfinite(found).all(axis=(1, 2), keepdims=True), found, np.nan)


def _eigen(matrices: Array) -> tuple[Array, Array]:
    """As `eigh`, with NaN for the eigenvalues of a matrix that holds any."""
    values, vectors = np.linalg.eigh(np.nan_to_num(matrices))
    return np.where(np.isnan(matrices[:, 0, :1]), np.nan, np.maximum(values, 0)), vectors


def roots(models: Models) -> Array:
    """Matrices like the whiteners, with which a row's squares sum to the variance of its mean."""
    solution, out = models.solution, np.zeros_like(models.solution.whiteners)
    for groups, terms in solution.blocks():
        values, vectors = _eigen(whitened_covariances(models, groups, terms))
        whiteners = solution.matrices(solution.whiteners, groups) * solution.kept[terms][:, None]
        solution.matrices(out, groups)[:] = whiteners @ (vectors * np.sqrt(values)[:, None])
    return out


def standard_errors(models: Models) -> Array:
    """Of every group's terms, in one sequence."""
    solution, out = models.solution, np.empty(len(models.solution.kept))
    for groups, terms in solution.blocks():
        rows = solution.matrices(solution.whiteners, groups) * solution.kept[terms][:, None]
        own, places, units = (
            np.arange(len(groups)),
            solution.places[:, groups],
            np.ones(terms.shape),
        )
        units[own, places] = solution.units[1:, groups]
        origin = solution.centres[1:, groups] / solution.units[1:, groups]
        rows[:, 0] -= (rows[own, places] * origin[..., None]).sum(axis=0)  # the row of all zeros
        rows /= solution.scale[groups, None, None]
        if models.meat is None:
            variances = np.einsum("gij,gij->gi", rows, rows) * _correction(models)[groups, None]
        else:
            variances = np.einsum(
                "gij,gij->gi", rows @ whitened_covariances(models, groups, terms), rows
            )
        out[terms] = np.sqrt(np.maximum(variances, 0)) * (solution.units[0, groups, None] / units)
    return np.where(solution.kept, out, np.nan)


def wald_statistic(effects: Array, covariances: Array, count: Array) -> Array:
    """F for the hypothesis that each group's `effects`, `count` of which can vary, are zero.

    It is undefined where the covariance has a lower rank, as with fewer clusters than that.
    """
    values, vectors = _eigen(covariances)
    counted = values > _SINGULAR * values[:, -1:]
    squares = np.where(counted, np.einsum("gij,gi->gj", vectors, effects) ** 2 / values, 0)
    return np.where(counted.sum(axis=1) == count, squares.sum(axis=1) / count, np.nan)
