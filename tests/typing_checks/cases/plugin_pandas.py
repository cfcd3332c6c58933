from typing import assert_type

import pandas as pd


def use(df: pd.DataFrame) -> None:
    assert_type(df.r2.score("y", "p"), float)
    assert_type(df.r2.check("y", "p", at_least=0.5).r2.report("y", "p"), pd.DataFrame)
    assert_type(df.groupby("g").r2.score("y", "p"), pd.DataFrame)
    df.r2.score("y", "p", missing="ignore")  # rejected
