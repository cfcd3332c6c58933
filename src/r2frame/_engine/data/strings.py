"""Copy Python strings into Arrow's layout, several times faster than Arrow or pandas do."""

import numpy as np
import pyarrow as pa

from r2frame._engine.data.reading import least
from r2frame._engine.jit import (
    Array,
    Buffer,
    Value,
    Variable,
    each,
    finish,
    interpreter_kernel,
    when,
)
from r2frame._engine.jit.memory import call

_CHUNK = 1 << 20
_AHEAD = 16


@interpreter_kernel
def _copy(objects: Buffer, ends: Buffer, is_text: Buffer, text: Buffer) -> Value:
    """Copy strings until `text` is full. Returns the number of rows done."""
    ends[0], size = 0, Buffer.local(1, np.int64)
    for row in each(0, objects.size):
        Buffer.at(objects[least(row + _AHEAD, objects.size - 1)], 0, np.uint8).prefetch(16)
        source, start = Variable(0), ends[row]
        with when(objects[row] != 0, likely=True):  # numpy reads a null pointer as None
            source.value = call("PyUnicode_AsUTF8AndSize", objects[row], size.address)
        is_text[row] = (source.value != 0).to_int()
        with when(source.value == 0, likely=False):
            call("PyErr_Clear")
            size[0] = 0
        length = size[0]
        with when(start + length + 8 > text.size, likely=False):
            finish(row)
        # Python aligns text and rounds its allocations up, so the last word can be read whole.
        words = Buffer.at(source.value, (length + 7) & -8, np.int64)
        for at in each(0, words.size):
            text.after(start).view(np.int64)[at] = words[at]
        ends[row + 1] = start + length
    return objects.size


def copy_strings(objects: Array) -> tuple[pa.ChunkedArray, Array]:
    """An object array as Arrow text, and the rows that are null because they were not text."""
    objects, chunks, others, start, room = np.ascontiguousarray(objects), [], [], 0, 16 * _CHUNK
    while start < len(objects):
        some = objects[start : start + _CHUNK]
        ends, is_text = np.empty(len(some) + 1, np.int32), np.empty(len(some), np.bool_)
        text = np.empty(room, np.uint8)
        rows = _copy(some, ends, is_text, text)
        room *= 1 if rows else 2  # one string did not fit
        valid = np.packbits(is_text[:rows], bitorder="little")
        buffers = [pa.py_buffer(part) for part in (valid, ends, text)]
        chunks.append(pa.Array.from_buffers(pa.string(), rows, buffers))
        others.append(start + np.flatnonzero(~is_text[:rows]))
        start += rows
    return pa.chunked_array(chunks, pa.string()), np.concatenate(others)
