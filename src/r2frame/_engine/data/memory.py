"""Large working arrays, from Arrow's pool: it reuses pages that the system would fault in anew."""

from math import prod
from typing import Any

import numpy as np
import pyarrow as pa

from r2frame._engine.machine.jit import Array
from r2frame._engine.machine.threads import for_each_morsel

_LARGE = 1 << 14


def empty(*shape: int, dtype: Any = np.float64) -> Array:
    """Like `np.empty`. A large array starts on a cache line."""
    items = prod(shape)
    if items < _LARGE:
        return np.empty(shape, dtype)
    memory = pa.allocate_buffer(items * np.dtype(dtype).itemsize)
    return np.frombuffer(memory, dtype).reshape(shape)


def zeros(*shape: int, dtype: Any = np.float64) -> Array:
    array = empty(*shape, dtype=dtype)
    array.fill(0)
    return array


def taken(values: Array, places: Array) -> Array:
    """values[places], on all threads."""
    if len(places) < _LARGE:
        return values.take(places)
    out = empty(len(places), dtype=values.dtype)
    for_each_morsel(
        lambda a, b: values.take(places[a:b], out=out[a:b], mode="clip"), len(places), 2
    )
    return out


def joined(arrays: list[Array]) -> Array:
    if len(arrays) == 1:
        return arrays[0]
    out = empty(sum(map(len, arrays)), *arrays[0].shape[1:], dtype=arrays[0].dtype)
    return np.concatenate(arrays, out=out)
