"""One pool of threads, and the fixed split of work that makes results repeatable."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MORSEL = 1 << 19
"""Rows per kernel call. Between calls a thread can grow its tables or be interrupted."""
ROWS_PER_THREAD = 1 << 16
"""Under this many rows, waking a thread costs more than it saves."""

_single: ContextVar[bool] = ContextVar("single", default=False)
_cancelled: ContextVar[Sequence[bool]] = ContextVar("cancelled", default=())
_pool: ThreadPoolExecutor


def _start_pool() -> None:
    global _pool
    # Threads start on demand, so this is only a ceiling.
    _pool = ThreadPoolExecutor(max_workers=256, thread_name_prefix="r2frame")


_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)  # a child inherits no threads


def thread_count() -> int:
    if _single.get():
        return 1
    setting = os.environ.get("R2FRAME_THREADS", "").strip()
    if not setting:
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
    if not setting.isdecimal() or int(setting) < 1:
        raise ValueError(f"R2FRAME_THREADS must be a whole number from 1, not {setting!r}.")
    return int(setting)


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep work on the calling thread, where the cores are already shared out."""
    token = _single.set(True)
    try:
        yield
    finally:
        _single.reset(token)


@dataclass(slots=True)
class Span:
    """One thread's share of the rows or groups."""

    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def morsels(self, size: int = MORSEL) -> Iterator[tuple[int, int]]:
        for start in range(self.start, self.stop, size):
            if _cancelled.get():
                raise CancelledError
            yield start, min(start + size, self.stop)


def split(size: int, cost: float = 1) -> list[Span]:
    """Share out `size` items, each as much work as `cost` rows."""
    parts = min(thread_count(), size, int(size * cost) // ROWS_PER_THREAD)
    if parts <= 1:
        return [Span(0, size)]
    return [Span(size * part // parts, size * (part + 1) // parts) for part in range(parts)]


def run(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Do the first item here and the others in the pool. A task's own work stays on its thread.

    Tasks touch only numpy and numba: one that ran a polars query could deadlock.
    """
    if len(items) == 1 or _single.get():
        return [task(item) for item in items]
    cancelled: list[bool] = []

    def alone(item: Item) -> Result:
        with single_threaded():
            return task(item)

    def pooled(item: Item) -> Result:
        _cancelled.set(cancelled)
        return alone(item)

    try:
        futures = [_pool.submit(pooled, item) for item in items[1:]]
        return [alone(items[0]), *(future.result() for future in futures)]
    finally:
        cancelled.append(True)  # after Ctrl-C or an error, the others stop at their next morsel


def for_each_morsel(
    task: Callable[[int, int], object], size: int, cost: float = 1, morsel: int = 0
) -> None:
    """Call `task(start, stop)` over all of `size` independent items."""

    def work(span: Span) -> None:
        for start, stop in span.morsels(morsel or max(1, int(8 * MORSEL / cost))):
            task(start, stop)

    run(work, split(size, cost))
