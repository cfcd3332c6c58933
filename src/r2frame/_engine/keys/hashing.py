"""A row's keys as a few words: what a table's slots hold, hash and compare."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from r2frame._engine.data.columns import Storage
from r2frame._engine.data.reading import INLINE, Chunk, Text, least, short_words
from r2frame._engine.jit import (
    LANES,
    Buffer,
    Value,
    Variable,
    each,
    loop,
    when,
    where,
)

_SEEDS = (0x2545F4914F6CDD1D, -0x61C8864680B583EB, 0x5851F42D4C957F2D)


def n_words(storages: Sequence[Storage]) -> int:
    """Text takes two, and so does a number beside whether it is null."""
    return sum(2 if storage.is_text or storage.nullable else 1 for storage in storages)


def may_be_long(storage: Storage) -> bool:
    return storage.is_text and storage.kind != "inline"


def key_width(storages: Sequence[Storage]) -> int:
    """A key is its words, and then the address of each of its texts that may be long."""
    return n_words(storages) + len(list(filter(may_be_long, storages)))


def _sixteens(text: Buffer, length: Value) -> Iterator[tuple[Buffer, ...]]:
    """Where to read pairs of words to cover a text of at least 8 bytes: a loop, and its end."""
    for at in each(0, length - 16, 16):
        yield text.after(at).view(np.int64), text.after(at + 8).view(np.int64)
    ends = (where(length > back, length - back, 0) for back in (16, 8))
    yield tuple(text.after(end).view(np.int64) for end in ends)


def _differs(a: Buffer, b: Buffer, length: Value) -> Any:
    """Whether two texts of one length, at least 8 bytes, differ."""
    found = Variable(0)
    with when(length < 32):
        for at in (0, least(8, length - 8), where(length > 16, length - 16, 0), length - 8):
            found.value |= a.after(at).view(np.int64)[0] ^ b.after(at).view(np.int64)[0]
    with when(length >= 32):
        bits = Variable(Value(0).spread(LANES))
        for at in chain(each(0, length - 32, 32), [length - 32]):
            one, other = (text.after(at).view(np.int64).load(0, LANES) for text in (a, b))
            bits.value |= one ^ other
        found.value = (~(bits.value == 0).all()).to_int()
    return found.value


def text_words(chunk: Chunk, row: Value) -> tuple[list[Value], Value]:
    """Two words that hold a short text whole, or else a hash, and then the text's address."""
    valid, address = chunk.is_valid(row), Variable(0)

    def hash_long(text: Text) -> None:
        state = Variable(_SEEDS[0])
        for a, b in _sixteens(text.bytes, text.length):
            state.value = (a[0] ^ _SEEDS[1]).fold(b[0] ^ state.value)
        head.value, tail.value, address.value = text.length, state.value, text.bytes.address

    if chunk.storage.kind == "inline":
        return list(chunk.view(row)), address.value
    head, tail = Variable(0), Variable(0)
    with loop() as done:
        with loop() as is_not_short:
            head.value, tail.value = chunk.short_text(row, is_not_short)
            done()
        text = chunk.text(row)
        with when(valid & (text.length > INLINE), likely=True):
            hash_long(text)
            done()
        head.value, tail.value = short_words(text.length, *text.words(0, 2))
        done()
    return [head.value, tail.value], address.value


def column_words(chunk: Chunk, row: Value, text: Sequence[Value]) -> list[Value]:
    """One key's words, from those of its text if it is one. All nulls get the same."""
    valid = chunk.is_valid(row)
    if text:
        return [where(valid, text[0], -1), where(valid, text[1], 0)]
    item = chunk.item(row)
    word = where(valid, item.recast() if item.is_float else item, 0)
    return [word, valid.to_int()] if chunk.storage.nullable else [word]


def hash_of(storages: Sequence[Storage], key: Sequence[Value]) -> Value:
    state, words = Value(_SEEDS[0]), key[: n_words(storages)]
    for at in range(0, len(words), 2):
        other = words[at + 1] ^ _SEEDS[2] if at + 1 < len(words) else _SEEDS[2]
        state = (words[at] ^ state).fold(other)
    return state


def home_slot(storages: Sequence[Storage], key: Sequence[Value], shift: Value) -> Any:
    return (hash_of(storages, key) * _SEEDS[1]) >> shift


def is_same_key(storages: Sequence[Storage], stored: Buffer, key: Sequence[Value]) -> Any:
    count, mismatch = n_words(storages), Variable(0)
    for at in range(count):
        mismatch.value |= stored[at] ^ key[at]
    texts = [n_words(storages[:at]) for at, storage in enumerate(storages) if may_be_long(storage)]
    for at, first_word in enumerate(texts, count):
        with when((key[at] != 0) & (mismatch.value == 0)):
            mismatch.value, length = 1, key[first_word]
            with when(stored[at] != 0, likely=True):
                one, other = (Buffer.at(text, length, np.uint8) for text in (key[at], stored[at]))
                mismatch.value = _differs(one, other, length)
    return mismatch.value == 0
