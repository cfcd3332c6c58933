"""The engine's ways for large inputs, on small ones."""

import os
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from r2frame._engine.keys import strategies
from r2frame._engine.machine import threads

PARTITIONS = {"SHARED_CACHE_BYTES": 0, "_FILLING": 1e9, "_LEAST_RUN": 1e9}
IN_WAVES = PARTITIONS | {"_WAVE_BYTES": 1 << 17, "_COPIES_PER_TABLE": 0}
WAYS = {"as chosen": {}, "partitions": PARTITIONS, "partitions in waves": IN_WAVES}


@contextmanager
def forced(count, way="as chosen", rows_per_thread=threads.ROWS_PER_THREAD):
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, R2FRAME_THREADS=str(count)))
        stack.enter_context(patch.object(threads, "ROWS_PER_THREAD", rows_per_thread))
        for name, value in WAYS[way].items():
            stack.enter_context(patch.object(strategies, name, value))
        yield
