"""A model of more cores than the machine has.

r2frame's parallel steps run their tasks one by one. A step's *span* is the longer of its slowest
task and of their sum over the threads, and all time outside such steps counts in full. A rival with
a pool of threads is granted perfect scaling of all its CPU time. The model ignores memory bandwidth
and the GIL.
"""

import os
from time import perf_counter, process_time
from typing import NamedTuple
from unittest.mock import patch


class Modelled(NamedTuple):
    """In milliseconds."""

    span: float
    work: float
    answer: object = None


def ours(call, threads):
    from r2frame._engine.machine import threads as engine  # which a previous version may lack

    saved = 0

    def one_by_one(task, items):
        nonlocal saved
        results, times = [], []
        with engine.single_threaded():
            for item in items:
                start = perf_counter()
                results.append(task(item))
                times.append(perf_counter() - start)
        saved += sum(times) - max(*times, sum(times) / threads)
        return results

    with (
        patch.object(engine, "_share_out", one_by_one),
        patch.dict(os.environ, R2FRAME_THREADS=str(threads)),
    ):
        start = perf_counter()
        answer = call()
        work = perf_counter() - start
    return Modelled(1e3 * (work - saved), 1e3 * work, answer)


def rival(call, threads):
    """`threads` is the size of its pool."""
    start = process_time()
    answer = call()
    work = 1e3 * (process_time() - start)
    return Modelled(work / threads, work, answer)
