"""Measurements in a new process, where nothing is compiled yet and no memory waits for reuse."""

import os
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import psutil
import pyarrow as pa

from benchmarks.contest import Reading, measure
from benchmarks.data import generate, with_text_predictors
from r2frame import R2

WARM_UP_ROWS = 2_000


def in_new_process(function, *args):
    """A call that returns the Reading of `function(*args)`, which must be of this module."""

    def call():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(function, *args).result()

    return call


def first_call(verb, rows, seed, groups, columns):
    """The time of a verb's first call, with the imports already done by a plain score."""
    data = generate(rows, seed, groups, models=columns)
    verbs = R2(data.polars)
    verbs.score("y", "p0")
    call = partial(getattr(verbs, verb), "y", data.preds, by=data.by or None)
    return Reading(measure(call).value)


def score_memory(rows, seed, groups, threads=None):
    if threads:
        os.environ["R2FRAME_THREADS"] = str(threads)
    frame = generate(rows, seed, groups).polars
    _score(frame.head(WARM_UP_ROWS))
    return Reading(_extra_mb(partial(_score, frame)).value)


def stream_memory(rows, seed, groups, repeats, rival=False):
    data, consume = generate(rows, seed, groups), _score
    if rival:  # Imported here to keep the rivals' libraries out of our process.
        from benchmarks.rivals.score import scores

        consume = scores(data).on_stream
    consume(data.arrow.slice(0, WARM_UP_ROWS).to_reader())
    return _extra_mb(lambda: consume(data.stream(repeats)))


def fit_memory(rows, seed, layout, rival=None):
    data = with_text_predictors(rows, seed, **layout)

    def fit(frame):
        return R2(frame).fit("y", data.preds).coefficients()

    if rival:
        from benchmarks.rivals.dummies import DENSE

        fit = partial(DENSE[rival], data.preds)
    fit(data.pandas.head(WARM_UP_ROWS // 10))
    return _extra_mb(partial(fit, data.pandas))


def _score(source):
    return R2(source).score("y", "p0", by="g")


def _extra_mb(call):
    """The peak that a call adds, sampled: the system's own peak includes making the data."""
    pa.default_memory_pool().release_unused()  # Or the call could reuse it unseen.
    process, done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def watch():
        while not done.wait(0.001):
            samples.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        answer = call()
    finally:
        done.set()
    extra = max(*samples, process.memory_info().rss) - samples[0]
    return Reading(max(1, extra / 1e6), answer)  # Less than 1 MB is noise.
