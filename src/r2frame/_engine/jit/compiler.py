"""Compile a kernel for the arguments that it is called with, and keep the recent ones."""

import ctypes
import logging
import os
import struct
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import count
from operator import attrgetter
from typing import Any, ClassVar, dataclass_transform

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numpy import ndarray
from numpy.typing import NDArray

from r2frame._engine.jit.memory import OUT_OF_BOUNDS, Buffer
from r2frame._engine.jit.values import INT, Value, writing

Array = NDArray[Any]
Items = Any
"""In a `Bundle`: an array, which is a `Buffer` in a kernel."""
Integer = Any
"""In a `Bundle`: an `int`, which is a `Value` in a kernel."""

_KEPT = 512
_ADDRESS_OFFSET = object.__basicsize__
"""numpy's ABI has the address of an array's data first after the object's header."""
_CHECKED = os.environ.get("R2FRAME_CHECK_BOUNDS") == "1"
_log = logging.getLogger("r2frame.kernels")
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit a compilation that is half done
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@dataclass_transform(field_specifiers=(field,))
class Bundle:
    """A subclass is a dataclass, of two fields or more, that a kernel takes as one argument.

    It gets the fields as it would get separate arguments, and can call the methods.
    """

    _fields: ClassVar[Callable[["Bundle"], tuple[Any, ...]]]

    def __init_subclass__(cls) -> None:
        made: Any = dataclass(eq=False, repr=False)(cls)
        cls._fields = attrgetter(*made.__match_args__)


@cache
def target() -> tuple[str, str, str]:
    """This machine's triple, CPU and features."""
    try:
        llvm.check_jit_execution()
    except OSError as error:
        raise OSError(
            error.errno,
            "r2frame compiles its loops as it runs, and this process may not make memory "
            "executable. Allow that: under systemd, set MemoryDenyWriteExecute=no; under SELinux, "
            "allow execmem.",
        ) from None
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def _kinds(arguments: Iterable[Any], numbers: list[int]) -> tuple[Any, ...]:
    """What a kernel is compiled for. What it reads only when it runs is added to `numbers`."""
    kinds = []
    for argument in arguments:
        if type(argument) is int:
            numbers.append(argument)
            argument = int
        elif isinstance(argument, ndarray):
            if not argument.flags.c_contiguous:
                raise ValueError("Kernels need contiguous arrays.")
            numbers += (id(argument), argument.nbytes)
            argument = argument.dtype
        elif isinstance(argument, Bundle):
            bundle: Any = type(argument)
            argument = Bundle, bundle, _kinds(bundle._fields(argument), numbers)
        kinds.append(argument)
    return tuple(kinds)


def _symbolic(kind: Any, next_number: Callable[[], Value]) -> Any:
    """An argument of one of those kinds, as the kernel gets it."""
    if kind is int:
        return next_number()
    if isinstance(kind, np.dtype):
        header = Buffer.at(next_number() + _ADDRESS_OFFSET, 8, np.int64)
        return Buffer.at(header[0], next_number(), kind)
    if type(kind) is tuple and kind and kind[0] is Bundle:
        return kind[1](*(_symbolic(field, next_number) for field in kind[2]))
    return kind


def write(function: Callable[..., Any], signature: tuple[Any, ...]) -> str:
    """Run a kernel on symbolic arguments, which it reads from one array, and return its IR."""
    triple, _, features = target()
    body = ir.Function(ir.Module(), ir.FunctionType(INT, [INT]), "kernel")
    # Without the second, which llvmlite does not list, loops would become calls of memset.
    set.update(body.attributes, ["nounwind", '"no-builtins"'])
    entry, code = body.append_basic_block(), ir.IRBuilder(body.append_basic_block())
    ir.IRBuilder(entry).branch(code.block)
    writing.code, writing.checked = code, False
    writing.has_fma = "+fma" in features.split(",") or triple.startswith(("arm64", "aarch64"))
    packed, places = Buffer.at(Value(body.args[0]), 0, np.int64), count()
    names, kinds = signature
    arguments = [_symbolic(kind, lambda: packed[next(places)]) for kind in kinds]
    positional = len(arguments) - len(names)
    writing.checked = _CHECKED
    result = function(
        *arguments[:positional], **dict(zip(names, arguments[positional:], strict=True))
    )
    code.ret(Value.of(0 if result is None else result).ir)
    return str(body.module)


