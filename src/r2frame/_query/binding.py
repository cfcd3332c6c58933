"""Bind a verb's shared arguments to a source, and reduce its rows to a state."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from r2frame._engine import Array, Column, Grouping, Layout, Precision, census, constant, scan
from r2frame._query.arguments import as_list, fixed_baseline, model_selectors, one_of, whole_number
from r2frame._query.keys import Keys
from r2frame._query.source import Batch, Host, Selection, Source, Table
from r2frame._query.state import State
from r2frame._query.text import counted
from r2frame.errors import DataError

_VALUES = ("y", "pred", "not_worse_than", "x", "baseline", "weights")
KEYS = ("by", "period", "cluster")
_SINGLE = ("y", "not_worse_than", "baseline", "weights", "period", "cluster")


@dataclass(slots=True)
class Query:
    """A call's resolved arguments. It holds no data, so that it can travel to workers."""

    host: Host
    names: dict[str, list[Hashable]]
    several: bool
    """Whether results name their prediction."""
    fixed_baseline: float | None
    missing: str
    min_n: int
    drop_missing_keys: bool

    @property
    def n_models(self) -> int:
        return len(self.names["pred"]) + ("not_worse_than" in self.names)

    @property
    def weighted(self) -> bool:
        return bool(self.names["weights"])

    @property
    def has_baseline(self) -> bool:
        return self.fixed_baseline is not None or bool(self.names["baseline"])

    def named(self, roles: Sequence[str]) -> list[Hashable]:
        return [name for role in roles for name in self.names.get(role, ())]

    def values(self, batch: Batch) -> list[Column]:
        """y, the predictions or predictors, any baseline and any weights."""
        columns = [
            (self.host.predictor if role == "x" else self.host.values)(series, name)
            for role in _VALUES
            if role in batch
            for series, name in zip(batch[role], self.names[role], strict=True)
        ]
        if self.fixed_baseline is not None:
            columns.insert(1 + self.n_models, constant(self.fixed_baseline, len(columns[0])))
        return columns

    def keys(self, batch: Batch, roles: Sequence[str] = KEYS) -> Keys:
        series = [own for role in roles for own in batch.get(role, ())]
        return Keys(self.host, self.named(roles), series)

    def faults(self, values: Sequence[Column], any_dropped: bool = True) -> Array:
        """What `refuse_faults` looks at. A row with a fault is among those dropped."""
        faults = np.zeros(len(values) + 1, np.int64)
        if any_dropped and self.missing == "raise":
            faults[:-1] = [census(column).missing for column in values]
        if any_dropped and self.weighted:
            faults[-1] = census(values[-1]).bad_weights
        return faults

    def scan(self, layout: Layout, batch: Batch, precision: Precision = Precision.FLOAT) -> State:
        values = self.values(batch)
        return self.state(layout, values, Grouping(self.keys(batch), len(values[0])), precision)

    def state(
        self,
        layout: Layout,
        values: Sequence[Column],
        grouping: Grouping,
        precision: Precision = Precision.FLOAT,
    ) -> State:
        sums = scan(layout, values, grouping, precision)
        matters = self.weighted or self.missing == "raise"
        return State(grouping.keys, sums, self.faults(values, matters and bool(sums.count().any())))

    def refuse_missing(self, name: Hashable, rows: int) -> None:
        if rows and self.missing == "raise":
            raise DataError(
                f"Column {name!r} is missing in {counted(rows, 'row')}. "
                "Fill those values, or pass missing='drop' to leave the rows out."
            )

    def refuse_faults(self, faults: Array) -> None:
        *missing, bad_weights = faults.tolist()
        if bad_weights:
            raise DataError(
                f"Column {self.names['weights'][0]!r} has a negative or infinite weight in "
                f"{counted(bad_weights, 'row')}. Correct them, or set them to 0 to drop the rows."
            )
        if any(missing):
            if self.fixed_baseline is not None:
                del missing[1 + self.n_models]
            for name, rows in zip(self.named(_VALUES), missing, strict=True):
                self.refuse_missing(name, rows)

    def settle(self, state: State) -> State:
        """Judge the complete state: refuse bad data, and drop the groups that a groupby would."""
        self.refuse_faults(state.faults)
        if self.drop_missing_keys:
            missing = state.keys.pick(range(len(self.names["by"]))).is_missing()
            state = state.take(np.flatnonzero(~missing))
        if self.names.get("cluster") and (rows := state.rows_without(-1)):
            raise DataError(
                f"Cluster column {self.names['cluster'][0]!r} is missing in "
                f"{counted(rows, 'row')}. Give those rows a cluster, or filter them out."
            )
        return state

    def _step(self, sums: Layout | Callable[[Batch], State]) -> Callable[[Batch], State]:
        return partial(self.scan, sums) if isinstance(sums, Layout) else sums

    def reduce(self, selection: Selection, sums: Layout | Callable[[Batch], State]) -> State:
        """Read all rows now. `sums` is a layout, or a function that takes a batch's sums."""
        return self.settle(selection.reduce(self._step(sums), State.merge))

    def frame(
        self,
        selection: Selection,
        sums: Layout | Callable[[Batch], State],
        finish: Callable[[State], Table],
    ) -> Any:
        """`finish` of `reduce` as a frame, which is lazy if the source is."""

        def quietly(state: State) -> Table:
            with np.errstate(all="ignore"):  # undefined results come out as NaN
                return finish(self.settle(state))

        return selection.frame(self._step(sums), State.merge, quietly)


def keys_of(source: Source, by: Any) -> list[Any]:
    keys = source.group_keys()
    if keys is None:
        return as_list(by)
    if by is not None:
        raise TypeError("by is already set by the groupby. Leave it out, or call the frame's .r2.")
    return keys


def bind(
    source: Source,
    y: Any,
    *,
    by: Any,
    weights: Any,
    missing: str,
    baseline: Any = None,
    min_n: int = 2,
    **others: Any,
) -> tuple[Query, Selection]:
    """Check the shared arguments and find their columns. `others` are pred, x or cluster."""
    one_of("missing", missing, ("drop", "raise"))
    fixed = fixed_baseline(baseline)
    baseline = baseline if fixed is None else None
    given = {"y": y, "by": keys_of(source, by), "weights": weights, "baseline": baseline, **others}
    for role in _SINGLE:
        if isinstance(given.get(role), list):
            raise TypeError(f"{role} takes one column name, not a list.")
    if isinstance(models := given.get("pred"), dict):
        given["pred"] = model_selectors(models, source.can_select_several)
    selection = source.select({role: as_list(value) for role, value in given.items()})
    names = selection.names
    if isinstance(models, dict):
        names["pred"] = list(models)
    for role, value in given.items():
        needed = role in ("y", "pred", "x", "over") or (value is not None and role in _SINGLE)
        if (needed and not names[role]) or (role in _SINGLE and len(names[role]) > 1):
            wanted = "one column" if role in _SINGLE else "at least one column"
            raise ValueError(f"{role} must select {wanted}, but selects {len(names[role])}.")
    for role in ("pred", "x", "over"):
        for at, name in enumerate(names.get(role, ())):
            if name in names[role][:at]:
                raise ValueError(f"{role} has two columns named {name!r}. Drop or rename one.")
    several = source.can_select_several(others.get("pred")) or len(names.get("pred", ())) > 1
    min_n = max(1, whole_number("min_n", min_n, 0))
    kind = source.query_type or Query
    query = kind(source.host, names, several, fixed, missing, min_n, source.drop_missing_keys)
    return query, selection
