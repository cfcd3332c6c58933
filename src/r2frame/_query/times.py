"""Units of time, and durations as exact counts of nanoseconds."""

from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa

SECOND = 10**9
DAY = 86_400 * SECOND
NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": SECOND, "m": 60 * SECOND}
NANOSECONDS |= {"h": 3600 * SECOND, "D": DAY, "W": 7 * DAY}
"""In each unit of fixed length, as numpy and Arrow name them."""

Duration = timedelta | np.timedelta64


def nanoseconds(name: object, duration: Duration) -> int:
    if isinstance(duration, timedelta):
        whole = (duration.days * 86_400 + duration.seconds) * 10**6 + duration.microseconds
        return whole * 1000 + getattr(duration, "nanoseconds", 0)  # a pandas Timedelta has them
    unit, multiple = np.datetime_data(duration.dtype)
    if unit not in NANOSECONDS or np.isnat(duration):
        raise ValueError(f"{name} must be in a unit from nanoseconds to weeks, not {duration!r}.")
    return int(duration.astype(np.int64)) * multiple * NANOSECONDS[unit]


def quotient(ticks: Any, per_unit: int) -> Any:
    """ticks / per_unit for integers or their arrays, to the same bits however fine the ticks."""
    size = abs(ticks)
    whole = size // per_unit
    return np.copysign(whole + (size - whole * per_unit) / per_unit, ticks * 1.0)


def seconds(name: object, duration: Duration) -> float:
    return float(quotient(nanoseconds(name, duration), SECOND))


def is_instant(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))