def _machine(triple: str, cpu: str = "", features: str = "") -> Any:
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=1, jit=True)


def _pass_builder(machine: Any) -> Any:
    return llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))


@cache
def _toolchain(*target: str) -> tuple[Any, dict[bool, Any]]:
    """A machine, and passes by whether they are light."""
    machine, light = _machine(*target), llvm.create_new_function_pass_manager()
    light.add_sroa_pass()
    light.add_instruction_combine_pass()
    light.add_simplify_cfg_pass()
    light.add_loop_rotate_pass()
    return machine, {False: _pass_builder(machine).getFunctionPassManager(), True: light}


def _object_code(name: str, source: str, is_light: bool) -> bytes:
    machine, passes = _toolchain(*target())
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = target()[0], str(machine.target_data)
        # Each run adds its callbacks to the builder, so each gets a new one.
        passes[is_light].run(module.get_function("kernel"), _pass_builder(machine))
        _log.debug("%s:\n%s", name, module)
        code: bytes = machine.emit_object(module)
    return code


class _Compiled:
    """Machine code, which is freed with this object."""

    def __init__(self, code: bytes, holds_gil: bool) -> None:
        # An engine that has compiled nothing itself is small: it only loads the code.
        empty = llvm.parse_assembly("")
        self._engine = llvm.create_mcjit_compiler(empty, _machine(target()[0]))
        self._engine.remove_module(empty)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        prototype = ctypes.PYFUNCTYPE if holds_gil else ctypes.CFUNCTYPE
        self.run = prototype(ctypes.c_int64, ctypes.c_char_p)(
            self._engine.get_function_address("kernel")
        )


@dataclass(frozen=True, eq=False)
class _Kernel:
    function: Callable[..., Any]
    holds_gil: bool = False
    is_light: bool = False

    def __call__(self, /, *arguments: Any, **named: Any) -> int:
        numbers: list[int] = []
        kinds = _kinds((*arguments, *named.values()), numbers)
        with _lock:
            compiled = _compile(self, (tuple(named), kinds))
        result: int = compiled.run(struct.pack(f"{len(numbers)}q", *numbers))
        if result == OUT_OF_BOUNDS:
            raise IndexError(f"The kernel {self.function.__name__} reached outside a buffer.")
        return result

    def object_code(self, signature: tuple[Any, ...]) -> bytes:
        return _object_code(self.function.__name__, write(self.function, signature), self.is_light)


@lru_cache(_KEPT)
def _compile(kernel: _Kernel, signature: tuple[Any, ...]) -> _Compiled:
    return _Compiled(kernel.object_code(signature), kernel.holds_gil)


def address(array: Array) -> int:
    """As `array.ctypes.data`, five times faster."""
    return ctypes.c_ssize_t.from_address(id(array) + _ADDRESS_OFFSET).value


def kernel(function: Callable[..., Any]) -> Callable[..., int]:
    """Make a function run as machine code, without the GIL.

    It gets each array as a flat `Buffer`, each `int` as a `Value`, and a `Bundle` field by field.
    Any other argument is a hashable constant, which it gets as it is and is compiled anew for.
    It may return an integer.
    """
    return _Kernel(function)


def light_kernel(function: Callable[..., Any]) -> Callable[..., int]:
    """A kernel that compiles in two thirds of the time. For those that seldom see every row."""
    return _Kernel(function, is_light=True)


def interpreter_kernel(function: Callable[..., Any]) -> Callable[..., int]:
    """A kernel that holds the GIL, so that it can call Python's C functions."""
    return _Kernel(function, holds_gil=True)
