from typing import assert_type

import dask.dataframe as dd


def use(ddf: dd.DataFrame) -> None:
    assert_type(ddf.r2.score("y", "p"), dd.DataFrame)
