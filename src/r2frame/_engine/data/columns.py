"""Describe numpy and Arrow memory as plain integers, so one compiled kernel reads any of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from r2frame._engine.machine.jit import Array

# What a column holds. VIEWS is Arrow's string view layout, OFFSETS its classic string layout.
FLOAT, SIGNED, UNSIGNED, BITS, OFFSETS, VIEWS = range(6)
# The fields of a chunk. Row r is item FIRST + STEP * (r - START) of the SIZE items at ADDRESS.
# NULLS, unless 0, is Arrow's validity bits or pandas' mask bytes. For text, TEXT is the bytes
# (OFFSETS) or a table of each buffer's address and size (VIEWS).
START, STOP, ADDRESS, SIZE, FIRST, STEP, NULLS, TEXT, TEXT_SIZE = range(9)

# Python objects count as their addresses.
_NUMPY_KINDS = {"f": FLOAT} | dict.fromkeys("iMm", SIGNED) | dict.fromkeys("ubO", UNSIGNED)
_ARROW_KINDS: dict[int, tuple[int, int]] = {
    arrow_type.id: (kind, arrow_type.bit_width // 8)
    for kind, arrow_types in (
        (FLOAT, [pa.float32(), pa.float64()]),
        (SIGNED, [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.date32(), pa.date64()]),
        (SIGNED, [pa.timestamp("s"), pa.duration("s"), pa.time32("s"), pa.time64("us")]),
        (UNSIGNED, [pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]),
        (BITS, [pa.bool_()]),
    )
    for arrow_type in arrow_types
} | {
    arrow_type.id: layout
    for layout, arrow_types in (
        ((OFFSETS, 4), [pa.string(), pa.binary()]),
        ((OFFSETS, 8), [pa.large_string(), pa.large_binary()]),
        ((VIEWS, 16), [pa.string_view(), pa.binary_view()]),
    )
    for arrow_type in arrow_types
}


@dataclass(slots=True)
class Column:
    """Chunks that kernels can read in place."""

    kind: int
    width: int
    chunks: list[tuple[int, ...]]
    nullable: bool
    source: Any
    """The array that was described."""
    held: Any = None
    """Other memory that the chunks point into."""
    least_is_missing: bool = False
    """Whether the least integer stands for a missing value, as numpy's NaT does."""

    def __len__(self) -> int:
        return self.chunks[-1][STOP] if self.chunks else 0


def address(array: Array) -> int:
    pointer: int = array.ctypes.data
    return pointer


def from_numpy(values: Array, mask: Array | None = None) -> Column:
    """Describe numbers or times of any stride. `mask` is true where a value is missing."""
    dtype = values.dtype
    if dtype.kind == "f" and dtype.itemsize not in (4, 8):
        values = values.astype(np.float64)
    elif not (dtype.isnative and values.flags.aligned):
        values = values.astype(dtype.newbyteorder("="))
    rows, width, kind = len(values), values.itemsize, _NUMPY_KINDS[dtype.kind]
    step = values.strides[0] // width
    reach = abs(step) * (rows - 1)
    first = reach if step < 0 else 0
    nulls = 0
    if mask is not None:
        mask = np.ascontiguousarray(mask)
        nulls = address(mask)
    lowest = address(values) - first * width
    chunk = (0, rows, lowest, reach + 1, first, step, nulls, 0, 0)
    return Column(kind, width, [chunk], mask is not None, values, mask, dtype.kind in "Mm")


def constant(value: float, rows: int) -> Column:
    return from_numpy(np.broadcast_to(value, rows))


def is_readable(arrow_type: pa.DataType) -> bool:
    return arrow_type.id in _ARROW_KINDS


def from_arrow(values: pa.ChunkedArray) -> Column:
    """Describe an array of a type that `is_readable`."""
    kind, width = _ARROW_KINDS[values.type.id]
    chunks: list[tuple[int, ...]] = []
    held, start, nullable = [], 0, False
    for array in values.chunks:
        rows = len(array)
        if not rows:
            continue
        valid, data, *texts = array.buffers()
        nulls, text = 0, (0, 0)
        if array.null_count:
            nulls, nullable = valid.address, True
        if texts:
            places = [(part.address, part.size) if part else (0, 0) for part in texts]
            text = places[0]
            if kind == VIEWS:
                held.append(np.array(places, np.int64))
                text = (address(held[-1]), held[-1].size)
        size = data.size // max(width, 1)
        place = (data.address, size, array.offset, 1)
        chunks.append((start, start + rows, *place, nulls, *text))
        start += rows
    return Column(kind, width, chunks, nullable, values, held)


def to_arrow(values: Array, missing: Array | None = None) -> pa.Array:
    """Wrap a numeric array. Unlike `pa.array`, this does not import pandas."""
    valid = None
    if missing is not None and missing.any():
        valid = pa.py_buffer(np.packbits(~missing, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, data])
