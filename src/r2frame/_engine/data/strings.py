"""Copy Python strings into Arrow's layout, several times faster than Arrow or pandas do."""

import ctypes

import numpy as np
import pyarrow as pa

from r2frame._engine.data import memory
from r2frame._engine.data.columns import address
from r2frame._engine.machine.jit import Array, interpreter_kernel
from r2frame._engine.machine.primitives import (
    address_of,
    call,
    keep_scalar,
    prefetch,
    unaligned_word,
    view,
)

_CHUNK = 1 << 20
_AHEAD = 16
_FUNCTIONS = (ctypes.pythonapi.PyUnicode_AsUTF8AndSize, ctypes.pythonapi.PyErr_Clear)
_TO_UTF8, _CLEAR_ERROR = (ctypes.cast(function, ctypes.c_void_p).value for function in _FUNCTIONS)


@interpreter_kernel
def _copy(
    objects: int, to_utf8: int, clear_error: int, ends: Array, is_text: Array, text: Array
) -> int:
    """Copy strings until `text` is full. Returns the number of rows done."""
    pointers, ends[0] = view(objects, len(is_text), np.int64), 0
    for i in range(len(is_text)):
        prefetch(pointers[min(i + _AHEAD, len(pointers) - 1)] + 16)
        source = call(to_utf8, (pointers[i], address_of(ends) + 8 * (i + 1)))
        length, is_text[i] = ends[i + 1] if source else 0, source != 0
        if not source:
            call(clear_error, (0,))
        if ends[i] + length + 8 > len(text):
            return i
        for at in range(0, length, 8):  # Python aligns text, so a whole word stays in its page
            view(address_of(text) + ends[i] + at, 1, np.uint64)[0] = unaligned_word(source + at)
            keep_scalar()
        ends[i + 1] = ends[i] + length
    return len(is_text)


def copy_strings(objects: Array) -> tuple[pa.ChunkedArray, Array]:
    """An object array as Arrow text, and the rows that are null because they were not text."""
    objects, chunks, others, start, room = np.ascontiguousarray(objects), [], [], 0, 16 * _CHUNK
    while start < len(objects):
        rows = min(_CHUNK, len(objects) - start)
        ends, is_text = memory.empty(rows + 1, dtype=np.int64), np.empty(rows, np.bool_)
        text = memory.empty(room, dtype=np.uint8)
        rows = _copy(address(objects[start:]), _TO_UTF8, _CLEAR_ERROR, ends, is_text, text)
        room *= 1 if rows else 2  # one string did not fit
        valid = np.packbits(is_text[:rows], bitorder="little")
        buffers = [pa.py_buffer(part) for part in (valid, ends, text)]
        chunks.append(pa.Array.from_buffers(pa.large_string(), rows, buffers))
        others.append(start + np.flatnonzero(~is_text[:rows]))
        start += rows
    return pa.chunked_array(chunks, pa.large_string()), np.concatenate(others)
