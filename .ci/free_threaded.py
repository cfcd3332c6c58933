"""Threads, compiling and the copying of Python strings, on an interpreter without a GIL."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from r2frame._engine.machine.threads import run

os.environ["R2FRAME_THREADS"] = "8"
rng, rows = np.random.default_rng(0), 1_500_000
y, errors = rng.normal(size=(2, rows))
ids = rng.integers(0, 150_000, rows)
texts = pd.Series([f"{'é' * (key % 20)}{key % 999}" for key in ids.tolist()], dtype=object)
frame = pd.DataFrame({"y": y, "p": y + errors, "few": ids % 50, "many": ids << 30, "text": texts})


def check(key):
    found = frame.r2.score("y", "p", by=key)
    groups = frame.assign(loss=errors**2).groupby(key)
    expected = 1 - groups["loss"].mean() / groups["y"].var(ddof=0).replace(0, np.nan)
    assert found[key].tolist() == expected.index.tolist()
    np.testing.assert_allclose(found["r2"], expected, 1e-7, 1e-7)


done = []
run(done.append, range(500_000))
assert sorted(done) == list(range(500_000)), "each item must run once"
with ThreadPoolExecutor(3) as callers:
    list(callers.map(check, ["few", "many", "text"] * 5))
assert not sys._is_gil_enabled(), "a package turned the GIL on"
print("r2frame works without a GIL")
