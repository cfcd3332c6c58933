"""Another version of r2frame, in a worker process that builds the same cells from the same seed.

This module must not import r2frame: the worker loads it before it knows where to look.
"""

import gc
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from pathlib import Path

from benchmarks.contest import Reading

_contest = None  # The worker's current one.


class Previous:
    def __init__(self, source):
        self._source = source.resolve()
        self._start()

    def build(self, suite, index, options):
        """Start to build a cell. Wait for the returned future before timing anything."""
        return self._worker.submit(_build, suite, index, options)

    def draw(self, host):
        """A Reading without its answer, or None if that version cannot run the cell."""
        try:
            return self._worker.submit(_draw, host).result()
        except BrokenProcessPool:
            self._start()
        except Exception as error:
            print(f"  previous version on {host}: {error!r:.100}", file=sys.stderr)
        return None

    def close(self):
        self._worker.shutdown()

    def _start(self):
        self._worker = ProcessPoolExecutor(1, get_context("spawn"))
        found = self._worker.submit(_load, str(self._source)).result()
        if not found.is_relative_to(self._source):
            sys.exit(f"The worker imported {found}, which is not in {self._source}.")


def _load(source):
    sys.path.insert(0, source)
    os.environ["PYTHONPATH"] = source  # For the cells that start a process.
    import r2frame

    return Path(r2frame.__file__)


def _build(suite, index, options):
    global _contest
    from benchmarks.suites import SUITES

    _contest = None
    gc.collect()
    _, build = list(SUITES[suite].cells(options))[index]
    _contest = build()


def _draw(host):
    if _contest is None:
        raise LookupError("it could not build this cell")
    return Reading(_contest.draw(_contest.ours[host]).value)
