"""R² for dataframes. Importing this adds `.r2` to pandas, polars and Dask frames.

>>> import pandas as pd, polars as pl, r2frame
>>> pl.DataFrame({"y": [1, 3], "p": [1, 2]}).r2.score("y", "p")
0.5

`help(r2frame.R2)` describes the verbs. Every example assumes the imports above.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from r2frame import _register
from r2frame.errors import (
    CheckError,
    ColumnError,
    DataError,
    DroppedRowsWarning,
    R2Error,
    UndefinedScoreWarning,
)

__all__ = [
    "R2",
    "CheckError",
    "ColumnError",
    "DataError",
    "DroppedRowsWarning",
    "Fit",
    "Plot",
    "R2Error",
    "R2Expr",
    "UndefinedScoreWarning",
    "from_tally",
    "score",
]

if TYPE_CHECKING:
    from r2frame._api import R2, Fit, Plot, R2Expr, from_tally, score
else:

    def __getattr__(name: str) -> object:
        # numpy, pyarrow and llvmlite are slow to import, so they wait for the first use.
        if name not in __all__:
            raise AttributeError(f"module 'r2frame' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module("r2frame._api"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_register.register()
