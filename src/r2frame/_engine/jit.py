"""How kernels are compiled and cached, and the few machine operations that numba lacks."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, register_jitable
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

BLOCK = 1024
"""Rows that a kernel takes through all its stages at once, so that they stay in cache."""

# Kernels allocate nothing, so they can do without reference counts.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_DIGEST = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL."""
    # numba names its cache files after the function and misses changes to helpers in other
    # files; the digest of the whole engine makes any change a new name.
    function.__qualname__ += f"_{_DIGEST:08x}"
    try:
        return cast(Function, numba.njit(nogil=True, cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no writable cache directory
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def helper(function: Function, **options: Any) -> Function:
    """Compile a function that only kernels call."""
    counted = function.__annotations__["return"] is Array  # numba's condition for returning one
    options = {**_OPTIONS, "_nrt": counted, "fastmath": False, **options}
    return cast(Function, register_jitable(**options)(function))


def inlined(function: Function) -> Function:
    """A helper that is called once per row."""
    return helper(function, forceinline=True)


def reduction(function: Function) -> Function:
    """A helper whose sums may be reordered, which lets them run in SIMD lanes."""
    return helper(function, fastmath={"reassoc", "contract"})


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
def text_word(_: Any, address: Any) -> Any:
    """Eight bytes at any alignment, as an integer that sorts as they do."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.inttoptr(args[0], ir.IntType(64).as_pointer())
        return builder.bswap(builder.load(pointer, align=1))

    return types.uint64(types.int64), emit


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
def fused_multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c with one rounding."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fma(*args)

    return types.float64(types.float64, types.float64, types.float64), emit
