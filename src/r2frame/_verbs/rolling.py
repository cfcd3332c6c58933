"""`rolling`: put each group's rows in order, and score a window that slides over them."""

import re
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
from r2frame._query.arguments import whole_number
from r2frame._query.binding import bind
from r2frame._query.periods import is_unordered_text, not_in_time_order
from r2frame._query.query import Query
from r2frame._query.source import NEEDS_ROWS, Batch, Source
from r2frame._query.times import DAY, NANOSECONDS, Duration, nanoseconds
from r2frame.errors import ColumnError

_UNITS = NANOSECONDS | {"min": NANOSECONDS["m"], "d": DAY, "w": NANOSECONDS["W"]}
_PART = re.compile(r"(\d+(?:\.\d+)?|^) ?([A-Za-z]+) ?")
_CALENDAR = re.compile(r"M|[QqYy]\b|[QY][ES]|mo|year")


def _length(window: Any) -> Fraction | None:
    """The nanoseconds in a window of time. None for any other."""
    text = getattr(window, "freqstr", window)  # as pandas writes its offsets
    if isinstance(window, Duration):
        length = Fraction(nanoseconds("window", window))
    elif not isinstance(text, str):
        return None
    elif text and not _PART.sub("", text) and {u for _, u in _PART.findall(text)} <= set(_UNITS):
        length = Fraction(sum(Fraction(n or 1) * _UNITS[unit] for n, unit in _PART.findall(text)))
    elif _CALENDAR.search(text):
        raise ValueError(
            f"window cannot be {window!r}: months, quarters and years vary in length. "
            "Give days, such as '30d', or minutes as 'min'."
        )
    else:
        raise ValueError(
            f"window must be like '7d' or '1h30m' ({', '.join(_UNITS)}), not {window!r}."
        )
    if length <= 0:
        raise ValueError(f"window must be longer than zero, not {window!r}.")
    return length


def _refuse_text(query: Query, batch: Batch) -> None:
    """Text would put '1/10/2024' before '1/6/2024'."""
    times = query.keys(batch, ["order_by"])
    if is_unordered_text(times):
        raise not_in_time_order("order_by", times, "which sorts by the alphabet")


def _clock(query: Query, batch: Batch, window: Any, length: Fraction) -> tuple[Column, int]:
    """The times as integers, and how many of those the window spans."""
    times, name = query.host.to_arrow(batch["order_by"][0]), query.names["order_by"][0]
    if pa.types.is_date(times.type):
        times = times.cast(pa.date32(), safe=False)
    elif not hasattr(times.type, "unit"):
        raise ColumnError(
            f"Column {name!r} has type {times.type}, but a window of time needs "
            "dates, times or durations. Convert it, or give window as a number of rows."
        )
    unit = getattr(times.type, "unit", "D")
    if length < NANOSECONDS[unit]:
        raise ValueError(
            f"window {window!r} is finer than column {name!r} ({times.type}) can hold. Give at "
            f"least '1{unit}'. 'm' means minutes, not months."
        )
    return from_arrow(times), ceil(length / NANOSECONDS[unit])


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
    if source.query_type:
        raise TypeError(NEEDS_ROWS)
    if not source.in_memory:
        raise TypeError(
            "rolling needs all rows in memory, and this source is lazy or a stream. Load it first "
            "(.collect(), .compute(), .to_table() or .read_all()), or score by calendar buckets."
        )
    if isinstance(arguments["pred"], list) or isinstance(arguments["order_by"], list):
        raise TypeError("rolling takes one column for pred and one for order_by, not a list.")
    length = _length(window)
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
    if batch["order_by"]:
        _refuse_text(query, batch)
    if length:
        clock, span = _clock(query, batch, window, length)
    elif batch["order_by"]:
        clock = query.host.key(batch["order_by"][0], query.names["order_by"][0])

    scores = np.empty(0)
    if rows := len(values[0]):
        (order, times), grouping = _order(query, batch, clock), Grouping(query.keys(batch), rows)
        scores = rolling_scores(
            values,
            grouping,
            weighted=query.weighted,
            order=order,
            times=times if length else None,
            span=span or rows,
            min_n=min(query.min_n, rows + 1),
        )
    return source.aligned([("rolling_r2", scores)])["rolling_r2"]
