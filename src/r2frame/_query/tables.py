"""The shape that all results share: keys, then the prediction's name, then a verb's columns."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from r2frame._engine import IN_CACHE, Array, for_each_morsel
from r2frame._query.keys import Keys
from r2frame._query.query import Query
from r2frame._query.source import Labels, Table
from r2frame.errors import ColumnError

Models = Sequence[dict[str, Any]]
"""Each model's result columns, with a row for each group."""


def keyed(keys: Keys, columns: dict[str, Any]) -> Table:
    for at, name in enumerate(keys.names):
        if name in columns or name in keys.names[:at]:
            other = "a column of the result" if name in columns else "another key"
            raise ColumnError(f"The key {name!r} has the name of {other}. Rename it first.")
    return [*zip(keys.names, keys.series, strict=True), *columns.items()]


def in_order(
    keys: Keys, columns: dict[str, Any], places: Array | None
) -> tuple[Keys, dict[str, Any]]:
    """Rows by their `Query.places`. Those of one place keep their order."""
    if places is None:
        return keys, columns
    order = places.argsort(kind="stable")
    return keys.take(order), {name: joined([column], order) for name, column in columns.items()}


def _room_for(part: Any, rows: int) -> Any:
    """A column like a part of it."""
    if isinstance(part, Labels):
        return Labels(part.names, np.empty(rows, part.codes.dtype))
    room = np.empty(rows, part.dtype)
    return np.ma.masked_array(room, np.empty(rows, np.bool_)) if np.ma.isMaskedArray(part) else room


def _write(column: Any, rows: slice, part: Any) -> None:
    if isinstance(column, Labels):
        column.codes[rows] = part.codes
    else:
        column[rows] = part


def in_morsels(models_of: Callable[[slice], Models], groups: int, cost: float = 4) -> Models:
    """Each model's columns, worked out for some of the groups at a time, on all threads."""
    if groups * cost <= IN_CACHE:
        return models_of(slice(None))
    whole: dict[int, dict[str, Any]] = {}

    @np.errstate(all="ignore")
    def fill(start: int, stop: int) -> None:
        for at, parts in enumerate(models_of(slice(start, stop))):
            if at not in whole:  # `setdefault` gives all threads the same
                whole.setdefault(
                    at, {name: _room_for(part, groups) for name, part in parts.items()}
                )
            for name, part in parts.items():
                _write(whole[at][name], slice(start, stop), part)

    for_each_morsel(fill, groups, cost, most=max(int(4 * IN_CACHE / cost), 1))
    return [whole[at] for at in range(len(whole))]


def _interleaved(parts: Sequence[Any]) -> Any:
    column = _room_for(parts[0], len(parts) * len(getattr(parts[0], "codes", parts[0])))
    for at, part in enumerate(parts):
        _write(column, slice(at, None, len(parts)), part)
    return column


def long_table(query: Query, keys: Keys, models: Models, levels: Array | None = None) -> Table:
    """One row per group and model, from each model's columns and any level of each group."""
    columns, count = models[0], len(models)
    groups = len(columns["n"])
    if count > 1:
        names = list(columns)

        def interleave(first: int, end: int) -> list[Any]:
            return [_interleaved([model[name] for model in models]) for name in names[first:end]]

        found = for_each_morsel(interleave, len(names), cost=count * groups)
        columns = dict(zip(names, chain(*found), strict=True))
        keys = keys.take(np.repeat(np.arange(groups), count))
    if query.several:
        prediction = Labels(query.names["pred"], np.tile(np.arange(count), groups))
        columns = {"prediction": prediction, **columns}
    if levels is not None:  # totals come in their order
        return keyed(keys, {"level": levels.repeat(count), **columns})
    return keyed(*in_order(keys, columns, query.places(keys) if keys else None))


def joined(parts: Sequence[Any], order: Array) -> Array | Labels:
    """Parts of a result column end to end, and then in some order."""
    if isinstance(parts[0], Labels):
        return Labels(parts[0].names, np.concatenate([part.codes for part in parts])[order])
    join: Any = np.ma.concatenate if np.ma.isMaskedArray(parts[0]) else np.concatenate
    rows: Array = join(parts).take(order)
    return rows
