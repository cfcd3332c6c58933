"""The public signatures and docstrings. Each call opens its source and runs one verb."""

from r2frame._api.accessor import R2, from_tally
from r2frame._api.arrays import score
from r2frame._api.expression import R2Expr
from r2frame._api.linear_fit import Fit
from r2frame._api.plot import Plot

__all__ = ["R2", "Fit", "Plot", "R2Expr", "from_tally", "score"]
