"""The same scores through each way in, against rivals that start from the same source."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.dataframe as dd
import duckdb
import polars as pl
import pyarrow.dataset as ds

from benchmarks.agreement import same_r2, same_scores
from benchmarks.data import generate
from benchmarks.rivals import score as rivals
from benchmarks.rivals.engines import DATABASE, aggregate, on_both_engines
from benchmarks.timing import race
from r2frame import R2

GROUPS = 1_000
FILES = 8
BATCH_ROWS = 2**17


def workloads(options):
    for label, way in {
        "Parquet, LazyFrame and Dataset": _parquet,
        "Parquet, Dask": _dask,
        "expression in agg": _agg,
        "expression in over": _over,
        "groupby accessor": _groupby,
        "Arrow Table": _table,
        "RecordBatchReader": _reader,
        "DuckDB relation": _relation,
    }.items():
        yield f"{label}, {GROUPS:,} groups", partial(_run, way=way)


def _run(options, way):
    data = generate(options.rows, options.seed, GROUPS)
    agree = (lambda a, b: same_r2(a["p0"], b["p0"])) if way is _over else partial(same_scores, data)
    with TemporaryDirectory() as folder:
        yield from race(options, *way(data, Path(folder)), agree)


def _score(source):
    return R2(source).score("y", "p0", by="g")


def _write(data, folder):
    for i, part in enumerate(data.polars.iter_slices(-(-data.polars.height // FILES))):
        part.write_parquet(folder / f"{i}.parquet", compression="snappy")
    return str(folder / "*.parquet")


def _parquet(data, folder):
    files = _write(data, folder)
    ours = {
        "polars": lambda: _score(pl.scan_parquet(files)).collect(),
        "pyarrow": lambda: _score(ds.dataset(folder)),
    }
    theirs = on_both_engines(rivals.polars_query(data, pl.scan_parquet(files)))
    return ours, theirs | {"DuckDB": lambda: rivals.duckdb_sql(data, DATABASE.read_parquet(files))}


def _dask(data, folder):
    files = _write(data, folder)
    ours = {"Dask": lambda: _score(dd.read_parquet(files)).compute()}
    return ours, {"Dask groupby": lambda: rivals.dask_groupby(data, dd.read_parquet(files))}


def _in_memory(ours, theirs):
    return (
        {"polars": partial(ours.collect, engine="in-memory")},
        {"polars in-memory": partial(theirs.collect, engine="in-memory")},
    )


def _agg(data, folder):
    return _in_memory(
        aggregate(data.polars.lazy(), data.by, r2=pl.col("y").r2.score("p0")),
        aggregate(data.polars.lazy(), data.by, p0=rivals.polars_expression("p0")),
    )


def _over(data, folder):
    scores = pl.col("y").r2.score("p0"), rivals.polars_expression("p0")
    return _in_memory(*(data.polars.lazy().select(p0=score.over("g")) for score in scores))


def _groupby(data, folder):
    ours = {
        "pandas": lambda: data.pandas.groupby("g").r2.score("y", "p0"),
        "polars": lambda: data.polars.group_by("g").r2.score("y", "p0"),
    }
    return ours, rivals.standard(data)


def _table(data, folder):
    return {"pyarrow": partial(_score, data.arrow)}, rivals.standard(data)


def _reader(data, folder):
    reader = partial(data.arrow.to_reader, BATCH_ROWS)
    theirs = {"DuckDB": lambda: rivals.duckdb_sql(data, DATABASE.from_arrow(reader()))}
    return {"pyarrow": lambda: _score(reader())}, theirs


def _relation(data, folder):
    database = duckdb.connect()
    database.from_arrow(data.arrow).create("scored")
    ours = {"DuckDB": lambda: _score(database.table("scored"))}
    return ours, {"DuckDB": lambda: rivals.duckdb_sql(data, database.table("scored"))}
