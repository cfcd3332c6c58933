"""One pass that codes a batch's keys on all threads, and the order of the groups it found."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from r2frame._engine.data import memory
from r2frame._engine.data.columns import Column
from r2frame._engine.keys.sorting import Segments, sort_words
from r2frame._engine.keys.table import CODE_PADDING, KeyTable
from r2frame._engine.keys.words import OutsideSample, Packing
from r2frame._engine.machine.jit import BLOCK, Array
from r2frame._engine.machine.threads import MORSEL, Span, run, split

Result = TypeVar("Result")
Other = TypeVar("Other")

_ZEROS = np.zeros(MORSEL + CODE_PADDING, np.uint32)


class Part:
    """One thread's rows. Iterating gives each morsel's start, stop and local group codes."""

    def __init__(self, packing: Packing | None, span: Span, keyed: bool) -> None:
        self.span, self._keyed = span, keyed
        self.table = KeyTable(packing, span) if packing else None

    @property
    def size(self) -> int:
        """The number of groups met so far."""
        return self.table.size if self.table else int(not self._keyed)

    @property
    def capacity(self) -> int:
        """The number of groups to make room for."""
        if self.table is None or self.table.size < BLOCK:
            return max(1, min(len(self.span), 2 * self.size))
        return self.table.capacity

    def __iter__(self) -> Iterator[tuple[int, int, Array]]:
        for start, stop in self.span.morsels():
            yield start, stop, self.table.code(start, stop) if self.table else _ZEROS


def only_code(part: Part) -> None:
    for _ in part:
        pass


class Grouping(Generic[Result]):
    """Runs `task` on each part of a batch. Without keys, all rows are one group."""

    def __init__(self, keys: Sequence[Column], rows: int, task: Callable[[Part], Result]) -> None:
        for sample in (True, False):
            packing = Packing(keys, sample) if keys and rows else None
            self.parts = [Part(packing, span, bool(keys)) for span in split(rows)]
            with suppress(OutsideSample):
                self.results = run(task, self.parts)
                break
        self.segments: Segments
        """The parts' local groups, numbered in one sequence, arranged in sorted groups."""
        if packing:
            self.segments = sort_words(memory.joined([p.table.keys for p in self.parts if p.table]))
        elif keys:
            self.segments = Segments(np.empty(0, np.int64), np.zeros(1, np.int64))
        else:
            self.segments = Segments.whole(len(self.parts))

    def first_rows(self) -> Array:
        """The row where each group first occurs."""
        found = [part.table.first_rows for part in self.parts if part.table]
        if not found:
            return np.empty(0, np.int64)
        return memory.taken(memory.joined(found), self.segments.firsts())

    def revisit(self, task: Callable[[Part, Array], Other]) -> list[Other]:
        """Pass over the rows again. `task` also gets the group of each of the part's codes."""
        return run(lambda pair: task(*pair), list(zip(self.parts, self._groups, strict=True)))

    def spread(self, values: Array) -> Array:
        """Give each row its group's value."""
        out = memory.empty(self.parts[-1].span.stop, dtype=values.dtype)

        def fill(part: Part, groups: Array) -> None:
            own = values[groups]
            for start, stop, codes in part:
                own.take(codes[: stop - start], out=out[start:stop])

        self.revisit(fill)
        return out

    @cached_property
    def _groups(self) -> list[Array]:
        ends = np.cumsum([part.size for part in self.parts])
        return np.split(self.segments.group_of_item(), ends[:-1])
