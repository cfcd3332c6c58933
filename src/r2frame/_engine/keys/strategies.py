"""The two ways to share out rows among *parts*, each of which has a table and runs on one thread.

Any sharing gives the right groups, since the parts' groups are matched by their keys afterwards.
A good one keeps the tables small.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from r2frame._engine.data.columns import Column, Columns
from r2frame._engine.jit import Array, Buffer, Value, kernel
from r2frame._engine.keys.hashing import (
    CopiedKeys,
    KeySource,
    key_width,
    keys_to_copy,
    may_be_long,
    partition_of,
)
from r2frame._engine.keys.sampling import Sample
from r2frame._engine.keys.scattering import Buckets, Copy, copies_of
from r2frame._engine.keys.tables import DirectTable, HashTable, KeyTable, direct_slots
from r2frame._engine.machine.sizes import CACHED_BYTES, SHARED_CACHE_BYTES
from r2frame._engine.machine.threads import Span, split, thread_count

_FIRST_CAPACITY = 1024
"""Of a table whose groups were not counted, or were fewer."""
_MOST_DIRECT_SLOTS = 1 << 24
_SLOT_BYTES = 40
"""What a table takes for a group, on average, with its free slots and the group's first row."""
_BYTES_PER_COPIED_ROW = 4
"""Copying a row, for each of its columns, takes as long as filling and merging this much table."""
_LEAST_RUN = 4
"""With runs this long, a table misses the cache too seldom for partitions to pay."""
_MOST_PARTITIONS = 256
"""A row's partition is a byte, and each one's current line of a copy stays in the first cache."""
_WAVE_BYTES = 1 << 22
"""The copies that each thread makes for a wave. With fewer, Python's share of the time grows."""


class Load(NamedTuple):
    """What a pass does with its rows."""

    cost: float = 1
    """A row's work, in that of a score."""
    group_bytes: int = 64
    """What a part keeps for each of its groups."""


@dataclass(slots=True)
class Wave:
    """Some of the rows, as the parts read them: by *place*, from 0."""

    first: int
    """The rows in earlier waves."""
    spans: Sequence[Span]
    """Each part's places."""
    keys: KeySource | None
    values: Columns
    is_last: bool = True


class Strategy(Protocol):
    def new_table(self) -> KeyTable: ...

    def waves(self, keys: Columns | None, values: Sequence[Column]) -> Iterator[Wave]:
        """The first call must have keys. A wave lasts until the next is taken."""

    def by_row(self, by_place: Array) -> Array:
        """Put a number for each place, wave after wave, in the order of the rows."""


@dataclass(slots=True)
class TablePerThread:
    """For few groups: each thread reads a stretch of the rows where they lie."""

    spans: Sequence[Span]
    keys: Columns | None = None
    capacity: int = _FIRST_CAPACITY
    ranges: Array | None = None
    """Of keys that can index a table directly."""

    def new_table(self) -> KeyTable:
        if self.ranges is not None:
            return DirectTable(self.ranges, self.capacity)
        assert self.keys
        return HashTable(self.keys.storages, self.capacity, is_sparse=True)

    def waves(self, keys: Columns | None, values: Sequence[Column]) -> Iterator[Wave]:
        yield Wave(0, self.spans, keys, Columns.of(values))

    def by_row(self, by_place: Array) -> Array:
        return by_place


@kernel
def _find_partitions(
    keys: Columns, start: Value, stop: Value, count: Value, out: Buffer, copy: Buffer | None
) -> None:
    for row, items in keys_to_copy(keys, start, stop):
        out[row - start] = partition_of(keys.storages, items, count)
        for at, item in enumerate(items) if copy else ():
            copy[(row - start) * len(items) + at] = item  # type: ignore[index]


