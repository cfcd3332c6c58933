"""The shape that all results share: keys, then the prediction's name, then a verb's columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from r2frame._engine import Array
from r2frame._query.keys import Keys
from r2frame._query.query import Query
from r2frame._query.source import Labels, Table
from r2frame.errors import ColumnError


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


def long_table(
    query: Query, keys: Keys, models: Sequence[dict[str, Any]], levels: Array | None = None
) -> Table:
    """One row per group and model, from each model's columns and any level of each group."""
    columns, count = models[0], len(models)
    groups = len(columns["n"])
    if count > 1:
        order = np.arange(count * groups).reshape(count, groups).T.ravel()
        columns = {name: joined([model[name] for model in models], order) for name in columns}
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
