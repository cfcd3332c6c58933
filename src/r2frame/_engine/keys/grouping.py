"""Passes over a batch's rows with the codes of their groups, on all threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from r2frame._engine.data.arrays import take
from r2frame._engine.data.columns import Column, Columns, from_numpy
from r2frame._engine.jit import Array, Buffer, Bundle, Integer, Items, each, kernel
from r2frame._engine.keys.combining import few_columns
from r2frame._engine.keys.segments import Segments
from r2frame._engine.keys.sorting import sort_rows
from r2frame._engine.keys.strategies import Load, Strategy, TablePerThread, Wave, choose
from r2frame._engine.keys.tables import KeyTable, OutOfRange
from r2frame._engine.machine.sizes import FEW_ROWS
from r2frame._engine.machine.threads import Span, run, split

_OF_A_SCORE = Load()


class Keys(Protocol):
    """The key columns of some rows, which stay in their own library's form."""

    def __len__(self) -> int:
        """The number of columns."""

    def surrogates(self) -> list[Column]:
        """The cheapest columns to hash. They may tell equal keys apart, and sort otherwise."""

    def segments(self) -> Segments:
        """The rows grouped by their keys, in key order."""

    def take(self, rows: Array) -> Self: ...


@dataclass(slots=True)
class ArrayKeys:
    """Keys that are numpy arrays."""

    arrays: Sequence[Array]

    def __len__(self) -> int:
        return len(self.arrays)

    def surrogates(self) -> list[Column]:
        return list(map(from_numpy, self.arrays))

    def segments(self) -> Segments:
        return sort_rows(self.surrogates())

    def take(self, rows: Array) -> "ArrayKeys":
        return ArrayKeys([take(array, rows) for array in self.arrays])


@dataclass(slots=True)
class Part:
    """A share of the rows, with codes from 0 for the groups among them."""

    number: int
    size: int = 0
    """The groups met so far."""
    capacity: int = 0
    """The groups to make room for."""
    table: KeyTable | None = None
    first_rows: Any = None


class Morsel(Bundle):
    """Some rows of one part."""

    columns: Columns
    start: Integer
    stop: Integer
    codes: Items
    """Each row's, from `start`, or None without keys."""


class Visitor(Protocol):
    """What a pass does with one part."""

    def add(self, morsel: Morsel) -> None: ...

    def finish(self) -> None: ...


class _Idle:
    def add(self, morsel: Morsel) -> None:
        pass

    def finish(self) -> None:
        pass


VisitorT = TypeVar("VisitorT", bound=Visitor)
Visitors = Callable[[Sequence[Part]], list[VisitorT]]
"""Makes a visitor for each part."""


@kernel
def _renumber(codes: Buffer, groups: Buffer, out: Buffer) -> None:
    for row in each(0, codes.size):
        out[row] = groups[codes[row]]


