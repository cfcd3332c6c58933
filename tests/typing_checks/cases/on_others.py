from typing import assert_type

import dask.dataframe as dd
import pandas as pd
import polars as pl
from duckdb import DuckDBPyRelation
from matplotlib.figure import Figure

from r2frame import R2, Fit


def accepted(ddf: dd.DataFrame, relation: DuckDBPyRelation, df: pl.DataFrame) -> None:
    assert_type(R2(ddf).score("y", "p"), dd.DataFrame)
    assert_type(R2(ddf).fit("y", "x"), Fit[pd.DataFrame])
    assert_type(R2(ddf).fit("y", "x").predict(df), pl.Series)
    assert_type(R2(relation).score("y", "p"), float)
    assert_type(R2(relation).check("y", "p", at_least=0.5), DuckDBPyRelation)
    assert_type(R2(df).plot.fit("y", "p", x="x"), Figure)
