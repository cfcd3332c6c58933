"""Working memory. The first touch of a page costs as much as the work on it."""

import math
from threading import Lock

import numpy as np

from r2frame._engine.jit import Array, address
from r2frame._engine.machine.threads import for_each_morsel

_PAGE = 512
_HUGE_PAGE = 1 << 19
"""In floats: a page, and the size from which numpy asks for huge ones."""


def aligned_zeros(*shape: int, dtype: type = np.float64) -> Array:
    """Zeros of 8 bytes each, on cache lines of their own."""
    size = math.prod(shape)
    room: Array = np.zeros(size + 16, dtype)
    return room[-address(room) % 64 // 8 :][:size].reshape(shape)


class SharedZeros:
    """Equal arrays for several threads' parts, cut from one allocation.

    The system gives a large allocation huge pages, whose first touch costs a tenth as much.
    """

    def __init__(self, parts: int) -> None:
        self._parts, self._lock = parts, Lock()
        self._free: list[Array] | None = None

    def __call__(self, *shape: int, dtype: type = np.float64) -> Array:
        """As `aligned_zeros`. Only arrays of the first size that is asked for are shared."""
        size = math.prod(shape)
        if size < _PAGE and self._parts == 1:
            return np.zeros(shape, dtype)
        with self._lock:
            if self._free is None and self._parts * size > _HUGE_PAGE:
                stride = -(-size // 8) * 8
                room = np.empty(self._parts * stride + 8)
                room = room[-address(room) % 64 // 8 :][: self._parts * stride]
                self._free = list(room.reshape(self._parts, stride)[:, :size])
            if not self._free or len(self._free[-1]) != size:
                return aligned_zeros(*shape, dtype=dtype)
            zeros = self._free.pop()
        zeros[:] = 0
        return zeros.view(dtype).reshape(shape)


def touched(shape: tuple[int, ...]) -> Array:
    """Floats for scattered writes, in which one thread would otherwise touch every page first."""
    floats = np.empty(math.prod(shape))
    pages = floats[::_PAGE]
    for_each_morsel(lambda start, stop: pages[start:stop].fill(0), len(pages), _PAGE / 8)
    return floats.reshape(shape)
