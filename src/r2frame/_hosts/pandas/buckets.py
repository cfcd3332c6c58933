"""The buckets of a `pd.Grouper` with a `freq`. pandas does the calendar, on distinct times only."""

from collections.abc import Hashable
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from r2frame._hosts.pandas.host import PANDAS
from r2frame.errors import ColumnError


def unused(grouper: Any, **changes: Any) -> Any:
    """A copy without the rows that a Grouper keeps once pandas has used it."""
    fresh = copy(grouper)
    for attribute, value in vars(grouper).items():
        if isinstance(value, pd.DataFrame | pd.Series | pd.Index | np.ndarray):
            setattr(fresh, attribute, None)
    vars(fresh).update(changes)
    return fresh


def as_times(times: Any, name: Hashable) -> Any:
    if times.dtype.kind not in "Mm" and not isinstance(times.dtype, pd.PeriodDtype):
        raise ColumnError(
            f"Column {name!r} has type {times.dtype}, but a Grouper with freq needs times. "
            f"Convert it with pd.to_datetime(df[{name!r}])."
        )
    if isinstance(times.dtype, pd.ArrowDtype):
        return PANDAS.to_arrow(times).to_pandas(date_as_object=False)
    return times


def _clock_changes(zone: Any) -> list[int]:
    """The nanoseconds by which a zone's midnights have moved against each other."""
    instants = pd.date_range("1980", "2040", freq="MS", tz="UTC").as_unit("ns")
    offsets = instants.tz_convert(zone).tz_localize(None) - instants.tz_localize(None)
    return [change.value for change in (offsets - offsets[0]).unique()]


def _is_calendar(step: Any) -> bool:
    return not isinstance(step, pd.offsets.Tick | pd.offsets.Day)


def fixed(grouper: Any, times: Any) -> Any:
    """A Grouper that cuts any of these times alike. None if the first or last time decides."""
    step, origin, zone = grouper.freq, grouper.origin, getattr(times.dtype, "tz", None)
    if times.dtype.kind == "m":
        return None
    if _is_calendar(step):
        return grouper if step.n == 1 else None
    gaps, is_days = [pd.Timedelta(days=1).value], step.rule_code == "D"
    if (origin == "epoch" or isinstance(origin, pd.Timestamp)) and not is_days:
        return grouper
    if zone is not None and not is_days:
        gaps += _clock_changes(zone)
        # Any midnight will do, but a clock change can skip that of the first time.
        grouper = unused(grouper, origin=pd.Timestamp("2001-01-10", tz=zone))
    is_fixed = origin not in ("start", "end") and all(gap % step.nanos == 0 for gap in gaps)
    return grouper if is_fixed else None


def _labels(distinct: Any, grouper: Any, **changes: Any) -> Any:
    """The buckets of sorted times."""
    if not len(distinct):
        return distinct
    grouper = unused(grouper, key=None, level=None, **changes)
    sizes = pd.Series(0, index=distinct).groupby(grouper).size()
    return sizes.index.repeat(sizes.to_numpy())


def _labels_like(distinct: Any, grouper: Any, ends: Any) -> Any:
    """On the grid of the times from ends[0] to ends[1]. Any before its start share one bucket."""
    edge, changes = ends[0], {}
    if isinstance(edge, pd.Timestamp):
        edge = _labels(ends, grouper, label="left")[0]
        changes = {"origin": edge, "offset": None}
    start = pd.Index([edge - grouper.freq])
    later = distinct[distinct > start[0]]
    labels = _labels(start.append(later), grouper, **changes)
    return labels.take(np.maximum(np.arange(len(later) - len(distinct), len(later)) + 1, 0))


def buckets(times: Any, grouper: Any, ends: Any = None) -> Any:
    """Each time's bucket. `ends` are the first and last time of the rows that set the grid."""
    zone, step = getattr(times.dtype, "tz", None), grouper.freq
    plain_days = step.rule_code == "D" and grouper.origin == "start_day" and not grouper.offset
    # These follow the wall clock, and pandas fails if a first or last day has no midnight.
    on_wall = zone is not None and (_is_calendar(step) or plain_days)
    codes, distinct = pd.factorize(times.dt.tz_localize(None) if on_wall else times, sort=True)
    if ends is None:
        labels = _labels(distinct, grouper)
    else:
        labels = _labels_like(distinct, grouper, ends.tz_localize(None) if on_wall else ends)
    if on_wall:
        first_of_two = np.ones(len(labels), np.bool_)
        labels = labels.tz_localize(zone, ambiguous=first_of_two, nonexistent="shift_forward")
    return pd.Series(labels.array.take(codes, allow_fill=True), copy=False)
