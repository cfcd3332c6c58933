"""A thin layer over llvmlite: running a Python function on symbolic values writes its loop."""

from r2frame._engine.jit.compiler import Array, address, interpreter_kernel, kernel
from r2frame._engine.jit.control import Variable, each, finish, loop, when
from r2frame._engine.jit.memory import CACHED_BYTES, Buffer
from r2frame._engine.jit.values import LANES, Value, padded, transpose, vector, where

__all__ = [
    "CACHED_BYTES",
    "LANES",
    "Array",
    "Buffer",
    "Value",
    "Variable",
    "address",
    "each",
    "finish",
    "interpreter_kernel",
    "kernel",
    "loop",
    "padded",
    "transpose",
    "vector",
    "when",
    "where",
]
