"""Bind a verb's shared arguments to a source, and reduce its rows to per-group moments."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from r2frame._engine.data.columns import Column, constant
from r2frame._engine.keys.grouping import Grouping
from r2frame._engine.keys.sorting import Segments, sort_rows
from r2frame._engine.machine.jit import Array
from r2frame._engine.sums import moments as engine
from r2frame._engine.sums.layout import DROPPED, USED, Layout
from r2frame._engine.sums.moments import Moments
from r2frame._verbs.arguments import (
    as_list,
    counted,
    fixed_baseline,
    model_selectors,
    one_of,
    whole_number,
)
from r2frame._verbs.source import Batch, Host, Selection, Series, Source, Table
from r2frame.errors import DataError

_VALUES = ("y", "pred", "x", "baseline", "weights")
_KEYS = ("by", "cluster", "levels")
_SINGLE = ("y", "baseline", "weights", "cluster")


@dataclass(slots=True)
class Groups:
    """Sorted groups with their keys: what batches and partitions reduce to, and merge as."""

    keys: list[Series]
    moments: Moments
    faults: Array
    """The missing values in each value column, then the bad weights."""

    def __len__(self) -> int:
        return len(self.moments)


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
        return len(self.names["pred"])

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

    def key_columns(self, keys: Sequence[Series]) -> list[Column]:
        return list(map(self.host.key, keys, self.named(_KEYS)))

    def group_rows(self, batch: Batch) -> tuple[list[Series], list[Column], bool]:
        """A batch's keys, the cheapest columns to group by, and whether those are exact."""
        keys = [series for role in _KEYS for series in batch.get(role, ())]
        columns, exact = [], True
        for series, name in zip(keys, self.named(_KEYS), strict=True):
            stand_in = self.host.stand_in(series)
            columns.append(self.host.key(series, name) if stand_in is None else stand_in)
            exact &= stand_in is None
        return keys, columns, exact

    def take(self, keys: Sequence[Series], rows: Array) -> list[Series]:
        return [self.host.take(series, rows) for series in keys]

    def scan(self, layout: Layout, batch: Batch) -> tuple[Groups, Grouping[Any] | None]:
        """A batch's groups and, if it numbers them alike, the grouping of its rows."""
        keys, columns, exact = self.group_rows(batch)
        moments, grouping, faults = engine.scan(layout, self.values(batch), columns)
        groups = Groups(self.take(keys, grouping.first_rows()) if keys else [], moments, faults)
        return (groups, grouping) if exact else (self.merge([groups]), None)

    def segments(self, keys: Sequence[Series], size: int) -> Segments:
        return sort_rows(self.key_columns(keys)) if keys else Segments.whole(size)

    def merge(self, parts: Sequence[Groups]) -> Groups:
        keys = [self.host.concat(key) for key in zip(*(part.keys for part in parts), strict=True)]
        segments = self.segments(keys, len(parts))
        return Groups(
            self.take(keys, segments.firsts()) if keys else [],
            engine.merge([part.moments for part in parts], segments),
            np.sum([part.faults for part in parts], axis=0),
        )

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
        if self.missing == "raise":
            if self.fixed_baseline is not None:
                del missing[1 + self.n_models]
            for name, rows in zip(self.named(_VALUES), missing, strict=True):
                self.refuse_missing(name, rows)

    def has_all_keys(self, keys: Sequence[Series]) -> Array:
        present: Array = ~np.any([self.host.is_missing(key) for key in keys], axis=0)
        return present

    def settle(self, groups: Groups) -> Groups:
        """Judge the complete state: refuse bad data, and drop the groups that a groupby would."""
        self.refuse_faults(groups.faults)
        if self.drop_missing_keys:
            kept = self.has_all_keys(groups.keys[: len(self.names["by"])]).nonzero()[0]
            groups = Groups(self.take(groups.keys, kept), groups.moments.take(kept), groups.faults)
        if self.names.get("cluster") and (rows := self.rows_without(groups, groups.keys[-1])):
            raise DataError(
                f"Cluster column {self.names['cluster'][0]!r} is missing in "
                f"{counted(rows, 'row')}. Give those rows a cluster, or filter them out."
            )
        return groups

    def rows_without(self, groups: Groups, key: Series) -> int:
        return int(groups.moments.plain[[USED, DROPPED]][:, self.host.is_missing(key)].sum())

    def reduce(self, selection: Selection, layout: Layout) -> Groups:
        return self.settle(selection.reduce(lambda b: self.scan(layout, b)[0], self.merge))

    def frame(self, selection: Selection, layout: Layout, finish: Callable[[Groups], Table]) -> Any:
        def quietly(groups: Groups) -> Table:
            with np.errstate(all="ignore"):  # undefined results come out as NaN
                return finish(self.settle(groups))

        return selection.frame(lambda batch: self.scan(layout, batch)[0], self.merge, quietly)


def count_bad_weights(weights: Array) -> int:
    """For `Query.refuse_faults`, where no scan has counted them."""
    return int(np.count_nonzero((weights < 0) | (weights == np.inf)))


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
        needed = role in ("y", "pred", "x") or (value is not None and role in _SINGLE)
        if (needed and not names[role]) or (role in _SINGLE and len(names[role]) > 1):
            wanted = "one column" if role in _SINGLE else "at least one column"
            raise ValueError(f"{role} must select {wanted}, but selects {len(names[role])}.")
    for role in ("pred", "x"):
        for at, name in enumerate(names.get(role, ())):
            if name in names[role][:at]:
                raise ValueError(f"{role} has two columns named {name!r}. Drop or rename one.")
    several = source.can_select_several(others.get("pred")) or len(names.get("pred", ())) > 1
    min_n = max(1, whole_number("min_n", min_n, 0))
    query = Query(source.host, names, several, fixed, missing, min_n, source.drop_missing_keys)
    return query, selection
