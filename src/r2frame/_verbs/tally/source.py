"""`from_tally`: a source whose batches are stored states. Verbs cannot tell it from rows."""

from collections.abc import Collection, Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from r2frame._engine import Array, Column, Grouping, Layout, Precision, to_floats
from r2frame._query.arguments import LABELS
from r2frame._query.keys import Keys
from r2frame._query.query import KEYS, Query
from r2frame._query.source import NEEDS_ROWS, Batch, Selection, Source
from r2frame._query.state import State
from r2frame._verbs.tally.consistency import refuse_contradictions
from r2frame._verbs.tally.format import (
    HEADER,
    ONE,
    catalog,
    contents,
    damaged,
    in_words,
    numbered,
    read_headers,
)
from r2frame._verbs.tally.reading import fields_of, merged
from r2frame.errors import ColumnError, DataError

_TALLIED = ("y", "pred", "not_worse_than", "weights", "baseline")


class TallyQuery(Query):
    """In its batches, each column of sums is a role of its own, and the header stands for y."""

    def values(self, batch: Batch) -> list[Column]:
        raise TypeError(NEEDS_ROWS)

    def _column(self, batch: Batch, name: str) -> Array:
        if name not in batch:
            raise damaged(f"it has no column {name!r}")
        column = self.host.values(batch[name][0], name)
        if column.storage[:2] == ("f", 4):
            raise damaged(f"column {name!r} has been rounded to float32")
        return to_floats(column)

    def _slots(self, held: dict[str, Any], batch: Batch) -> tuple[int, ...]:
        """The tally's number for each model, if it can answer as the rows would."""
        asked, models = contents(self), list(map(str, self.named(("pred", "not_worse_than"))))
        for name, given in zip(models, map(str, self.names["given"]), strict=False):
            if name != given and given in held["pred"]:
                raise ColumnError(f"pred: a tally's {given!r} cannot be renamed. Pass a list.")
        unlike = [role for role in ("y", "weights", "baseline") if asked[role] != held[role]]
        if not set(models) <= set(held["pred"]):
            unlike.append("pred")
        if unlike:
            wanted = in_words(asked | {"pred": models}, unlike)
            raise ColumnError(
                f"This tally holds {in_words(held)}, not {wanted}. "
                "Ask for what it holds, or take another tally of the rows."
            )
        if set(models) != set(held["pred"]) and self._column(batch, "n_lacking").any():
            raise DataError(
                f"This tally holds pred={held['pred']}, and left out the rows that lack any of "
                f"them, which may have {models}. Ask for them all, or tally those on their own."
            )
        if self.missing == "raise" and any(
            self._column(batch, name).any() for name in ("n_no_target", "n_lacking")
        ):
            raise DataError(
                f"This tally of {in_words(held)} left out rows with missing values. "
                "Pass missing='drop' to accept that."
            )
        return tuple(held["pred"].index(name) + 1 for name in models)

    def scan(self, layout: Layout, batch: Batch, precision: Precision = Precision.FLOAT) -> State:
        held, exponents = read_headers(self.host, batch["y"][0])
        if held and (self._column(batch, ONE) != 1).any():
            raise DataError(
                "This tally's rows have been added up, but each one's sums are about its own mean. "
                "For a coarser tally, use from_tally(...).tally(..., by=keys) on the original."
            )
        slots = self._slots(held, batch) if held else numbered(self.n_models)
        names = [*map(str, self.named(("y", "pred", "not_worse_than"))), "baseline"]
        fields = fields_of(layout, slots, self.has_baseline, names)
        columns = {name: self._column(batch, name) for name, _ in fields if held}
        grouping = Grouping(self.keys(batch), len(batch["y"][0]))
        sums = merged(layout, fields, columns, exponents, grouping, precision)
        if held:
            refuse_contradictions(partial(self._column, batch), slots, exponents)
        return State(grouping.keys, sums, np.zeros(1, np.int64))


class TallySource(Source):
    query_type, in_memory = TallyQuery, False

    def __init__(self, source: Source) -> None:
        self._source, self.host, self.original = source, source.host, source.original
        self.lazy, self.repeatable = source.lazy, source.repeatable
        self.drop_missing_keys = source.drop_missing_keys

    def group_keys(self) -> list[Any] | None:
        return self._source.group_keys()

    def group_order(self, keys: Keys) -> Keys | None:
        return self._source.group_order(keys)

    def can_select_several(self, selector: Any) -> bool:
        return self._source.can_select_several(selector)

    def column_names(self) -> list[Hashable]:
        return self._source.column_names()

    def _sums(self) -> list[str]:
        """The columns of sums that are there. The header may not be read yet, to count models."""
        there, models = set(self.column_names()), 1
        if HEADER not in there:
            raise ColumnError(
                f"This is not a tally: it has no column {HEADER!r}. Take one with r2.tally(...)."
            )
        while f"ss_res_{models + 1}" in there:
            models += 1
        return [name for name in catalog(numbered(models), False).names() if name in there]

    def select(self, selectors: dict[str, list[Any]]) -> Selection:
        names: dict[str, list[Hashable]] = {}
        for role, of_role in selectors.items():
            if role in KEYS:
                continue
            if role not in (*_TALLIED, "reference"):
                raise TypeError(NEEDS_ROWS)
            if (
                len(of_role) == 1
                and isinstance(of_role[0], Collection)
                and self.can_select_several(of_role[0])
            ):
                of_role = list(of_role[0])  # such as df.columns[4:8]
            if not all(isinstance(name, LABELS) for name in of_role):
                raise TypeError(
                    f"{role}: a tally cannot work out new values. Pass the name that was tallied."
                )
            names[role] = of_role
        names["given"] = names.get("pred", [])  # `bind` puts a dict's keys in their place
        sums = {name: [name] for name in self._sums()}
        keys = {role: of_role for role, of_role in selectors.items() if role in KEYS}
        try:
            selection = self._source.select({"y": [HEADER], **sums, **keys})
        except ColumnError as error:
            raise ColumnError(f"{error} A tally holds only the keys it was taken by.") from None
        for role in keys:
            names[role] = selection.names[role]
            if others := [name for name in names[role] if name in sums or name == HEADER]:
                raise ColumnError(f"{role}: {others[0]!r} is not a key of the tally. Pass one.")
        return replace(selection, names=names)
