"""Memory as a kernel sees it. In the checking mode, every load and store tests its bounds."""

import ctypes
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.binding import add_symbol

from r2frame._engine.jit.control import finish, stack_slot, when
from r2frame._engine.jit.values import FLOAT, INT, POINTER, Value, declared_call, shaped, writing

OUT_OF_BOUNDS = -(2**63)
"""What a kernel returns in place of touching memory that is not its own."""
_BYTE = ir.IntType(8)


@dataclass(frozen=True, slots=True)
class Buffer:
    """Items of a numpy type, which load as 64-bit values."""

    pointer: Any
    dtype: np.dtype[Any]
    low: Value
    high: Value
    """The addresses where the whole allocation starts and ends."""

    @staticmethod
    def at(address: Value, n_bytes: Any, dtype: Any) -> "Buffer":
        pointer = writing.code.inttoptr(address.ir, POINTER)
        return Buffer(pointer, np.dtype(dtype), address, address + n_bytes)

    @staticmethod
    def local(size: int, dtype: Any = np.float64) -> "Buffer":
        """On the stack. It lives in registers if all its indices are constants."""
        n_bytes, code = size * np.dtype(dtype).itemsize, writing.code
        slot = stack_slot(ir.ArrayType(INT, -(-n_bytes // 8)))
        address = Value(code.ptrtoint(slot, INT)) if writing.checked else Value(0)
        return Buffer(slot, np.dtype(dtype), address, address + n_bytes)

    @staticmethod
    def constant(content: bytes) -> "Buffer":
        module, kind = writing.code.module, ir.ArrayType(_BYTE, len(content))
        stored = ir.GlobalVariable(module, kind, module.get_unique_name("constant"))
        stored.initializer, stored.global_constant = kind(bytearray(content)), True
        stored.type = POINTER
        return Buffer.at(Value(writing.code.ptrtoint(stored, INT)), len(content), np.uint8)

    @property
    def address(self) -> Value:
        return Value(writing.code.ptrtoint(self.pointer, INT))

    @property
    def size(self) -> Value:
        """The items from here to the end."""
        return (self.high - self.address) >> (self.dtype.itemsize.bit_length() - 1)

    def view(self, dtype: Any) -> "Buffer":
        return replace(self, dtype=np.dtype(dtype))

    def after(self, index: Any) -> "Buffer":
        offset = Value.of(index * self.dtype.itemsize)
        pointer = writing.code.gep(self.pointer, [offset.ir], source_etype=_BYTE)
        return Buffer(pointer, self.dtype, self.low, self.high)

    def _item(self) -> Any:
        if self.dtype.kind == "f":
            return FLOAT if self.dtype.itemsize == 8 else ir.FloatType()
        return ir.IntType(8 * self.dtype.itemsize)

    def _place(self, index: Any, lanes: int) -> Any:
        place = self.after(index)
        if writing.checked:
            end = place.address + lanes * self.dtype.itemsize
            with when((place.address < self.low) | (end > self.high)):
                finish(OUT_OF_BOUNDS)
        return place.pointer

    def load(self, index: Any, lanes: int = 1) -> Any:
        place, kind = self._place(index, lanes), self.dtype.kind
        value = Value(writing.code.load(place, align=1, typ=shaped(self._item(), lanes)))
        if self.dtype.itemsize == 8:
            return value
        if kind == "f":
            return value.convert("fpext", FLOAT)
        return value.convert("sext" if kind == "i" else "zext", INT)

    __getitem__ = load

    def __setitem__(self, index: Any, value: Any) -> None:
        """A vector fills adjacent items."""
        value = Value.of(value)
        if self.dtype.itemsize < 8:
            value = value.convert("trunc", self._item())
        writing.code.store(value.ir, self._place(index, value.lanes), align=1)

    def prefetch(self, index: Any) -> None:
        """Only a hint, so any index is safe."""
        options = [ir.IntType(32)(option) for option in (0, 3, 1)]
        declared_call("llvm.prefetch.p0", ir.VoidType(), [self.after(index).pointer, *options])

    def prefetch_all(self, items: int) -> None:
        """Each cache line of some items that start on a multiple of their own size."""
        line = 64 // self.dtype.itemsize
        for index in range(0, items, line):
            self.prefetch(index)
        if items > line and items % line:  # then they need not start a line
            self.prefetch(items - 1)


def call(name: str, *arguments: Value) -> Value:
    """Call one of Python's C functions whose arguments and result are integers or pointers."""
    add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
    return Value(declared_call(name, INT, [argument.ir for argument in arguments]))
