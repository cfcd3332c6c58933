"""How the estimates vary: classical, HC3 or clustered.

In whitened coordinates, a sandwich estimate of the covariance is only its meat.
"""

from functools import partial

import numpy as np

from r2frame._engine import Array, Solution, for_each_morsel
from r2frame._verbs.fit.models import Models

_SINGULAR = 1e-12
"""A variance under this share of another is rounding."""
_SOME_SHARE = 1e-9
"""A figure with more of its classical variance in one cluster's own directions rests on that."""


def degrees_of_freedom(models: Models) -> Array:
    """Of t and F."""
    if models.n_clusters is None:
        return models.df_resid()
    return np.where(models.df_resid() > 0, np.maximum(models.n_clusters - 1, 0), 0)


def noise(models: Models) -> Array:
    """The residual variance in the units of `Solution.scale`: classically, each effect's too."""
    return np.where(models.has_residuals(), models.residual_share() / models.df_resid(), np.nan)


def sandwiches(models: Models, block: Array, some: slice = slice(None)) -> Array:
    """The covariances of a block's `effects`, indexed [group, term, term], or NaN."""
    assert models.meat is not None
    if (clusters := models.n_clusters) is None:
        factor = np.where(models.has_lone_row(), np.nan, 1)
    else:
        factor = clusters / (clusters - 1) * (models.n - 1) / models.df_resid()
    factor = np.where(models.is_finite() & (degrees_of_freedom(models) > 0), factor, np.nan)
    found: Array = (
        factor[block[some], None, None] * models.solution.matrices(models.meat, block)[some]
    )
    return found


def unless_one_cluster(models: Models, variances: Array, classical: Array) -> Array:
    """A cluster's residuals sum to 0 along its own terms. A variance of 0 says only that."""
    if models.n_clusters is None:
        return variances
    return np.where(variances < _SINGULAR * classical, np.nan, variances)


def is_lone(squares_in_lone_directions: Array, squares: Array) -> Array:
    """Whether a figure could not be estimated without some one cluster."""
    lone: Array = squares_in_lone_directions > _SOME_SHARE * squares
    return lone


def lone_figures(
    models: Models, block: Array, figures: Array, some: Array | slice = slice(None)
) -> Array:
    """`is_lone` of sums of the last effects, indexed [group, figure, effect], in a block."""
    if models.lone_directions is None:
        return np.zeros(figures.shape[:2], np.bool_)
    count = figures.shape[2]
    directions = models.solution.matrices(models.lone_directions, block)[some]
    inside = figures @ directions[:, directions.shape[1] - count :]
    return is_lone((inside * inside).sum(axis=2), (figures * figures).sum(axis=2))


def eigen(matrices: Array) -> tuple[Array, Array]:
    """As `eigh`, with NaN for the eigenvalues of a matrix that is not finite."""
    finite = np.isfinite(matrices).all(axis=(1, 2))[:, None]
    values, vectors = np.linalg.eigh(np.where(finite[..., None], matrices, 0))
    return np.where(finite, np.maximum(values, 0), np.nan), vectors


def _kept_whiteners(solution: Solution, groups: Array, terms: Array) -> Array:
    return np.where(solution.kept[terms][:, None], solution.matrices(solution.whiteners, groups), 0)


def roots(models: Models) -> Array:
    """Matrices like the whiteners, with which a row's squares sum to the variance of its mean."""
    solution, out = models.solution, np.zeros_like(models.solution.whiteners)
    for groups, terms in solution.blocks:
        values, vectors = eigen(sandwiches(models, groups))
        root = vectors * np.sqrt(values)[:, None]
        solution.matrices(out, groups)[:] = _kept_whiteners(solution, groups, terms) @ root
    return out


def lone_roots(models: Models, directions: Array) -> Array:
    """Likewise, for the part of a row's leverage that lies in some `lone_directions`."""
    solution, out = models.solution, np.zeros_like(directions)
    for groups, terms in solution.blocks:
        whiteners = _kept_whiteners(solution, groups, terms)
        solution.matrices(out, groups)[:] = whiteners @ solution.matrices(directions, groups)
    return out


def _standard_errors(
    models: Models, block: Array, terms: Array, noises: Array, some: slice
) -> Array:
    """Of some of a block's groups, indexed [group, term]."""
    solution, groups = models.solution, block[some]
    whiteners = solution.matrices(solution.whiteners, block)[some]
    # Row k turns the effects into slope k. The intercept is the value where all are zero.
    rows = np.where(solution.kept[terms[some]][:, None], whiteners, 0)
    units = np.ones(terms[some].shape)
    numeric = np.arange(len(groups)), solution.places[:, groups]
    units[numeric] = solution.units[1:, groups]
    centres = solution.centres[1:, groups] / units[numeric]
    rows[:, 0] -= (rows[numeric] * centres[..., None]).sum(axis=0)
    rows /= solution.scale[groups, None, None]
    variances = np.einsum("gij,gij->gi", rows, rows) * noises[groups, None]
    if models.meat is not None:
        robust = np.einsum("gij,gij->gi", rows @ sandwiches(models, block, some), rows)
        variances = unless_one_cluster(models, np.maximum(robust, 0), variances)
        variances[lone_figures(models, block, rows, some)] = np.nan
    errors: Array = np.sqrt(variances) * (solution.units[0, groups, None] / units)
    return errors


def standard_errors(models: Models) -> Array:
    """Of every group's terms, in one sequence."""
    solution, out, noises = models.solution, np.empty(len(models.solution.kept)), noise(models)

    @np.errstate(all="ignore")
    def fill(block: Array, terms: Array, start: int, stop: int) -> None:
        out[terms[start:stop]] = _standard_errors(models, block, terms, noises, slice(start, stop))

    for block, terms in solution.blocks:
        for_each_morsel(partial(fill, block, terms), len(block), terms.shape[1] ** 2)
    return np.where(solution.kept, out, np.nan)


def wald_statistic(effects: Array, covariances: Array, count: Array, classical: Array) -> Array:
    """F for the hypothesis that each group's `effects`, `count` of which can vary, are zero.

    It is undefined where the covariance has a lower rank, as with too few clusters.
    """
    values, vectors = eigen(covariances)
    counted = values > _SINGULAR * np.maximum(values.max(axis=1, initial=0), classical)[:, None]
    squares = np.where(counted, np.einsum("gij,gi->gj", vectors, effects) ** 2 / values, 0)
    total = np.where(counted.sum(axis=1) == count, squares.sum(axis=1), np.nan)
    # A perfect fit has no variance, whatever rounding left in its meat.
    found: Array = np.where(classical == 0, (effects**2).sum(axis=1) / classical, total) / count
    return found
