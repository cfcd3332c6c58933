"""A `Fit` as plain, versioned data: dicts, lists, arrays, and its frame library's own objects."""

from dataclasses import fields
from typing import Any

from r2frame._engine import Solution
from r2frame._hosts import host_named
from r2frame._query.keys import Keys
from r2frame._verbs.fit.coding import Coding, Terms
from r2frame._verbs.fit.models import Models

VERSION = 1
_AS_THEY_ARE = (
    *("names", "selectors", "intercept", "errors"),
    *("n", "n_dropped", "left_out", "meat", "n_clusters"),
)


def solution_data(solution: Solution) -> dict[str, Any]:
    return {field.name: getattr(solution, field.name) for field in fields(Solution)}


def to_data(models: Models) -> dict[str, Any]:
    codings = models.terms.codings.items()
    return {name: getattr(models, name) for name in _AS_THEY_ARE} | {
        "version": VERSION,
        "library": models.keys.host.name,
        "keys": list(models.keys.series),
        "predictors": list(models.terms.names),
        "codings": {
            at: (*own.levels.series, own.pairs, own.starts, own.skipped) for at, own in codings
        },
        "solution": solution_data(models.solution),
    }


def from_data(data: dict[str, Any]) -> Models:
    if data["version"] > VERSION:
        raise ValueError(
            f"This Fit was stored in format {data['version']}, and this r2frame reads up to format "
            f"{VERSION}. Upgrade r2frame."
        )
    host, predictors = host_named(data["library"]), data["predictors"]
    codings = {
        at: Coding(Keys(host, [predictors[at]], [levels]), *rest)
        for at, (levels, *rest) in data["codings"].items()
    }
    return Models(
        keys=Keys(host, data["names"]["by"], data["keys"]),
        terms=Terms(predictors, codings, len(data["n"])),
        solution=Solution(**data["solution"]),
        **{name: data[name] for name in _AS_THEY_ARE},
    )
