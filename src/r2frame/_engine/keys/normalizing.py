"""Normalized keys: unsigned words that compare and sort as the keys do, missing ones last."""

import math
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from r2frame._engine.data.columns import Column, Columns, Storage, from_numpy, to_numpy
from r2frame._engine.data.reading import Chunk, pieces
from r2frame._engine.jit import Array, Buffer, Value, each, light_kernel, where
from r2frame._engine.machine.threads import for_each_morsel

_SIGN = -(2**63)
_MOST_TEXT_WORDS = 6


def _word(chunk: Chunk, row: Value) -> Any:
    """A number in order, or a text's length."""
    kind = chunk.storage.kind
    if chunk.storage.is_text:
        return chunk.text(row).length
    item = chunk.item(row)
    if kind == "f":
        number = where(chunk.is_valid(row), item + 0.0, math.nan)  # -0.0 joins 0.0
        word = where(number < 0, ~number.recast(), number.recast() | _SIGN)
        item = where(number == number, word, -1)
    elif kind in "iM":
        item ^= _SIGN
    return item - 1 if kind == "M" else item  # NaT goes from first to last


def _has_null_word(storage: Storage) -> bool:
    """A float's null is NaN, which has a word of its own."""
    return storage.nullable and storage.kind != "f"


@light_kernel
def _normalize(
    key: Columns, out: Buffer, start: Value, stop: Value, *, rows: Value, text_words: Value
) -> None:
    """Write arrays of `rows` words: whether null, if it can be; any text; and `_word`."""
    for first, last, (chunk,) in pieces(key, start, stop):
        for row in each(first, last):
            valid, words = chunk.is_valid(row), out.after(row)
            if _has_null_word(chunk.storage):
                words[0], words = (~valid).to_int(), words.after(rows)
            if chunk.storage.is_text:
                text = chunk.text(row)
                for at in each(0, text_words):
                    words[at * rows] = where(valid, text.words(8 * at, 1)[0].byte_swap(), 0)
            word = _word(chunk, row)
            words[text_words * rows] = word if chunk.storage.kind == "f" else where(valid, word, 0)


def dense_ranks(values: pa.ChunkedArray) -> Array:
    """Integers from 0 that group and sort as some values that Arrow can hash do, with null last."""
    import pyarrow.compute as pc  # which would be a tenth of a first call's time

    if values.type in (pa.string_view(), pa.binary_view()):  # Arrow cannot sort those
        values = values.cast(pa.large_binary())
    encoded = values.dictionary_encode(null_encoding="encode").chunks
    levels = encoded[-1].dictionary
    # Older Arrow ranks null with NaN.
    places = pc.add(pc.rank(levels, tiebreaker="dense"), levels.is_null().cast(pa.uint64()))
    return to_numpy(pa.chunked_array([places.take(chunk.indices) for chunk in encoded])) - 1


def normalize(key: Column) -> Array:
    """A key's words, indexed [word, row]."""
    columns, storage, rows = Columns.of([key]), key.storage, len(key)

    def words(text_words: int) -> Array:
        out = np.empty((text_words + (2 if _has_null_word(storage) else 1), rows), np.uint64)
        for_each_morsel(partial(_normalize, columns, out, rows=rows, text_words=text_words), rows)
        return out

    if not storage.is_text:
        return words(0)
    needed = -(-int((short := words(1))[-1].max(initial=0)) // 8)
    if needed > _MOST_TEXT_WORDS:
        return normalize(from_numpy(dense_ranks(key.source)))
    return short if needed <= 1 else words(needed)
