"""Measurements that run in a new process, where earlier workloads cannot hide their memory."""

import threading
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import psutil
import pyarrow as pa

from benchmarks.data import generate
from benchmarks.timing import best_ms, timed
from r2frame import R2

STREAM_REPEATS = 500
STREAM_BATCH_ROWS = 2**18


def in_new_process(function, *args):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def score_frame(rows, seed, groups, host):
    """The best time in ms, and the peak MB that a first call adds to the loaded frame."""
    frame = getattr(generate(rows, seed, groups), host)
    _score(frame.head(rows // 100))  # Loads the kernels, which are not the data's cost.
    pa.default_memory_pool().release_unused()  # Or the call could reuse it unseen.
    before = _resident_mb()
    peak, _ = _with_peak_mb(partial(_score, frame))
    return best_ms(partial(_score, frame)), peak - before


def score_stream(block_rows, seed, groups, rival):
    """The process's peak MB, the time in ms and the scores, for a block repeated many times."""
    data = generate(block_rows, seed, groups)
    consume = _score
    if rival:  # Imported here to keep the rivals' libraries out of our process.
        from benchmarks.rivals.score import DATABASE, duckdb_sql

        def consume(reader):
            return duckdb_sql(data, DATABASE.from_arrow(reader))

    def stream(repeats):
        # Each batch is a new copy, so a consumer that held on to batches would show it.
        batches = data.arrow.to_batches(STREAM_BATCH_ROWS) * repeats
        copies = (pa.concat_batches([batch]) for batch in batches)
        return pa.RecordBatchReader.from_batches(data.arrow.schema, copies)

    consume(stream(1))
    peak, (ms, scores) = _with_peak_mb(lambda: timed(lambda: consume(stream(STREAM_REPEATS))))
    return peak, ms, scores


def _score(source):
    return R2(source).score("y", "p0", by="g")


def _resident_mb():
    return psutil.Process().memory_info().rss / 1e6


def _with_peak_mb(call):
    """Sampled, because the system's own high-water mark includes making the data."""
    samples, done = [_resident_mb()], threading.Event()

    def watch():
        while not done.wait(0.002):
            samples.append(_resident_mb())

    threading.Thread(target=watch, daemon=True).start()
    try:
        answer = call()
    finally:
        done.set()
    return max(*samples, _resident_mb()), answer
