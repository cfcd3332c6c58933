"""Find what a fit could not estimate without some one cluster, such as that cluster's own level.

Residuals say nothing of the error in such a direction, so the sandwich gives it none. To find the
directions, fit again with each cluster's weights multiplied by a factor of its own. In whitened
coordinates, the new XᵀWX has a cluster's factor as an eigenvalue exactly where that cluster alone
has rows.
"""

from dataclasses import replace

import numpy as np

from r2frame._engine import Array, Grouping, Solution, to_floats
from r2frame._query.keys import Keys
from r2frame._query.matching import match
from r2frame._query.source import Batch, Selection
from r2frame._verbs.fit import covariance
from r2frame._verbs.fit.design import Design
from r2frame._verbs.fit.first_pass import first_pass
from r2frame._verbs.fit.models import Models

_SAME = 1e-9
"""Eigenvalues this near each other are equal, as are variances this small to 0."""


def _factors(count: int) -> Array:
    """From 1/4 to 1. Steps of the golden ratio keep them apart, and powers out of line."""
    factors: Array = 0.25 ** (np.arange(count) * (5**0.5 - 1) / 2 % 1)
    return factors


def _refitted(design: Design, selection: Selection, in_memory: bool, clusters: Keys) -> Solution:
    query, factors = design.query, _factors(len(clusters.series[0]))

    def reweighted(batch: Batch) -> Batch:
        keys = Keys(query.host, clusters.names, batch["cluster"])
        grouping = Grouping(keys, len(batch["y"][0]))
        codes = grouping.row_groups()
        weights = factors[match(clusters, grouping.keys)].take(codes)
        if query.weighted:
            weights *= to_floats(query.host.values(batch["weights"][0], "weights"))
        return batch | {"weights": [query.host.frame([("weights", weights)])["weights"]]}

    weighted = replace(query, names=query.names | {"weights": ["weights"]})
    return first_pass(replace(design, query=weighted), selection, in_memory, reweighted).solution


def _relative_whiteners(solution: Solution, other: Solution, groups: Array, terms: Array) -> Array:
    """Another solution's whiteners, for this one's whitened coordinates."""
    ours, theirs = (
        solved.matrices(solved.whiteners, groups).copy() for solved in (solution, other)
    )
    # The weights have moved the centres, and perhaps the units, of the numeric predictors.
    numeric = np.arange(len(groups)), solution.places[:, groups]
    moves = (solution.centres - other.centres)[1:, groups] / other.units[1:, groups]
    theirs[:, 0] += (theirs[numeric] * moves[..., None]).sum(axis=0)
    theirs[numeric] *= (solution.units / other.units)[1:, groups, None]
    kept = solution.kept[terms]
    both, identity = kept[:, None] & kept[..., None], np.eye(terms.shape[1])
    # A term that is not kept gets the eigenvalue 4, which no factor has.
    ours, theirs = np.where(both, ours, 2 * identity), np.where(both, theirs, identity)
    relative: Array = np.linalg.solve(ours, theirs)
    return relative


def _lacks_variance(models: Models) -> bool:
    """Whether any group with a sandwich has a direction in which that is 0."""
    solution, noise = models.solution, covariance.noise(models)
    for groups, _ in solution.blocks:
        values = covariance.eigen(covariance.sandwiches(models, groups))[0]
        floor = _SAME * np.maximum(values.max(axis=1), noise[groups])
        too_few = (values > floor[:, None]).sum(axis=1) < solution.rank[groups]
        if (too_few & ~np.isnan(floor)).any():
            return True
    return False


@np.errstate(all="ignore")
def lone_directions(
    models: Models, design: Design, selection: Selection, in_memory: bool, clusters: Keys
) -> Array | None:
    """For `Models.lone_directions`. `clusters` has each one once."""
    if not _lacks_variance(models):
        return None
    solution, noise = models.solution, covariance.noise(models)
    other = _refitted(design, selection, in_memory, clusters)
    factors, out = np.sort(_factors(len(clusters.series[0]))), np.zeros_like(solution.whiteners)
    for groups, terms in solution.blocks:
        relative = _relative_whiteners(solution, other, groups, terms)
        inverses, vectors = covariance.eigen(relative @ relative.mT)
        tolerance = _SAME + 100 * solution.rounding[groups, None]
        low, high = (factors.searchsorted(1 / inverses + step) for step in (-tolerance, tolerance))
        # Among very many factors, one can be near by chance.
        sandwiches = covariance.sandwiches(models, groups)
        variances = np.einsum("gij,gij->gj", sandwiches @ vectors, vectors)
        floor = tolerance * np.maximum(variances.max(axis=1), noise[groups])[:, None]
        lone = np.where(((high > low) & (variances <= floor))[:, None], vectors, 0)
        solution.matrices(out, groups)[:] = lone @ lone.mT
    return out if out.any() else None
