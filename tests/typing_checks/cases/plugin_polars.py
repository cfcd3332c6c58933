from typing import assert_type

import polars as pl


def use(df: pl.DataFrame) -> None:
    assert_type(df.r2.score("y", "p"), float)
    assert_type(df.r2.tally("y", "p", by="g"), pl.DataFrame)
    assert_type(df.r2.fit("y", "x").summary(), pl.DataFrame)
    assert_type(df.lazy().r2.score("y", "p"), pl.LazyFrame)
    assert_type(df.group_by("g").r2.score("y", "p"), pl.DataFrame)
    assert_type(pl.col("y").r2.score("p"), pl.Expr)
    df.r2.scores("y", "p")  # rejected
    pl.col("y").r2.score("p", min_n="2")  # rejected
