"""The main job, from an installed package with only the named frame library beside it."""

import math
import sys
from importlib import import_module
from importlib.util import find_spec

import r2frame

(other,) = {"pandas", "polars"} - {sys.argv[1]}
assert find_spec(other) is None, f"{other} is installed too"
assert r2frame.__file__.startswith(sys.prefix), "this is not the installed package"

frame = import_module(sys.argv[1]).DataFrame(
    {"g": ["a", "a", None, None], "y": [1, 3, 2, 6], "p": [1, 2, 5, 3]}
)
scores = frame.r2.score("y", "p", by="g")
assert scores["r2"].to_list() == [1 / 2, -5 / 4], scores
assert math.isclose(frame.r2.fit("y", "p").summary()["r2"][0], 8 / 245)
print(f"r2frame works with {sys.argv[1]} alone")
