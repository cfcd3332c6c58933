"""Tuples of four floats that compile to single SIMD instructions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from r2frame._engine.machine.jit import inlined
from r2frame._engine.machine.primitives import primitive, view

Quad = tuple[float, float, float, float]

_QUAD = types.UniTuple(types.float64, 4)
_LANE = ir.IntType(32)
_VECTOR = ir.VectorType(ir.DoubleType(), 4)


def _to_vector(builder: Any, quad: Any) -> Any:
    vector = ir.Constant(_VECTOR, None)
    for lane, value in enumerate(cgutils.unpack_tuple(builder, quad)):
        vector = builder.insert_element(vector, value, _LANE(lane))
    return vector


def _to_quad(builder: Any, vector: Any) -> Any:
    lanes = [builder.extract_element(vector, _LANE(lane)) for lane in range(4)]
    return cgutils.pack_array(builder, lanes)


def _load(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, _VECTOR.as_pointer()), align=8)


def _add_to(builder: Any, address: Any, vector: Any) -> None:
    total = builder.fadd(_load(builder, address), vector)
    builder.store(total, builder.inttoptr(address, _VECTOR.as_pointer()), align=8)


@primitive
def load_quad(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _to_quad(builder, _load(builder, args[0]))

    return _QUAD(types.int64), emit


def _lanewise(instruction: str) -> Callable[..., Any]:
    def operation(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vectors = (_to_vector(builder, quad) for quad in args)
            return _to_quad(builder, getattr(builder, instruction)(*vectors))

        return _QUAD(_QUAD, _QUAD), emit

    return primitive(operation)


minus, times = _lanewise("fsub"), _lanewise("fmul")


@primitive
def add_quad(_: Any, address: Any, quad: Any) -> Any:
    """Add four floats to the four at an address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _add_to(builder, args[0], _to_vector(builder, args[1]))
        return context.get_dummy_value()

    return types.none(types.int64, _QUAD), emit


@primitive
def add_transposed(_: Any, addresses: Any, quads: Any) -> Any:
    """For i and k from 0 to 3, add quads[k][i] to float k at addresses[i]. They may repeat."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def pick(x: Any, y: Any, *lanes: int) -> Any:
            return builder.shuffle_vector(x, y, ir.Constant(ir.VectorType(_LANE, 4), list(lanes)))

        a, b, c, d = (_to_vector(builder, quad) for quad in cgutils.unpack_tuple(builder, args[1]))
        pairs = [[pick(x, y, i, i + 4, i + 2, i + 6) for x, y in ((a, b), (c, d))] for i in (0, 1)]
        for i, address in enumerate(cgutils.unpack_tuple(builder, args[0])):
            first = i & 2
            _add_to(builder, address, pick(*pairs[i & 1], first, first + 1, first + 4, first + 5))
        return context.get_dummy_value()

    return types.none(types.UniTuple(types.int64, 4), types.UniTuple(_QUAD, 4)), emit


@inlined
def float_at(address: int, index: int) -> float:
    value: float = view(address + 8 * index, 1, np.float64)[0]
    return value
