"""How a kernel reads rows' keys: from their columns, as indices, or from a copy."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from r2frame._engine.data.columns import Columns, Storage
from r2frame._engine.data.reading import Chunk, pieces
from r2frame._engine.jit import (
    Buffer,
    Bundle,
    Integer,
    Items,
    Value,
    each,
    where,
)
from r2frame._engine.keys.hashing import column_words, hash_of, key_width, may_be_long, text_words

_PARTITION_SEED = 0x2545F4914F6CDD1D


class ChunkKeys:
    """The keys of rows that lie in one chunk of each column."""

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self._chunks = chunks

    def key(self, row: Value) -> list[Value]:
        words, addresses = [], []
        for chunk in self._chunks:
            text, address = text_words(chunk, row) if chunk.storage.is_text else ([], Value(0))
            words += column_words(chunk, row, text)
            if may_be_long(chunk.storage):
                addresses.append(address)
        return words + addresses

    def short_words(self, row: Value, leave: Callable[..., None]) -> list[Value]:
        """A row's words in half the steps. It leaves a loop unless all its texts are short."""
        words = []
        for chunk in self._chunks:
            text = chunk.short_text(row, leave) if chunk.storage.is_text else []
            words += column_words(chunk, row, text)
        return words

    def number(self, row: Value) -> Value:
        return row


class CopiedKeys(Bundle):
    """Keys that were copied out of their columns. Each is followed by the number of its row."""

    storages: tuple[Storage, ...]
    items: Items
    first: Integer
    """The position of the first."""

    def _at(self, position: Value) -> Any:
        return self.items.after((position - self.first) * (key_width(self.storages) + 1))

    def key(self, position: Value) -> list[Value]:
        return [self._at(position)[at] for at in range(key_width(self.storages))]

    def number(self, position: Value) -> Any:
        return self._at(position)[key_width(self.storages)]


class IndexedKeys(Bundle):
    """Integers in narrow ranges, whose key is one *index*: their place among all that are possible.

    A row outside the ranges has an index that none inside has, such as -1.
    """

    columns: Columns
    ranges: Items
    """Each column's least integer, and how many follow. Null comes after them."""

    @property
    def storages(self) -> tuple[Storage, ...]:
        return (Storage("i", 8),)

    @property
    def possible(self) -> int:
        return math.prod(size + 1 for _, size in self.ranges.tolist())


class _ChunkIndices:
    def __init__(self, chunks: Sequence[Chunk], ranges: Buffer) -> None:
        self._chunks = chunks
        self._ranges = [(ranges[2 * at], ranges[2 * at + 1]) for at in range(len(chunks))]

    def key(self, row: Value) -> list[Value]:
        if len(self._chunks) == 1 and not self._chunks[0].storage.nullable:
            return [self._chunks[0].item(row) - self._ranges[0][0]]  # which is never another's
        index, is_outside = Value(0), Value(False)
        for chunk, (low, size) in zip(self._chunks, self._ranges, strict=True):
            digit, valid = chunk.item(row) - low, chunk.is_valid(row)
            is_outside |= valid & ~digit.below(size)
            index = index * (size + 1) + where(valid, digit, size)
        return [where(is_outside, -1, index)]

    def number(self, row: Value) -> Value:
        return row


KeySource = Columns | IndexedKeys | CopiedKeys


class KeyReader(Protocol):
    def key(self, row: Value) -> list[Value]: ...

    def number(self, row: Value) -> Value:
        """The row's in the batch."""


def key_stretches(
    keys: KeySource, start: Value, stop: Value
) -> Iterator[tuple[Value, Value, KeyReader]]:
    """A kernel's loop over stretches of rows, each with what reads their keys."""
    if isinstance(keys, CopiedKeys):
        yield start, stop, keys
    elif isinstance(keys, IndexedKeys):
        for first, last, chunks in pieces(keys.columns, start, stop):
            yield first, last, _ChunkIndices(chunks, keys.ranges)
    else:
        for first, last, chunks in pieces(keys, start, stop):
            yield first, last, ChunkKeys(chunks)


def keys_to_copy(keys: KeySource, start: Value, stop: Value) -> Iterator[tuple[Value, list[Value]]]:
    """A kernel's loop over rows, each with its items in `CopiedKeys`."""
    for first, last, reader in key_stretches(keys, start, stop):
        for row in each(first, last):
            yield row, [*reader.key(row), reader.number(row)]


def partition_of(keys: KeySource, key: Sequence[Value], bits: Value) -> Any:
    if isinstance(keys, IndexedKeys):
        # Within a partition, an index is known without its low bits. The others are mixed in,
        # so that multiples of 16, say, do not all fall in a few.
        (index,) = key
        return (index ^ (index >> bits) ^ (index >> 2 * bits)) & ((Value(1) << bits) - 1)
    # With `home_slot`'s multiplier, a partition's keys would crowd one end of its table.
    return (hash_of(keys.storages, key) * _PARTITION_SEED) >> (64 - bits)
