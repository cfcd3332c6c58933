"""Seeded data, held in each library's own format."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

HOSTS = ("pandas", "polars")

_id = pl.col("g")
_text = pl.format("k{}", _id)
# Each kind of key, as expressions of a dense group id.
KEYS = {
    "dense int": [_id],
    "sparse int64": [_id.hash(0).reinterpret(signed=True)],
    "categorical": [_text.cast(pl.Categorical)],
    "short string": [_text],
    "long string": [pl.format("https://example.com/catalogue/products/{}", _id)],
    "date": [_id.cast(pl.Int32).cast(pl.Date)],
    "multiples of 2^32": [_id * 2**32],
    "int + string": [_id // 100, pl.format("k{}", _id % 100)],
    "int + string + date": [
        _id // 1_000,
        pl.format("k{}", _id // 50 % 20),
        (_id % 50).cast(pl.Int32).cast(pl.Date),
    ],
}


@dataclass
class Data:
    """A frame with a target `y`. `preds` serve as predictions, and as predictors for `fit`."""

    polars: pl.DataFrame
    by: list[str]
    preds: list[str]
    weights: str | None = None

    @cached_property
    def arrow(self):
        return self.polars.to_arrow()

    @cached_property
    def pandas(self):
        frame = self.polars.to_pandas()
        for key in frame.select_dtypes("category"):  # So that every library sorts alike.
            frame[key] = frame[key].cat.reorder_categories(frame[key].cat.categories.sort_values())
        return frame

    @property
    def missing(self):
        return self.polars["y"].has_nulls()

    def on_hosts(self, call, hosts=HOSTS):
        """`call(frame)` as a timeable call per host, with the conversion already done."""
        frames = {host: getattr(self, host) for host in hosts}
        return {host: lambda frame=frame: call(frame) for host, frame in frames.items()}

    def change(self, *columns, **named):
        self.polars = self.polars.with_columns(*columns, **named).rechunk()

    def split(self, chunks):
        import pandas as pd  # Not at the top: it would count in the stream's peak memory.

        batches = self.arrow.to_batches(max(1, self.polars.height // chunks))
        self.arrow = pa.Table.from_batches(batches)
        self.polars = pl.from_arrow(self.arrow, rechunk=False)
        self.pandas = self.arrow.to_pandas(types_mapper=pd.ArrowDtype)


def generate(rows, seed, groups=0, key="dense int", models=1):
    """Shuffled rows whose predictions score about 0.9. The keys are `g`, `g1` and `g2`."""
    rng = np.random.default_rng(seed)
    y = rng.standard_normal(rows)
    preds = {f"p{i}": y + (rng.random(rows) - 0.5) for i in range(models)}
    data = Data(pl.DataFrame({"y": y, **preds}), [], list(preds))
    if groups:
        keys = dict(zip(["g", "g1", "g2"], KEYS[key], strict=False))
        data.by = list(keys)
        data.change(g=rng.integers(groups, size=rows))
        data.change(**keys)
    return data


def filled(rows, groups):
    """Cap the groups so that each has about 100 rows or more, enough to fit or judge a model."""
    return min(groups, rows // 100)


def grouping(groups):
    return f"{groups:,} groups" if groups else "ungrouped"
