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
from r2frame._hosts.pandas.buckets import fixed
from r2frame._hosts.pandas.columns import grouped_values, listed
from r2frame._hosts.pandas.frames import PandasSelectors, PandasSource
from r2frame._hosts.pandas.host import PANDAS
from r2frame._query.source import Batch, Selection, StateT, Table
from r2frame._query.times import is_instant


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
    return _boxed(step(PandasSource(part).select(selectors).sample)).to_frame()


def _combine(merge: Callable[[Sequence[Any]], Any], boxes: Any) -> Any:
    return _boxed(merge(list(boxes.to_numpy().ravel()))).to_frame()


@dataclass(slots=True)
class _Partitions(Selection):
    source: Any
    selectors: dict[str, list[Any]]

    def _reduction(self, step: Callable[[Batch], StateT], merge: Any, last: Any, meta: Any) -> Any:
        combine = partial(_combine, merge)
        return self.source.reduction(
            _Task(partial(_chunk, self.selectors, step)),
            combine=_Task(combine),
            aggregate=_Task(lambda boxes: last(combine(boxes))),
            meta=meta,
        )

    def reduce(
        self, step: Callable[[Batch], StateT], merge: Callable[[Sequence[StateT]], StateT]
    ) -> StateT:
        meta = _boxed(step(self.sample)).to_frame().iloc[:0]
        state: StateT = self._reduction(step, merge, lambda box: box, meta).compute().iloc[0, 0]
        return state

    def frame(
        self,
        step: Callable[[Batch], StateT],
        merge: Callable[[Sequence[StateT]], StateT],
        finish: Callable[[StateT], Table],
    ) -> Any:
        meta = PANDAS.frame(finish(step(self.sample))).iloc[:0]
        return self._reduction(step, merge, lambda box: PANDAS.frame(finish(box.iloc[0, 0])), meta)


class DaskSource(PandasSelectors):
    lazy, in_memory = True, False

    def __init__(self, frame: dd.DataFrame) -> None:
        self.original, self.rows = frame, frame._meta

    def _alike_in_partitions(self, role: str, selector: Any) -> Any:
        if not isinstance(selector, pd.Grouper) or (step := vars(selector)["freq"]) is None:
            return selector
        if grouper := fixed(selector, grouped_values(self.rows, role, selector)[1]):
            return grouper
        raise ValueError(
            f"{role}: buckets of {step.freqstr!r} depend on each partition's first time. "
            "Add the bucket as a column, as with .dt.floor(). Times, unlike durations, also take "
            "a single calendar unit, or hours with origin='epoch'."
        )

    def _typed(self, empty: Any) -> Any:
        """Objects can be text, numbers or dates, which only their values tell."""
        if empty.dtype == np.object_ and empty.name in self.rows:
            for part in self.original[empty.name].dropna().partitions:
                if len(first := part.map_partitions(pd.Series.head, meta=empty).compute()):
                    if is_instant(PANDAS.arrow_type(first)):
                        return empty.astype("M8[s]")
                    return empty if PANDAS.is_text(first) else empty.astype(float)
        return empty

    def select(self, selectors: dict[str, list[Any]]) -> Selection:
        frame, empty = self.original, super().select(selectors)
        if "x" in selectors:
            empty.sample["x"] = list(map(self._typed, empty.sample["x"]))
        selectors = {
            role: [self._alike_in_partitions(role, one) for one in listed(self.rows, of_role)]
            for role, of_role in selectors.items()
        }
        labels = [name for of_role in empty.names.values() for name in of_role]
        needed = frame[[column for column in frame.columns if column in labels]]
        return _Partitions(PANDAS, empty.names, empty.sample, needed, selectors)
