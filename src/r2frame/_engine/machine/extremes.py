"""Where float64's range, 1e±308, may not suffice, and `Extended` takes over.

Each step first works in float64, and is repeated only if a sum looks unsafe and some value is too.
"""

import math
from typing import Any

ORDINARY = 1e30
"""Between this and its inverse, no sum of fourth powers with squared weights leaves the range."""
SAFE_DIGITS = 70
"""A sum of degree d within 10 ** (±70 d) is safe: formulas multiply up to the fourth degree."""
SAFE_IN_WINDOW = 1e280
"""A window has only sums of squares, and never multiplies two."""
ORDINARY_IN_WINDOW, ORDINARY_WEIGHT_IN_WINDOW = 1e105, 1e45
"""A weight times the square of a difference, in its last digits, is then `SAFE_IN_WINDOW`."""


def is_extreme(size: Any, bound: float = ORDINARY) -> Any:
    """Whether a size is finite, not zero, and beyond a bound or its inverse."""
    return ((size > bound) & (size < math.inf)) | ((size < 1 / bound) & (size > 0))
