"""A new process that scores three rows by a string key, from launch to exit."""

import os
import subprocess
import sys
from functools import partial
from tempfile import TemporaryDirectory

from benchmarks.agreement import same_r2
from benchmarks.data import HOSTS
from benchmarks.timing import race

FRAME = """
import {host}
df = {host}.DataFrame(dict(g=["a"] * 3, y=[175.0, 172.0, 155.0], p=[171.19, 175.04, 155.76]))
"""
OURS = """
import r2frame
print(df.r2.score("y", "p", by="g")["r2"][0])
"""
SCIKIT_LEARN = """
from sklearn.metrics import r2_score
for _, rows in df.{group_by}("g"):
    print(r2_score(rows["y"], rows["p"]))
"""
GROUP_BY = {"pandas": "groupby", "polars": "group_by"}


def workloads(options):
    yield "numba's cache warm", partial(_run, launch=_launch)
    yield "numba's cache empty", partial(_run, launch=_launch_uncached)


def _run(options, launch):
    for host in HOSTS:
        frame = FRAME.format(host=host)
        rival = partial(_launch, frame + SCIKIT_LEARN.format(group_by=GROUP_BY[host]))
        ours = {host: partial(launch, frame + OURS)}
        yield from race(options, ours, {"scikit-learn": rival}, same_r2)


def _launch(script, **variables):
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | variables)
    return [float(output)]


def _launch_uncached(script):
    with TemporaryDirectory() as cache:
        return _launch(script, NUMBA_CACHE_DIR=cache)
