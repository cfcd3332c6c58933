"""Units of time, and durations as exact counts of nanoseconds."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

SECOND = 10**9
DAY = 86_400 * SECOND
NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": SECOND, "m": 60 * SECOND}
NANOSECONDS |= {"h": 3600 * SECOND, "D": DAY, "W": 7 * DAY}
"""In each unit of fixed length, as numpy and Arrow name them."""

_PYTHON_INSTANTS = [end - datetime(1970, 1, 1) for end in (datetime.min, datetime.max)]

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


def is_time(kind: pa.DataType) -> bool:
    return is_instant(kind) or bool(pa.types.is_duration(kind))


def beyond_python(times: pa.ChunkedArray) -> dict[int, str]:
    """By row, as text, the times that Python's types cannot hold: those past the year 9999, say."""
    times = times.cast(pa.date64()) if times.type == pa.date32() else times
    unit = getattr(times.type, "unit", "ms")
    low, high = _PYTHON_INSTANTS if is_instant(times.type) else (timedelta.min, timedelta.max)
    low_tick, high_tick = (nanoseconds("", end) // NANOSECONDS[unit] for end in (low, high))
    if getattr(times.type, "tz", None):  # a zone can add or take up to a day
        day = DAY // NANOSECONDS[unit]
        low_tick, high_tick = low_tick + day, high_tick - day
    as_numpy: Any = np.datetime64 if is_instant(times.type) else np.timedelta64
    return {
        row: str(as_numpy(tick, unit)).split(".")[0].replace("T", " ").removesuffix(" 00:00:00")
        for row, tick in enumerate(times.cast(pa.int64()).to_pylist())
        if tick is not None and not low_tick <= tick <= high_tick
    }
