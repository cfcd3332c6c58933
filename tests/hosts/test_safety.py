"""Callers' threads, fork, Ctrl-C and a read-only install."""

import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import r2frame
from r2frame._engine.machine.threads import Span
from tests.frames import accessor, columns
from tests.hosts.processes import run


def test_many_callers_at_once(eager, monkeypatch):
    monkeypatch.setenv("R2FRAME_THREADS", "2")
    rng, rows = np.random.default_rng(0), 140_000
    data = {f"p{k}": rng.random(rows) for k in range(4)}
    frame = eager({"g": rng.integers(0, 100, rows), "y": rng.random(rows), **data})

    def score(pred):
        return columns(accessor(frame).score("y", pred, by="g"))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(score, list(data) * 6)) == list(map(score, data)) * 6


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_fork():
    run(
        """
        import os, signal, warnings, numpy as np, r2frame
        y, p = np.random.default_rng(0).random((2, 300_000))
        expected = r2frame.score(y, p)
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        if not (child := os.fork()):
            signal.alarm(120)
            os._exit(r2frame.score(y, p) != expected)
        assert os.waitpid(child, 0)[1] == 0
        """,
        R2FRAME_THREADS="2",
    )


def test_ctrl_c_stops_every_thread_and_leaves_the_pool_usable(monkeypatch):
    monkeypatch.setenv("R2FRAME_THREADS", "2")
    morsels, finished = Span.morsels, []
    started, interrupted, stopped = (threading.Event() for _ in range(3))

    def interrupting(span, *size):
        if span.start == 0:  # the caller's own share
            assert started.wait(120)
            signal.raise_signal(signal.SIGINT)
        try:
            for morsel in morsels(span, *size):
                started.set()
                interrupted.wait(120)
                yield morsel
            finished.append(span)
        finally:
            stopped.set()

    y = np.arange(2e6)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(Span, "morsels", interrupting)
            with pytest.raises(KeyboardInterrupt):
                r2frame.score(y, y)
    finally:
        signal.signal(signal.SIGINT, previous)
        interrupted.set()
    assert stopped.wait(120)
    assert not finished
    assert r2frame.score(y, y) == 1


def test_no_writable_cache_directory(tmp_path):
    """Files stand where the directories would be: unlike permissions, that stops root too."""
    package, blocked = tmp_path / "r2frame", tmp_path / "file"
    shutil.copytree(r2frame.__path__[0], package, ignore=shutil.ignore_patterns("__pycache__"))
    for path in [
        blocked,
        *(init.with_name("__pycache__") for init in package.rglob("__init__.py")),
    ]:
        path.touch()
    run(
        f"""
        import r2frame
        assert r2frame.__path__ == [{str(package)!r}]
        assert r2frame.score([1, 3], [1, 2]) == 0.5
        """,
        PYTHONPATH=str(tmp_path),
        **dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(blocked)),
    )
    assert not list(tmp_path.rglob("*.nbi"))
