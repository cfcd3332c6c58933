"""How kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import types
from numba.extending import register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Function = Callable[..., Any]

BLOCK = 1024
"""Rows that a kernel takes through all its stages at once, so that they stay in cache."""
CACHE_BYTES = 1 << 20
"""Tables over this size are worth prefetching from."""

# Kernels allocate nothing, so they can do without reference counts.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_ROUTINES: list[Any] = []  # keeps their machine code alive
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
_DIGEST = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))


def _compile(decorator: Callable[..., Any], function: Callable[..., Any], **options: Any) -> Any:
    # numba names its cache files after the function and misses changes to helpers in other
    # files; the digest of the whole engine makes any change a new name.
    function.__qualname__ += f"_{_DIGEST:08x}"
    try:
        return decorator(cache=True, **options)(function)
    except RuntimeError:  # no writable cache directory
        return decorator(**options)(function)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL."""
    compiled = _compile(numba.njit, function, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)
    return cast(Function, compiled)


def interpreter_kernel(function: Function) -> Function:
    """A kernel that keeps the GIL, so that it may call Python's C API."""
    return cast(Function, _compile(numba.njit, function, no_cfunc_wrapper=True, **_OPTIONS))


@cache
def routine(make: Callable[..., Callable[..., int]], *variant: Any) -> int:
    """Compile `make(*variant)`, a function of integers, and give the address to `call` it at.

    Kernels reach whatever depends on a column's type this way. So each kernel compiles once,
    and nothing is compiled for types that a program never uses.
    """
    function = make(*variant)
    function.__qualname__ += "".join(f"_{getattr(part, '__name__', part)}" for part in variant)
    signature = types.int64(*[types.int64] * function.__code__.co_argcount)
    _ROUTINES.append(compiled := _compile(partial(numba.cfunc, signature), function, **_OPTIONS))
    return int(compiled.address)


def helper(function: Function, **options: Any) -> Function:
    """Compile a function that only kernels call."""
    counted = function.__annotations__["return"] is Array  # numba's condition for returning one
    options = {**_OPTIONS, "_nrt": counted, "fastmath": False, **options}
    options["no_cfunc_wrapper"] = True
    return cast(Function, register_jitable(**options)(function))


def inlined(function: Function) -> Function:
    """A helper that is called once per row."""
    return helper(function, forceinline=True)


def reduction(function: Function) -> Function:
    """A helper whose sums may be reordered, which lets them run in SIMD lanes."""
    return helper(function, fastmath={"reassoc", "contract"})


@inlined
def difference(a: float, b: float) -> float:
    """a - b, where a `reduction` must not regroup it."""
    return a - b