class Grouping:
    """The groups of a batch's rows, which its first pass finds."""

    keys: Any
    """Each group's keys, in order."""
    segments: Segments
    """The parts' codes, numbered in one sequence, by group."""
    _strategy: Strategy
    _first_rows: Array
    """Of the parts' codes, in that sequence."""

    def __init__(self, keys: Keys, rows: int, keep_codes: bool = False) -> None:
        """With `keep_codes`, later passes need not hash, for 4 bytes per row."""
        self._row_keys, self.rows, self.is_keyed = keys, rows, bool(keys)
        self._keeps_codes = keep_codes
        self._codes: Array | None = None
        self.parts: list[Part] = []

    def __len__(self) -> int:
        return len(self.segments)

    @property
    def first_rows(self) -> Array:
        """Each group's first row, if there are keys."""
        if len(self.segments.order) == len(self):
            return self._first_rows.take(self.segments.order)
        rows = self._first_rows.take(self.segments.order)
        first: Array = np.minimum.reduceat(rows, self.segments.starts[:-1])
        return first

    def visit(
        self, values: Sequence[Column], visitors_for: Visitors[VisitorT], load: Load
    ) -> list[VisitorT]:
        """Give each part's morsels, in order, to a visitor of its own."""
        if self.is_keyed and self._codes is None and self.rows > FEW_ROWS:
            return self._hash_and_visit(values, visitors_for, load)
        if not self.parts and self.is_keyed:
            self._sort_rows()
        elif not self.parts:
            self._strategy = TablePerThread(spans := split(self.rows, load.cost))
            self.parts = [Part(number, 1, 1) for number in range(len(spans))]
            self.keys, self.segments = self._row_keys, Segments.whole(len(spans))
        return self._pass(values, visitors_for, with_keys=False)

    def _sort_rows(self) -> None:
        """For a few rows, this takes fewer steps than hashing them and sorting their groups."""
        rows = self._row_keys.segments()
        self._strategy = TablePerThread([Span(0, self.rows)])
        self._codes, self._first_rows = rows.group_of_item(np.uint32), rows.firsts()
        self.parts, self.segments = [Part(0, len(rows), len(rows))], Segments.apart(len(rows))
        self.keys = self._row_keys.take(self._first_rows)

    def _hash_and_visit(
        self, values: Sequence[Column], visitors_for: Visitors[VisitorT], load: Load
    ) -> list[VisitorT]:
        known = len(self) if self.parts else None
        keys = few_columns(self._row_keys.surrogates())

        def visit(may_index: bool) -> list[VisitorT]:
            self._strategy, self.parts = choose(keys, self.rows, len(values), load, may_index), []
            self._codes = np.empty(self.rows, np.uint32) if self._keeps_codes else None
            return self._pass(values, visitors_for, with_keys=True)

        try:
            visitors = visit(may_index=True)
        except OutOfRange:
            visitors = visit(may_index=False)
        self._first_rows = np.concatenate([part.first_rows for part in self.parts])
        found = self._row_keys.take(self._first_rows)
        self.segments = found.segments()
        self.keys = found.take(self.segments.firsts())
        if known not in (None, len(self)):
            raise RuntimeError("A key column changed while it was being read.")
        return visitors

    def _pass(
        self, values: Sequence[Column], visitors_for: Visitors[VisitorT], with_keys: bool
    ) -> list[VisitorT]:
        visitors: list[VisitorT] = []
        for wave in self._strategy.waves(values, with_keys):
            self.parts = self.parts or list(map(Part, range(len(wave.spans))))
            visitors = visitors or visitors_for(self.parts)
            run(partial(self._feed, wave, visitors), self.parts)
        return visitors

    def _feed(self, wave: Wave, visitors: Sequence[Visitor], part: Part) -> None:
        visitor, span = visitors[part.number], wave.spans[part.number]
        if wave.keys and part.table is None:
            part.table = self._strategy.new_table()
        # New codes are read back at once, so they come in smaller morsels.
        for start, stop in span.morsels(1 if wave.keys else 1 / 8):
            codes = None
            if self._codes is not None:
                codes = self._codes[wave.first + start : wave.first + stop]
            if wave.keys and part.table is not None:
                codes = np.empty(stop - start, np.uint32) if codes is None else codes
                part.table.code(wave.keys, start, stop, codes)
                part.size, part.capacity = len(part.table), part.table.capacity
            visitor.add(Morsel(wave.values, start, stop, codes))
        if wave.is_last:
            if part.table is not None:
                part.first_rows, part.table = part.table.first_rows, None
            visitor.finish()

    def find(self, load: Load = _OF_A_SCORE) -> None:
        """Find the groups for passes of some load, and keep each row's code, if not yet done."""
        if not self.parts or (self.is_keyed and self._codes is None):
            self._keeps_codes = True
            self.visit([], lambda parts: [_Idle()] * len(parts), load)

    def groups_of_codes(self) -> list[Array]:
        """For each part, the group of each of its codes."""
        self.find()
        groups, ends = self.segments.group_of_item(), accumulate(part.size for part in self.parts)
        return [groups[start:stop] for start, stop in pairwise([0, *ends])]

    def row_groups(self) -> Array:
        """Each row's group."""
        groups, codes, out = self.groups_of_codes(), self._codes, np.zeros(self.rows, np.uint32)
        if codes is None:
            return out

        def renumber(wave: Wave, part: Part) -> None:
            span = wave.spans[part.number]
            places = slice(wave.first + span.start, wave.first + span.stop)
            _renumber(codes[places], groups[part.number], out[places])

        for wave in self._strategy.waves([], with_keys=False):
            run(partial(renumber, wave), self.parts)
        return self._strategy.by_row(out)
