"""`rolling`: put each group's rows in order, and score a window that slides over them."""

import re
from datetime import timedelta
from fractions import Fraction
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa

from r2frame._engine import (
    Array,
    Column,
    Grouping,
    from_arrow,
    normalize,
    rolling_scores,
    sort_rows,
)
from r2frame._verbs.arguments import whole_number
from r2frame._verbs.binding import Query, bind
from r2frame._verbs.source import Batch, Source
from r2frame.errors import ColumnError

_SECOND = 10**9
_TICKS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": _SECOND}
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_NUMPY_TICKS = _TICKS | {unit: _UNITS[unit.lower()] * _SECOND for unit in "mhDW"}
_PART = re.compile(r"(\d+(?:\.\d+)?)([smhdw])")

_Duration = str | timedelta | np.timedelta64


def _nanoseconds(window: _Duration) -> Fraction:
    if isinstance(window, np.timedelta64):
        unit, multiple = np.datetime_data(window.dtype)
        if unit not in _NUMPY_TICKS:
            raise ValueError(f"window must have a unit from nanoseconds to weeks, not {window!r}.")
        length = Fraction(int(window.astype(np.int64)) * multiple * _NUMPY_TICKS[unit])
    elif isinstance(window, timedelta):
        extra = getattr(window, "nanoseconds", 0)  # a pandas Timedelta has them
        whole = (window.days * _UNITS["d"] + window.seconds) * 10**6 + window.microseconds
        length = Fraction(whole * 1000 + extra)
    elif window and not _PART.sub("", window):
        parts = [Fraction(count) * _UNITS[unit] for count, unit in _PART.findall(window)]
        length = sum(parts, Fraction(0)) * _SECOND
    else:
        raise ValueError(f"window must be like '7d' or '1h30m' (s, m, h, d, w), not {window!r}.")
    if length <= 0:
        raise ValueError(f"window must be longer than zero, not {window!r}.")
    return length


def _clock(query: Query, batch: Batch) -> tuple[Column, int]:
    """The times as integers, and the nanoseconds in one."""
    times = query.host.to_arrow(batch["order_by"][0])
    if pa.types.is_date(times.type):
        return from_arrow(times), _UNITS["d"] * _SECOND if times.type == pa.date32() else 10**6
    if hasattr(times.type, "unit"):
        return from_arrow(times), _TICKS[times.type.unit]
    raise ColumnError(
        f"Column {query.names['order_by'][0]!r} has type {times.type}, but a window of time needs "
        "dates, times or durations. Convert it, or give window as a number of rows."
    )


def _order(query: Query, batch: Batch, clock: Column | None) -> tuple[Array | None, Array | None]:
    """The rows to score by time, unless that is all as they stand, and all rows' times."""
    order = times = None
    skipped = np.zeros(0, np.bool_)
    if clock is not None:
        words = normalize(clock)
        times, skipped = words[-1], query.host.is_missing(batch["order_by"][0])
        if len(words) > 1 or (times[1:] < times[:-1]).any():
            order = sort_rows([clock]).order
    if query.drop_missing_keys:
        absent = query.keys(batch).is_missing()
        skipped = skipped | absent if len(skipped) else absent
    if skipped.any():
        order = (~skipped).nonzero()[0] if order is None else order[~skipped[order]]
    return order, times


def rolling(source: Source, y: Any, *, window: Any, min_n: Any, **arguments: Any) -> Any:
    if not source.in_memory:
        raise TypeError(
            "rolling needs all rows in memory, and this source is lazy or a stream. Load it first "
            "(.collect(), .compute(), .to_table() or .read_all()), or score by calendar buckets."
        )
    if isinstance(arguments["pred"], list) or isinstance(arguments["order_by"], list):
        raise TypeError("rolling takes one column for pred and one for order_by, not a list.")
    length = _nanoseconds(window) if isinstance(window, _Duration) else None
    if length and arguments["order_by"] is None:
        raise ValueError(f"A window of time ({window!r}) needs order_by: a column of times.")
    span = None if length or window is None else whole_number("window", window, 1)
    query, selection = bind(source, y, min_n=(span or 2) if min_n is None else min_n, **arguments)
    if query.several or len(query.names["order_by"]) > 1:
        raise ValueError("pred and order_by must each select one column in rolling.")
    if span and query.min_n > span:
        raise ValueError(f"min_n ({query.min_n}) cannot be more than window ({span}).")

    batch, clock = selection.sample, None
    values = query.values(batch)
    query.refuse_faults(query.faults(values))
    if length:
        clock, tick = _clock(query, batch)
        span = ceil(length / tick)
    elif batch["order_by"]:
        clock = query.host.key(batch["order_by"][0], query.names["order_by"][0])

    scores = np.empty(0)
    if rows := len(values[0]):
        (order, times), grouping = _order(query, batch, clock), Grouping(query.keys(batch), rows)
        extent = (times if length else None, span or rows, min(query.min_n, rows + 1))
        scores = rolling_scores(values, query.weighted, grouping, order, *extent)
    return source.aligned([("rolling_r2", scores)])["rolling_r2"]
