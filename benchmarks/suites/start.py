"""What a new process pays before its first answers."""

import compileall
import subprocess
import sys
from functools import partial

import r2frame
from benchmarks.agreement import same_r2
from benchmarks.contest import Contest
from benchmarks.data import HOSTS, grouping
from benchmarks.isolated import first_call, in_new_process

ROWS = 1_000
FRAME = """
import random, {host}
random.seed({seed})
rows = range({rows})
y = [random.gauss(0, 1) for _ in rows]
p, q = ([value + random.gauss(0, 0.3) for value in y] for _ in range(2))
g, month = ["abc"[i % 3] for i in rows], [i // 250 for i in rows]
df = {host}.DataFrame(dict(g=g, month=month, y=y, p=p, q=q))
"""
SCORE = """
import r2frame
print(*df.r2.score("y", "p", by="g")["r2"])
"""
TOUR = """
df.r2.report("y", "p", by="g")
df.r2.pooled("y", "p", by="g")
df.r2.compare("y", ["p", "q"], by="g")
df.r2.check("y", "p", by="g", at_least=0.5)
df.r2.rolling("y", "p", by="g", window=20)
fit = df.r2.fit("y", ["p", "q"], by="g")
fit.summary(), fit.coefficients(), fit.predict(df)
for verb, keywords in dict(
    tally=dict(by="g"), slices=dict(over=["g", "q"]), drift=dict(period="month", by="g")
).items():
    if hasattr(df.r2, verb):  # An older version tours the verbs that it has.
        getattr(df.r2, verb)("y", "p", **keywords)
"""
SCIKIT_LEARN = """
from sklearn.metrics import r2_score
for _, rows in sorted(df.{group_by}("g"), key=lambda pair: pair[0]):
    print(r2_score(rows["y"], rows["p"]))
"""
GROUP_BY = {"pandas": "groupby", "polars": "group_by"}


def launch(options):
    compileall.compile_dir(r2frame.__path__[0], quiet=1)  # as pip does, and did for the rival
    for label, script in {
        "import and a first score by a string key": SCORE,
        "the same, then every verb once": SCORE + TOUR,
    }.items():
        for host in HOSTS:
            yield f"{label}, {ROWS:,} rows", partial(_launch, options, host, script)


def first_calls(options):
    for verb, columns, noun, groups in [
        ("score", 300, "models", 10),
        ("report", 300, "models", 10),
        ("compare", 300, "models", 10),
        ("fit", 300, "predictors", 0),
    ]:
        call = in_new_process(first_call, verb, ROWS, options.seed, groups, columns)
        label = f"{verb}, {columns} {noun}, {ROWS:,} rows, {grouping(groups)}"
        yield label, partial(Contest, {"polars": call}, once=True)


def _launch(options, host, script):
    frame = FRAME.format(host=host, seed=options.seed, rows=ROWS)
    rival = partial(_run, frame + SCIKIT_LEARN.format(group_by=GROUP_BY[host]))
    return Contest({host: partial(_run, frame + script)}, lambda: {"scikit-learn": rival}, same_r2)


def _run(script):
    return [float(word) for word in subprocess.check_output([sys.executable, "-c", script]).split()]
