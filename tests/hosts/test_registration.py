"""`import r2frame` adds `.r2`, and changes nothing else."""

import gc
import pickle
import weakref

import dask.dataframe as dd
import pandas as pd
import polars as pl
import pytest

from r2frame import R2
from tests.hosts.processes import run

HOSTS = "import pandas as pd, polars as pl, dask.dataframe as dd"
ALONE = """import r2frame, sys
loaded = {"pandas", "polars", "dask", "llvmlite", "pyarrow", "numpy"} & set(sys.modules)
assert not loaded, loaded"""
USE = """
frame = pd.DataFrame({"y": [1, 3]})
other = pl.DataFrame({"y": [1, 3]})
groupbys = frame.groupby("y"), other.group_by("y")
for host in frame, dd.from_pandas(frame), other, other.lazy(), *groupbys:
    assert type(host.r2) is r2frame.R2
assert type(pl.col("y").r2) is r2frame.R2Expr
"""


@pytest.mark.parametrize(
    "imports", [[ALONE, HOSTS], [HOSTS, "import r2frame"]], ids=["before", "after"]
)
def test_import_order(imports):
    run("\n".join([*imports, USE]))


def test_a_polars_program_never_imports_pandas():
    run("""
        import sys, polars as pl, r2frame
        frame = pl.DataFrame({"y": [1, 3, None], "p": [1.0, 2, 3], "g": ["a", "a" * 200, None]})
        frame = frame.with_columns(
            c=pl.col("g").cast(pl.Categorical),
            d=pl.col("y").cast(pl.Decimal(30, 25)),
            s=pl.struct("y", "g"),
        )
        frame.r2.score("d", ["y", "p"], by=["g", "c", "d", "s", "p"], baseline=1)
        frame.lazy().r2.score("y", "p", by="c").collect()
        frame.group_by("g").agg(pl.col("y").r2.score("p"))
        r2frame.score(frame["y"], [1, 2, None])
        assert "pandas" not in sys.modules
    """)


@pytest.fixture
def frame():
    return pd.DataFrame({"g": [0, 0], "r2": [1, 3], "p": [1, 2]})


@pytest.mark.parametrize("wrap", [lambda frame: frame, dd.from_pandas], ids=["pandas", "dask"])
def test_a_column_named_r2_stays_that_column(frame, wrap):
    frame = wrap(frame)
    assert list(frame.r2) == [1, 3]
    assert list(frame.groupby("g").r2.sum()) == [4]
    assert list(R2(frame).score("r2", ["p"]).r2) == [0.5]
    frame.r2 = frame.p * 2
    assert list(frame["r2"]) == list(frame.r2) == [2, 4]


def test_rows_and_column_levels_named_r2(frame):
    assert frame.apply(lambda row: row.r2, axis=1).tolist() == [1, 3]
    assert not hasattr(frame["p"], "r2")
    assert list(pd.concat({"r2": frame}, axis=1).r2.columns) == ["g", "r2", "p"]


@pytest.mark.parametrize("library", [pd, pl])
def test_an_attribute_named_r2_stays_that_attribute(library):
    frame = library.DataFrame({"y": [1]})
    frame.r2 = 0.5
    assert (frame.r2, list(frame.columns)) == (0.5, ["y"])
    del frame.r2
    assert isinstance(frame.r2, R2)


def test_pandas_still_warns_that_an_attribute_makes_no_column():
    with pytest.warns(UserWarning, match="doesn't allow columns to be created"):
        pd.DataFrame({"y": [1]}).r2 = [0.5]


def test_looking_at_a_groupby_never_raises():
    frame = pl.DataFrame({"g": [0]})
    assert hasattr(frame.group_by("g").having(pl.len() > 1), "r2")


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_is_freed_at_once_and_still_pickles(library):
    frame = library.DataFrame({"g": [0, 0], "y": [1, 3]})
    frame.r2.score("y", "y", by="g")
    assert pickle.loads(pickle.dumps(frame)).equals(frame)
    gc.disable()
    try:
        watched = weakref.ref(frame)
        del frame
        assert watched() is None
    finally:
        gc.enable()
