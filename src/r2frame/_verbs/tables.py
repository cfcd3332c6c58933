"""The shape that all results share: keys, then the prediction's name, then a verb's columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from r2frame._engine import Array
from r2frame._verbs.binding import Query
from r2frame._verbs.keys import Keys
from r2frame._verbs.source import Labels, Table
from r2frame.errors import ColumnError


def keyed(keys: Keys, columns: dict[str, Any]) -> Table:
    for at, name in enumerate(keys.names):
        if name in columns or name in keys.names[:at]:
            other = "a column of the result" if name in columns else "another key"
            raise ColumnError(f"The key {name!r} has the name of {other}. Rename it first.")
    return [*zip(keys.names, keys.series, strict=True), *columns.items()]


def long_table(query: Query, keys: Keys, models: Sequence[dict[str, Any]]) -> Table:
    """One row per group and model, from each model's columns."""
    columns, count = models[0], len(models)
    groups = len(columns["n"])
    if count > 1:
        columns = {name: _interleave([model[name] for model in models]) for name in columns}
        keys = keys.take(np.repeat(np.arange(groups), count))
    if query.several:
        prediction = Labels(query.names["pred"], np.tile(np.arange(count), groups))
        columns = {"prediction": prediction, **columns}
    return keyed(keys, columns)


def _interleave(parts: Sequence[Any]) -> Array | Labels:
    if isinstance(parts[0], Labels):
        return Labels(parts[0].names, np.column_stack([part.codes for part in parts]).ravel())
    stack = np.ma.column_stack if np.ma.isMaskedArray(parts[0]) else np.column_stack
    rows: Array = stack(parts).ravel()
    return rows
