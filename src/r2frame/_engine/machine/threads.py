"""One pool of threads, and the fixed split of work that makes results repeatable."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MORSEL = 1 << 19
"""Rows per kernel call. Between calls a thread can grow its tables or be interrupted."""
ROWS_PER_THREAD = 1 << 16
"""Under this many rows, waking a thread costs more than it saves."""
_CGROUP = Path("/sys/fs/cgroup")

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


@cache
def _cpu_quota(cgroup: Path) -> float:
    """The cores' worth of time that a container may use, under cgroup v2 or v1."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError):
            quota, period = " ".join((cgroup / name).read_text() for name in files).split()
            if quota.isdecimal():
                return int(quota) / int(period)
    return math.inf


def thread_count() -> int:
    if _single.get():
        return 1
    setting = os.environ.get("R2FRAME_THREADS", "").strip()
    if not setting:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return math.ceil(min(cores or 1, _cpu_quota(_CGROUP)))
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

    def morsels(self, cost: float = 1) -> Iterator[tuple[int, int]]:
        size = max(1, int(MORSEL / cost))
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
    """Share out items among threads, this one included. None is at work when this ends.

    Tasks touch only numpy and kernels: one that ran a polars query could deadlock.
    """
    if len(items) == 1 or _single.get():
        return [task(item) for item in items]
    waiting, errors = iter(list(enumerate(items))), []
    results: list[Any] = [None] * len(items)
    cancelled: list[bool] = []

    def work() -> None:
        token, single = _cancelled.set(cancelled), _single.set(True)
        try:
            for at, item in waiting:
                results[at] = task(item)
        except BaseException as error:
            errors.append(error)
            cancelled.append(True)  # the others stop at their next morsel
        finally:
            _cancelled.reset(token)
            _single.reset(single)

    futures: list[Future[None]] = []
    try:
        with suppress(RuntimeError):  # at exit the pool takes no work, and this thread does all
            futures.extend(_pool.submit(work) for _ in items[1 : thread_count()])
        work()
        wait(futures)
    except BaseException:  # Ctrl-C
        cancelled.append(True)
        wait(futures)
        raise
    if errors:
        try:
            raise errors[0]
        finally:
            errors.clear()  # a cycle through the traceback would keep the tasks' arrays
    return results


def for_each_morsel(task: Callable[[int, int], Result], size: int, cost: float = 1) -> list[Result]:
    """The results of `task(start, stop)` over all of `size` independent items."""
    if size * cost < ROWS_PER_THREAD:
        return [task(0, size)]
    shares = run(
        lambda span: [task(*ends) for ends in span.morsels(max(cost, 1) / 8)], split(size, cost)
    )
    return [result for share in shares for result in share]
