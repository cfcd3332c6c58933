"""Variables, conditions and loops in a kernel."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from r2frame._engine.jit.values import POINTER, Value, writing


def stack_slot(kind: Any) -> Any:
    code = writing.code
    with code.goto_block(code.function.entry_basic_block):
        slot = code.alloca(kind)
    slot.type, slot.align = POINTER, 32  # as a vector needs
    return slot


class Variable:
    """A value that changes from one turn of a loop to the next."""

    def __init__(self, first: Any) -> None:
        self._type = Value.of(first).ir.type
        self._slot = stack_slot(self._type)
        self.value = first

    @property
    def value(self) -> Any:
        return Value(writing.code.load(self._slot, typ=self._type))

    @value.setter
    def value(self, new: Any) -> None:
        writing.code.store(Value.of(new).ir, self._slot)


def when(condition: Any, likely: bool | None = None) -> AbstractContextManager[Any]:
    block: AbstractContextManager[Any] = writing.code.if_then(Value.of(condition).ir, likely)
    return block


@contextmanager
def loop() -> Iterator[Callable[..., None]]:
    """Repeat a block. It gets `leave`, a function that ends the loop if a condition holds."""
    code = writing.code
    head, end = code.append_basic_block(), code.append_basic_block()

    def leave(condition: Any = True, likely: bool | None = None) -> None:
        with when(condition, likely):
            code.branch(end)

    code.branch(head)
    code.position_at_end(head)
    yield leave
    code.branch(head)
    code.position_at_end(end)


def each(start: Any, stop: Any, step: int = 1) -> Iterator[Value]:
    """As `range`, but the body of the `for` is written once, and repeats in the kernel."""
    index = Variable(start)
    with loop() as leave:
        leave(index.value >= stop)
        yield index.value
        index.value += step


def finish(result: Any) -> None:
    """Return an integer from the kernel, as the last thing in a `when`."""
    writing.code.ret(Value.of(result).ir)