class Partitions:
    """For many groups: rows are copied apart by the hash of their keys, a wave at a time. Each
    part then has its own groups, in a table that stays in the cache."""

    def __init__(self, keys: Columns, rows: int, groups: int, columns: int, load: Load) -> None:
        threads, self._storages = thread_count(), keys.storages
        wanted = groups * (load.group_bytes + _SLOT_BYTES) / (2 * CACHED_BYTES)
        self._count = min(threads * max(math.ceil(wanted / threads), 2), _MOST_PARTITIONS)
        self._capacity = _with_room(groups // self._count)
        # Each wave brings every table into the cache again, so it needs some rows for each group.
        wave = max(threads * _WAVE_BYTES // (8 * columns), 2 * groups)
        waves = max(rows // wave, 1)
        self._ends = [rows * at // waves for at in range(waves + 1)]
        self._buckets: list[Buckets] = []
        self._parts: list[int] = []
        """How many share each partition."""

    def new_table(self) -> KeyTable:
        return HashTable(self._storages, self._capacity, is_sparse=False)

    def _partitions(self, keys: Columns, hashed: CopiedKeys | None, span: Span) -> Array:
        out = np.empty(len(span), np.uint8)
        copy = hashed.items[span.start - hashed.first :] if hashed else None
        _find_partitions(keys, span.start, span.stop, self._count, out, copy)
        return out

    def _spans(self, starts: Array) -> list[Span]:
        """A partition with a very common key would hold up the rest, so several parts share it."""
        if not self._parts:
            most = max(starts[-1] / (2 * thread_count()), 1.5 * starts[-1] / self._count)
            self._parts = np.ceil(np.diff(starts) / most).clip(1).astype(np.int64).tolist()
        return [
            span
            for (start, stop), parts in zip(pairwise(starts.tolist()), self._parts, strict=True)
            for span in Span(start, stop).cut(parts)
        ]

    def waves(self, keys: Columns | None, values: Sequence[Column]) -> Iterator[Wave]:
        shape = self._ends[1] + 1, key_width(self._storages) + 1
        copies, copied_values = copies_of(values, shape[0])
        copied_keys = keys and CopiedKeys(self._storages, np.empty(shape, np.int64), 0)
        hashed = None  # long text is hashed only once
        if keys and any(map(may_be_long, self._storages)):
            hashed = CopiedKeys(self._storages, np.empty(shape, np.int64), 0)
        if copied_keys:
            copies.append(Copy(keys_to_copy, hashed or keys, copied_keys.items))

        for at, (first, end) in enumerate(pairwise(self._ends)):
            if keys:
                if hashed:
                    hashed.first = first
                spans = Span(first, end).cut(len(split(end - first)))
                partitions = partial(self._partitions, keys, hashed)
                self._buckets.append(Buckets(spans, self._count, partitions))
            self._buckets[at].scatter(copies)
            spans = self._spans(self._buckets[at].starts)
            yield Wave(first, spans, copied_keys, copied_values, end == self._ends[-1])

    def by_row(self, by_place: Array) -> Array:
        out = np.empty_like(by_place)
        for first, buckets in zip(self._ends, self._buckets, strict=False):
            buckets.restore(by_place[first:], out)
        return out


def _with_room(groups: int) -> int:
    """A capacity that an estimate of the groups will seldom pass."""
    return max(groups + groups // 4, _FIRST_CAPACITY)


def choose(keys: Columns, rows: int, n_values: int, load: Load, may_index: bool) -> Strategy:
    """Partitions, if a table per thread would cost more than copying the rows."""
    sample, spans = Sample(keys, rows), split(rows, load.cost)
    group_bytes, columns = load.group_bytes + _SLOT_BYTES, n_values + key_width(keys.storages) + 1
    affordable = max(SHARED_CACHE_BYTES, rows * columns * _BYTES_PER_COPIED_ROW)
    capacity = _FIRST_CAPACITY
    if rows * group_bytes > affordable:  # or even a group per row would do
        groups, in_span = sample.groups_in(rows), sample.groups_in(len(spans[0]))
        records = in_span * len(spans)
        is_in_runs = sample.run_length >= _LEAST_RUN and records < 2 * groups
        if records * group_bytes > affordable and not is_in_runs:
            return Partitions(keys, rows, groups, columns, load)
        capacity = _with_room(in_span)
    ranges = sample.ranges() if may_index else None
    if ranges is not None and direct_slots(ranges) > min(4 * len(spans[0]), _MOST_DIRECT_SLOTS):
        ranges = None
    return TablePerThread(spans, keys, min(capacity, len(spans[0]) + 1), ranges)
