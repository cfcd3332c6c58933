"""Passes over a batch's rows with the codes of their groups, on all threads."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from r2frame._engine.data.arrays import gather, to_exact
from r2frame._engine.data.columns import Column, Columns, from_numpy
from r2frame._engine.jit import Array, Buffer, each, kernel
from r2frame._engine.keys.sorting import Segments, sort_rows
from r2frame._engine.keys.table import KeyTable, OutOfRange, direct_ranges
from r2frame._engine.machine.threads import MORSEL, Span, run, split

Result = TypeVar("Result")
Morsel = tuple[Columns, int, int, Array | None]
"""Columns, the start and stop of some of their rows, and those rows' codes if there are keys."""

FEW_ROWS = 2048
"""Up to here, sorting the rows takes fewer steps than hashing them and sorting the groups."""
_FIRST_CAPACITY = 4096
_LARGE_TABLE = 1 << 15
_CHEAP_RECORDS = 1 << 22
_SORTED_ROWS = 1 << 16
"""To a part, so that its records stay in the cache."""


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
        return ArrayKeys([array[rows] for array in self.arrays])


class Part:
    """One thread's rows, with codes from 0 for the groups among them.

    This one has the `codes` of all rows beforehand or, without keys, none.
    """

    owns: slice | None = None
    """The groups that its codes stand for, if no other part has rows of them."""

    def __init__(self, span: Span, size: int = 1, codes: Array | None = None) -> None:
        self.span, self.size, self.capacity, self._codes = span, size, size, codes
        """`size` counts the groups met so far, and `capacity` those to make room for."""

    def morsels(self, values: Any, cost: float = 1) -> Iterator[Morsel]:
        for start, stop in self.span.morsels(cost / 16):  # with no codes to keep in the cache
            yield values, start, stop, None if self._codes is None else self._codes[start:stop]


class _TooManyGroups(Exception):
    """A table for each thread would cost more than sorting the rows."""


class _HashedPart(Part):
    def __init__(
        self, span: Span, table: KeyTable, threads: int, cost: float, kept: Array | None
    ) -> None:
        super().__init__(span, 0, kept)
        self.table, self.complete, self._threads, self._cost = table, False, threads, cost
        table.grow(min(len(span), _FIRST_CAPACITY))

    def morsels(self, values: Any, cost: float = 1) -> Iterator[Morsel]:
        if self.complete and self._codes is not None:
            yield from super().morsels(values, cost)
            return
        spare, table = np.empty(min(len(self.span), MORSEL), np.uint32), self.table
        for start, stop in self.span.morsels(cost):
            row, codes = start, spare if self._codes is None else self._codes[start:]
            while (row := table.code(row, stop, codes[row - start :])) < stop:
                self._grow(row - self.span.start)
            self.size, self.capacity = len(table), table.capacity
            yield values, start, stop, codes[: stop - start]
        self.complete = True
        table.freeze()

    def _grow(self, rows_seen: int) -> None:
        if self.complete:
            raise OutOfRange
        size, rows = len(self.table), len(self.span)
        # The repeats so far tell how many groups there would be, were all equally likely.
        groups = size / (1 - (size / (rows_seen + 1)) ** 2)
        expected = max(size, -groups * math.expm1(-rows / groups))
        records = expected * self._threads
        is_costly = records * self._cost > _CHEAP_RECORDS and records > 3 * groups
        if size * self._cost >= _LARGE_TABLE and (3 * expected > rows or is_costly):
            raise _TooManyGroups
        self.table.grow(min(rows, max(4 * size, min(16 * size, int(1.2 * expected)))))


class _SortedPart(Part):
    """Some whole groups, whose rows are gathered in order."""

    def __init__(self, segments: Segments, first: int, stop: int) -> None:
        self._order, self._starts = segments.order, segments.starts[first : stop + 1]
        super().__init__(Span(int(self._starts[0]), int(self._starts[-1])), stop - first)
        self.owns = slice(first, stop)

    def morsels(self, values: Any, cost: float = 1) -> Iterator[Morsel]:
        for start, stop in self.span.morsels(cost):
            first, last = self._starts.searchsorted([start, stop - 1], "right") - 1
            sizes = np.diff(self._starts[first : last + 2].clip(start, stop))
            codes = np.arange(first, last + 1, dtype=np.uint32).repeat(sizes)
            rows = self._order[start:stop]
            yield Columns([gather(column, rows) for column in values]), 0, stop - start, codes


Task = Callable[[Part, Callable[..., Iterator[Morsel]]], Result]
"""It gets a part, and a function from the cost of a row to the part's morsels."""


