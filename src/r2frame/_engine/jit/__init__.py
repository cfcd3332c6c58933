"""A thin layer over llvmlite: running a Python function on symbolic values writes its loop."""

from r2frame._engine.jit.compiler import (
    Array,
    Bundle,
    Integer,
    Items,
    address,
    interpreter_kernel,
    kernel,
    light_kernel,
)
from r2frame._engine.jit.control import Variable, each, finish, loop, when
from r2frame._engine.jit.memory import Buffer
from r2frame._engine.jit.values import LANES, Value, padded, transpose, vector, where

__all__ = [
    "LANES",
    "Array",
    "Buffer",
    "Bundle",
    "Integer",
    "Items",
    "Value",
    "Variable",
    "address",
    "each",
    "finish",
    "interpreter_kernel",
    "kernel",
    "light_kernel",
    "loop",
    "padded",
    "transpose",
    "vector",
    "when",
    "where",
]
