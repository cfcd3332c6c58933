"""Dask frames: a lazy tree reduction of states. Rows stay in their partitions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import dask.dataframe as dd
import numpy as np
import pandas as pd

from r2frame._engine import single_threaded
from r2frame._hosts.pandas.frames import select_from
from r2frame._hosts.pandas.host import PANDAS
from r2frame._verbs.source import Batch, Selection, Source, State, Table


class _Task:
    """A function on a worker, where the scheduler has already shared out the cores."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function, self._token = function, uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token

    def __call__(self, data: Any, **_: Any) -> Any:
        with single_threaded():
            return self._function(data)


def _boxed(state: Any) -> pd.Series:
    """Dask passes a reduction's partial results as pandas objects."""
    box = np.empty(1, object)
    box[0] = state
    return pd.Series(box, name="state")


def _chunk(selectors: dict[str, list[Any]], step: Callable[[Batch], Any], part: Any) -> Any:
    return _boxed(step(select_from(part, selectors).sample)).to_frame()


def _combine(merge: Callable[[Sequence[Any]], Any], boxes: Any) -> Any:
    return _boxed(merge(list(boxes.to_numpy().ravel()))).to_frame()


@dataclass(slots=True)
class _Partitions(Selection):
    source: Any
    selectors: dict[str, list[Any]]

    def _reduction(self, step: Callable[[Batch], State], merge: Any, last: Any, meta: Any) -> Any:
        combine = partial(_combine, merge)
        return self.source.reduction(
            _Task(partial(_chunk, self.selectors, step)),
            combine=_Task(combine),
            aggregate=_Task(lambda boxes: last(combine(boxes))),
            meta=meta,
        )

    def reduce(
        self, step: Callable[[Batch], State], merge: Callable[[Sequence[State]], State]
    ) -> State:
        meta = _boxed(step(self.sample)).to_frame().iloc[:0]
        state: State = self._reduction(step, merge, lambda box: box, meta).compute().iloc[0, 0]
        return state

    def frame(
        self,
        step: Callable[[Batch], State],
        merge: Callable[[Sequence[State]], State],
        finish: Callable[[State], Table],
    ) -> Any:
        meta = PANDAS.frame(finish(step(self.sample))).iloc[:0]
        return self._reduction(step, merge, lambda box: PANDAS.frame(finish(box.iloc[0, 0])), meta)


def _clock_changes(zone: Any) -> list[int]:
    """The nanoseconds by which a zone's midnights have moved against each other."""
    instants = pd.date_range("1980", "2040", freq="MS", tz="UTC").as_unit("ns")
    offsets = instants.tz_convert(zone).tz_localize(None) - instants.tz_localize(None)
    return [change.value for change in (offsets - offsets[0]).unique()]


def _refuse_shifting_buckets(grouper: Any, times: Any) -> None:
    """Buckets that start at the earliest time would start elsewhere in each partition."""
    step = grouper.freq
    try:
        nanoseconds = step.nanos
    except ValueError:  # weeks, months and other calendar steps
        fixed = step.n == 1
    else:
        gaps = [pd.Timedelta(days=1).value]
        if step.rule_code != "D" and (zone := getattr(times.dt, "tz", None)) is not None:
            gaps += _clock_changes(zone)
        any_midnight_will_do = all(gap % nanoseconds == 0 for gap in gaps)
        origin = grouper.origin
        anchored = (origin == "epoch" or isinstance(origin, pd.Timestamp)) and step.rule_code != "D"
        fixed = anchored or (any_midnight_will_do and origin not in ("start", "end"))
    if not fixed:
        raise ValueError(
            f"by: buckets of {step.freqstr!r} depend on each partition's first time. Use a single "
            "calendar unit or hours with origin='epoch', or add the bucket as a column."
        )


class DaskSource(Source):
    host, lazy, in_memory = PANDAS, True, False

    def __init__(self, frame: dd.DataFrame) -> None:
        self.original = frame

    def select(self, selectors: dict[str, list[Any]]) -> Selection:
        frame, labels = self.original, []
        empty = select_from(frame._meta, selectors)
        for role, own in selectors.items():
            for selector, values in zip(own, empty.sample[role], strict=True):
                is_grouper = isinstance(selector, pd.Grouper)
                if is_grouper and selector.freq is not None:
                    _refuse_shifting_buckets(selector, values)
                labels.append(selector.key if is_grouper else selector)
        needed = frame[[column for column in frame.columns if column in labels]]
        return _Partitions(PANDAS, empty.names, empty.sample, needed, selectors)