@kernel
def _renumber(codes: Buffer, groups: Buffer) -> None:
    for row in each(0, codes.size):
        codes[row] = groups[codes[row]]


class Grouping:
    """The groups of a batch's rows. The first pass finds them, and later ones reuse its tables.

    Each thread hashes its share of the rows. Where its table would hold too many of them, the
    rows are sorted instead, and threads take a few whole groups at a time.
    """

    keys: Any
    """Each group's keys, in order."""
    first_rows: Array
    """Each group's first row, if there are keys."""
    segments: Segments
    """The parts' codes, numbered in one sequence, by group. Not for parts that own theirs."""

    def __init__(self, keys: Keys, rows: int, keep_codes: bool = False) -> None:
        """With `keep_codes`, later passes are faster, for 4 bytes per row."""
        self._keeps = keep_codes
        self._row_keys, self.rows, self.is_keyed = keys, rows, bool(keys)
        self.parts: list[Part] = []
        self._sorted: Segments | None = None

    def __len__(self) -> int:
        return len(self._sorted or self.segments)

    def visit(self, task: Task[Result], values: Sequence[Column], cost: float = 1) -> list[Result]:
        """Run a task on each part. A row's work and a group's memory are `cost` scores'."""
        if not self.parts:
            if self._row_keys and self.rows > FEW_ROWS:
                with suppress(_TooManyGroups):
                    return self._hash(task, values, cost)
            self._arrange(cost)
        try:
            return self._run(task, values)
        except OutOfRange:
            raise RuntimeError("A key column changed while it was being read.") from None

    def _run(self, task: Task[Result], values: Sequence[Column]) -> list[Result]:
        columns = list(map(to_exact, values)) if self._sorted else Columns(values)
        return run(lambda part: task(part, partial(part.morsels, columns)), self.parts)

    def _hash(self, task: Task[Result], values: Sequence[Column], cost: float) -> list[Result]:
        keys, spans = Columns(self._row_keys.surrogates()), split(self.rows, cost)
        kept = np.empty(self.rows, np.uint32) if self._keeps else None
        for ranges in (direct_ranges(keys, self.rows, 4 * len(spans[0])), None):
            parts = [
                _HashedPart(span, KeyTable(keys, ranges), len(spans), cost, kept) for span in spans
            ]
            self.parts = list(parts)
            with suppress(OutOfRange):
                results = self._run(task, values)
                break
        first_rows = np.concatenate([part.table.first_rows for part in parts])
        found = self._row_keys.take(first_rows)
        self.segments = found.segments()
        self.first_rows = first_rows.take(self.segments.firsts())
        self.keys = found.take(self.segments.firsts())
        return results

    def _arrange(self, cost: float) -> None:
        keys, self.parts = self._row_keys, []
        if not keys:
            self.parts = [Part(span) for span in split(self.rows, cost)]
            self.keys, self.segments = keys, Segments.whole(len(self.parts))
            return
        rows = keys.segments()
        self.first_rows = rows.firsts()
        self.keys = keys.take(self.first_rows)
        if self.rows <= FEW_ROWS:
            self.segments = Segments.apart(len(rows))
            self.parts = [Part(Span(0, self.rows), len(rows), rows.group_of_item(np.uint32))]
            return
        ends = [*range(0, self.rows, max(1, int(_SORTED_ROWS / cost))), self.rows]
        cuts, self._sorted = np.unique(rows.starts.searchsorted(ends)).tolist(), rows
        self.parts = list(map(partial(_SortedPart, rows), cuts, cuts[1:]))

    @cached_property
    def groups(self) -> list[Array]:
        """For each part, the group of each of its codes."""
        if self._sorted:
            return [np.arange(part.owns.start, part.owns.stop) for part in self.parts if part.owns]
        groups, ends = self.segments.group_of_item(), accumulate(part.size for part in self.parts)
        return [groups[start:stop] for start, stop in pairwise([0, *ends])]

    def find(self) -> None:
        """Make the first pass, and keep its codes, unless one has been made."""
        if not self.parts:
            self._keeps = True
            self.visit(lambda _, morsels: sum(1 for _ in morsels()), [])

    def row_groups(self) -> Array:
        """Each row's group."""
        out = np.zeros(self.rows, np.uint32)

        def store(part: Part, morsels: Callable[..., Iterator[Morsel]]) -> None:
            for _, start, stop, codes in () if part.owns else morsels():
                out[start:stop] = 0 if codes is None else codes

        self.visit(store, [])
        if self._sorted:
            return self._sorted.group_of_item(np.uint32)
        shares = [out[part.span.start : part.span.stop] for part in self.parts]
        run(lambda pair: _renumber(*pair), list(zip(shares, self.groups, strict=True)))
        return out
