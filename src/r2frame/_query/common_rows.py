"""Models are scored on the rows that all of them have. Say so where one costs the others some."""

import sys
import warnings
from collections.abc import Hashable, Sequence

import numpy as np

from r2frame._engine import Array, Column, missing_in_any
from r2frame._query.text import counted
from r2frame.errors import DroppedRowsWarning


def _callers_depth() -> int:
    """The `stacklevel` of the first code outside this package."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("r2frame.", "numpy.")):
        frame, depth = frame.f_back, depth + 1
    return depth


def warn_of_lost_rows(names: Sequence[Hashable], models: Sequence[Column], usable: Array) -> None:
    """`usable` are the rows that have all but their predictions."""
    lacking = [missing_in_any([model]) for model in models]
    in_some_model = usable & ~np.logical_and.reduce(lacking)
    lost = [int(np.count_nonzero(rows & in_some_model)) for rows in lacking]
    culprits = [
        f"{name!r} is missing in {counted(rows, 'row')}"
        for name, rows in zip(names, lost, strict=True)
        if rows
    ]
    if culprits:
        warnings.warn(
            f"Prediction {' and '.join(culprits)} that another prediction has, so all are scored "
            "without those. Fill the values, score it on its own, or pass missing='drop' to accept "
            "that.",
            DroppedRowsWarning,
            stacklevel=_callers_depth(),
        )
