"""Seeded data, held in each library's own format."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import NAMESPACE_OID, uuid5
from zlib import crc32

import numpy as np
import polars as pl
import pyarrow as pa

HOSTS = ("pandas", "polars")
PARQUET_FILES = 8
BATCH_ROWS = 2**18

_id = pl.col("g")
_text = pl.format("k{}", _id)
_url = pl.format("https://example.com/catalogue/products/{}", _id)


def _uuid(number):
    return str(uuid5(NAMESPACE_OID, str(number)))


# Each kind of key, as expressions of a dense group id.
KEYS = {
    "dense int": [_id],
    "sparse int64": [_id.hash(0).reinterpret(signed=True)],
    "categorical": [_text.cast(pl.Categorical)],
    "short string": [_text],
    "long string": [_url],
    "UUID string": [_id.map_elements(_uuid, pl.String)],
    "150-byte string": [_url.str.pad_start(95, "/").str.pad_end(150, "/")],
    "date": [_id.cast(pl.Int32).cast(pl.Date)],
    "multiples of 2^32": [_id * 2**32],
    "struct of int and string": [pl.struct(a=_id // 100, b=pl.format("k{}", _id % 100))],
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
    seed: int
    preds: list[str]
    by: list[str] = field(default_factory=list)
    weights: str | None = None
    dense: bool = False
    """Whether the only key is a small whole number, which numpy can use as an index."""

    @cached_property
    def arrow(self):
        return self.polars.to_arrow()

    @cached_property
    def pandas(self):
        import pandas as pd  # Not at the top: most new processes do without it.

        def storage(kind):
            return pd.ArrowDtype(kind) if pa.types.is_decimal(kind) else None

        frame = self.arrow.to_pandas(date_as_object=False, types_mapper=storage)
        for key in frame.select_dtypes("category"):  # So that every library sorts alike.
            frame[key] = frame[key].cat.reorder_categories(frame[key].cat.categories.sort_values())
        return frame

    @cached_property
    def parquet(self):
        """A folder of files, which lasts as long as this object."""
        self._folder = TemporaryDirectory()
        for i, part in enumerate(self.polars.iter_slices(-(-self.rows // PARQUET_FILES))):
            part.write_parquet(Path(self._folder.name, f"{i}.parquet"), compression="snappy")
        return self._folder.name

    @property
    def rows(self):
        return self.polars.height

    @property
    def missing(self):
        return self.polars["y"].has_nulls()

    def stream(self, repeats=1):
        """The rows, over and over. Each batch is a new copy, so holding on to them would show."""
        batches = self.arrow.to_batches(BATCH_ROWS) * repeats
        copies = (pa.concat_batches([batch]) for batch in batches)
        return pa.RecordBatchReader.from_batches(self.arrow.schema, copies)

    def on_hosts(self, call, hosts=HOSTS):
        """`call(frame)` as a timeable call per host, with the conversion already done."""
        return {host: partial(call, getattr(self, host)) for host in hosts}

    def random(self, name, levels=0):
        return _random(self.rows, self.seed, name, levels)

    def change(self, *columns, **named):
        self.polars = self.polars.with_columns(*columns, **named).rechunk()

    def add_key(self, name, levels, kind="dense int"):
        """Add shuffled columns `name`, `name1` and so on, and return their names."""
        ids = self.random(name, levels)
        keys = {f"{name}{i or ''}": key for i, key in enumerate(KEYS[kind])}
        if levels > self.rows and "string" not in kind:
            self.change(*pl.DataFrame({"g": ids}).select(**keys))
        else:
            labels = pl.DataFrame({"g": np.arange(levels)}).select(**keys)
            self.change(*(_spread(column, ids) for column in labels))
        return list(keys)

    def split(self, chunks):
        import pandas as pd

        self.arrow = pa.Table.from_batches(self.arrow.to_batches(self.rows // chunks))
        self.polars = pl.from_arrow(self.arrow, rechunk=False)
        self.pandas = self.arrow.to_pandas(types_mapper=pd.ArrowDtype)


def generate(rows, seed, groups=0, key="dense int", models=1):
    """Shuffled rows whose predictions score about 0.9. The keys are `g`, `g1` and `g2`."""
    y = _normal(rows, seed)
    preds = {f"p{i}": y + (_random(rows, seed, f"p{i}", 0) - 0.5) for i in range(models)}
    data = Data(pl.DataFrame({"y": y, **preds}), seed, list(preds))
    if groups:
        data.by, data.dense = data.add_key("g", groups, key), key == "dense int"
    return data


def with_text_predictors(rows, seed, numeric, text, levels):
    data = generate(rows, seed, models=numeric)
    for name in "abcdefghij"[:text]:
        data.preds += data.add_key(name, levels, "short string")
    return data


def with_times(data):
    """Rows arrive a second apart, in column `t`."""
    data.change(t=(pl.int_range(pl.len()) * 1_000_000).cast(pl.Datetime("us")))
    return data


def one_value(data, column, value):
    """An expression for `column` with `value` in its middle row."""
    middle = pl.int_range(pl.len()) == data.rows // 2
    return pl.when(middle).then(pl.lit(value)).otherwise(column).alias(column)


def filled(rows, groups):
    """Cap the groups so that each has about 100 rows or more, enough to fit or judge a model."""
    return min(groups, rows // 100)


def grouping(groups):
    return f"{groups:,} groups" if groups else "ungrouped"


@lru_cache(maxsize=1)
def _normal(rows, seed):
    return np.random.default_rng(seed).standard_normal(rows)


@lru_cache(maxsize=6)
def _random(rows, seed, name, levels):
    """Whole numbers under `levels`, or else fractions. Each name has its own."""
    rng = np.random.default_rng([seed, crc32(name.encode())])
    return rng.integers(levels, size=rows) if levels else rng.random(rows)


def _spread(labels, ids):
    if labels.dtype == pl.String:  # polars would let equal strings share bytes, unlike a file's.
        return pl.Series(labels.name, labels.to_arrow().take(ids))
    return labels.gather(ids)
