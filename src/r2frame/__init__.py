"""R² for dataframes. Importing this adds `.r2` to pandas, polars and Dask frames.

>>> round(df.r2.score("y", "yhat"), 4)
0.9211
"""

from importlib import import_module
from typing import TYPE_CHECKING

from r2frame import _register
from r2frame.errors import CheckError, ColumnError, DataError, R2Error, UndefinedScoreWarning

__all__ = [
    "R2",
    "CheckError",
    "ColumnError",
    "DataError",
    "Fit",
    "R2Error",
    "R2Expr",
    "UndefinedScoreWarning",
    "score",
]

if TYPE_CHECKING:
    from r2frame._api import R2, Fit, R2Expr, score
else:

    def __getattr__(name: str) -> object:
        # numba and pyarrow take most of a second to import, so they wait for the first use.
        if name not in __all__:
            raise AttributeError(f"module 'r2frame' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module("r2frame._api"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_register.register()
