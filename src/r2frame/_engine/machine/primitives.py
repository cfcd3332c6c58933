"""The few machine operations that numba lacks, written as LLVM instructions."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from r2frame._engine.machine.jit import BLOCK


def primitive(function: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation by its LLVM instructions."""
    return cast(Callable[..., Any], intrinsic(function))


def build_array(
    context: Any, builder: Any, array_type: Any, pointer: Any, shape: Any, strides: Any = None
) -> Any:
    """Emit an array over memory that it does not own."""
    array = context.make_array(array_type)(context, builder)
    item = context.get_data_type(array_type.dtype)
    size = context.get_constant(types.intp, context.get_abi_sizeof(item))
    data = builder.bitcast(pointer, item.as_pointer())
    strides = [size] if strides is None else strides
    populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
    return array._getvalue()


@primitive
def view(_: Any, address: Any, size: Any, like: Any) -> Any:
    """The array at an address. `like` is a numpy type, or an array of the wanted type."""
    item = like.dtype if isinstance(like, types.Array) else like.instance_type
    result = types.Array(item, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.inttoptr(args[0], cgutils.voidptr_t)
        return build_array(context, builder, result, pointer, [args[1]])

    return result(types.int64, types.int64, like), emit


@primitive
def local_floats(_: Any) -> Any:
    """2 * BLOCK floats on the stack, which the compiler may keep in registers."""
    result = types.Array(types.float64, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            pointer = builder.alloca(ir.ArrayType(ir.DoubleType(), 2 * BLOCK))
        size = context.get_constant(types.intp, 2 * BLOCK)
        return build_array(context, builder, result, pointer, [size])

    return result(), emit


@primitive
def address_of(_: Any, array: Any) -> Any:
    """Where an array's first item is."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.ptrtoint(data, ir.IntType(64))

    return types.int64(array), emit


@primitive
def call(_: Any, address: Any, arguments: Any) -> Any:
    """Call a `routine` with a tuple of integers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * len(arguments))
        function = builder.inttoptr(args[0], kind.as_pointer())
        return builder.call(function, cgutils.unpack_tuple(builder, args[1]))

    return types.int64(types.int64, types.UniTuple(types.int64, len(arguments))), emit


@primitive
def unaligned_word(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], ir.IntType(64).as_pointer()), align=1)

    return types.uint64(types.int64), emit


@primitive
def byte_swap(_: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda context, builder, signature, args: builder.bswap(
        *args
    )


@primitive
def prefetch(_: Any, address: Any) -> Any:
    """Start to load the cache line at an address. An invalid address does no harm."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        pointer = builder.inttoptr(args[0], cgutils.voidptr_t)
        builder.call(function, [pointer, flag(0), flag(3), flag(1)])
        return context.get_dummy_value()

    return types.none(types.int64), emit


@primitive
def unlikely(_: Any, condition: Any) -> Any:
    """The condition, with a hint to keep the code that it guards out of the way."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bit = ir.IntType(1)
        kind = ir.FunctionType(bit, [bit, bit])
        expect = cgutils.get_or_insert_function(builder.module, kind, "llvm.expect.i1")
        return builder.call(expect, [args[0], bit(0)])

    return types.boolean(types.boolean), emit


@primitive
def keep_scalar(_: Any) -> Any:
    """Do nothing, in a way that stops a short loop from getting SIMD's set-up costs."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        return context.get_dummy_value()

    return types.none(), emit


@primitive
def fused_multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c with one rounding."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fma(*args)

    return types.float64(types.float64, types.float64, types.float64), emit
