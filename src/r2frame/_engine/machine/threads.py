"""One pool of threads, and the fixed split of work that makes results repeatable."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Condition
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MORSEL = 1 << 19
"""Rows per kernel call. Between calls a thread can grow its tables or be interrupted."""
ROWS_PER_THREAD = 1 << 16
"""Under this many rows, waking a thread costs more than it saves."""
_CGROUP = Path("/sys/fs/cgroup")

_single: ContextVar[bool] = ContextVar("single", default=False)
_cancelled: ContextVar[Sequence[BaseException]] = ContextVar("cancelled", default=())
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

    def cut(self, parts: int) -> list["Span"]:
        ends = [self.start + len(self) * part // parts for part in range(parts + 1)]
        return list(map(Span, ends, ends[1:]))

    def morsels(self, cost: float = 1) -> Iterator[tuple[int, int]]:
        size = max(1, int(MORSEL / cost))
        for start in range(self.start, self.stop, size):
            if _cancelled.get():
                raise CancelledError
            yield start, min(start + size, self.stop)


def split(size: int, cost: float = 1) -> list[Span]:
    """Share out `size` items, each as much work as `cost` rows."""
    parts = min(thread_count(), size, int(size * cost) // ROWS_PER_THREAD)
    return Span(0, size).cut(parts) if parts > 1 else [Span(0, size)]


class _Job:
    """Items that threads take one by one. The pool may start a helper late, or never."""

    def __init__(self, task: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self._task: Any = task
        self._waiting = deque(enumerate(items))
        self._results: list[Any] = [None] * len(items)
        self._errors: list[BaseException] = []
        self._helpers, self._is_open, self._changed = 0, True, Condition()

    def work(self) -> None:
        cancelled, single = _cancelled.set(self._errors), _single.set(True)
        try:
            while not self._errors:
                with self._changed:
                    if not self._waiting:
                        return
                    at, item = self._waiting.popleft()
                self._results[at] = self._task(item)
        except BaseException as error:
            self._errors.append(error)  # the others stop at their next morsel
        finally:
            _cancelled.reset(cancelled)
            _single.reset(single)

    def help(self) -> None:
        with self._changed:
            if not self._is_open:
                return
            self._helpers += 1
        try:
            self.work()
        finally:
            with self._changed:
                self._helpers -= 1
                self._changed.notify()

    def close(self) -> list[Any]:
        """Wait for the helpers that began. One that is still queued must keep no data alive."""
        with self._changed:
            self._is_open = False
            while self._helpers:
                try:
                    self._changed.wait()
                except BaseException as error:  # Ctrl-C
                    self._errors.append(error)
        results, self._results, self._task = self._results, [], None
        self._waiting.clear()
        try:
            if self._errors:
                raise self._errors[0]
        finally:
            self._errors.clear()  # a cycle through the traceback would keep the tasks' arrays
        return results


def _share_out(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    job = _Job(task, items)
    try:
        # At exit, or at the system's limit on threads, those that there are do all the work.
        with suppress(RuntimeError):
            for _ in range(min(len(items), thread_count()) - 1):
                _pool.submit(job.help)
        job.work()
    finally:
        results = job.close()
    return results


def run(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Share out items among threads, this one included. None is at work when this ends.

    Tasks touch only numpy, Arrow and kernels: one that ran a polars query could deadlock.
    """
    if len(items) <= 1 or _single.get():
        return [task(item) for item in items]
    return _share_out(task, items)


def for_each_morsel(
    task: Callable[[int, int], Result], size: int, cost: float = 1, most: int = 8 * MORSEL
) -> list[Result]:
    """The results of `task(start, stop)` over all of `size` items, at `most` so many at a time."""
    if size * cost < ROWS_PER_THREAD and size <= most:
        return [task(0, size)]
    morsel_cost = max(cost / 8, MORSEL / most)
    shares = run(
        lambda span: [task(*ends) for ends in span.morsels(morsel_cost)], split(size, cost)
    )
    return [result for share in shares for result in share]
