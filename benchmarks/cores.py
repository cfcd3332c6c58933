"""A model of more cores than the machine has.

r2frame's parallel steps run their tasks one by one. A step's *span* is the longer of its slowest
task and of their sum over the threads, and all time outside such steps counts in full. A rival with
a pool of threads is granted perfect scaling of all its CPU time. The model ignores memory bandwidth
and the GIL.
"""

import os
from time import perf_counter, process_time, thread_time
from typing import NamedTuple
from unittest.mock import patch


class Modelled(NamedTuple):
    """In milliseconds."""

    span: float
    work: float
    answer: object = None


def ours(call, threads):
    from r2frame._engine.machine import threads as engine  # which a previous version may lack

    steps = []  # each one's time on the clock, and its tasks' CPU times

    def one_by_one(task, items):
        began, results, times = perf_counter(), [], []
        with engine.single_threaded():
            for item in items:
                start = thread_time()
                results.append(task(item))
                times.append(thread_time() - start)
        steps.append((perf_counter() - began, times))
        return results

    with (
        patch.object(engine, "_share_out", one_by_one),
        patch.dict(os.environ, R2FRAME_THREADS=str(threads)),
    ):
        start = perf_counter()
        answer = call()
        outside = perf_counter() - start - sum(elapsed for elapsed, _ in steps)
    span = outside + sum(max(*times, sum(times) / threads) for _, times in steps)
    work = outside + sum(sum(times) for _, times in steps)
    return Modelled(1e3 * span, 1e3 * work, answer)


def rival(call, threads):
    """`threads` is the size of its pool."""
    start = process_time()
    answer = call()
    work = 1e3 * (process_time() - start)
    return Modelled(work / threads, work, answer)
