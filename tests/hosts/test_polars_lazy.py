"""A LazyFrame's result is a plan like any other."""

import asyncio
import threading

import polars as pl
import pytest
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

from r2frame._hosts import streams
from r2frame._hosts.polars import lazy as polars_lazy
from tests.hosts.processes import run

FRAME = pl.select(t=pl.int_range(60)).with_columns(
    g=(pl.col("t") % 4).cast(pl.String), y=pl.col("t").sin(), p=pl.col("t").sin().round()
)
EXPECTED = FRAME.r2.score


@pytest.fixture(params=["in-memory", "streaming"])
def engine(request, monkeypatch):
    monkeypatch.setattr(polars_lazy, "_CHUNK_ROWS", 7)
    monkeypatch.setattr(streams, "_MOST_JOINED", 2)
    return request.param


def scan(read):
    return register_io_source(lambda names, *_: read(names), schema=FRAME.schema)


def test_nothing_is_read_until_collected_and_then_only_what_is_needed(engine):
    asked = []

    def read(names):
        asked.append(sorted(names))
        yield from FRAME.select(names).iter_slices(9)

    result, expected = scan(read).r2.score("y", ["p"], by="g"), EXPECTED("y", ["p"], by="g")
    assert result.collect_schema() == expected.schema
    assert not asked
    assert_frame_equal(result.collect(engine=engine), expected)
    assert asked == [["g", "p", "y"]]
    assert_frame_equal(result.collect(engine=engine), expected)


@pytest.mark.parametrize(
    "then",
    [
        lambda f: f.filter(pl.col("g") > "1"),
        lambda f: f.select("n"),
        lambda f: f.select(pl.len()),
        lambda f: f.slice(1, 2),
        lambda f: f.tail(2),
        lambda f: f.join(f, on="g").sort("g"),
        lambda f: pl.concat([f, f]),
    ],
)
def test_later_steps(engine, then):
    found = then(FRAME.lazy().r2.score("y", "p", by="g")).collect(engine=engine)
    assert_frame_equal(found, then(EXPECTED("y", "p", by="g")))


def test_distinct_results_are_never_merged(engine):
    plans = [FRAME.lazy().r2.score("y", "p", by="g", baseline=b) for b in (0, 5)]
    expected = pl.concat(EXPECTED("y", "p", by="g", baseline=b) for b in (0, 5))
    assert_frame_equal(pl.concat(pl.collect_all(plans, engine=engine)), expected)
    assert_frame_equal(pl.concat(plans).collect(engine=engine), expected)


def test_expressions_see_all_rows_not_one_batch(engine):
    options = {"by": "g", "baseline": pl.col("y").shift().over("g"), "weights": pl.col("t").rank()}
    found = FRAME.lazy().r2.score("y", "p", **options).collect(engine=engine)
    assert_frame_equal(found, EXPECTED("y", "p", **options))


async def awaited(plan, engine):
    return await plan.collect_async(engine=engine)


@pytest.mark.parametrize(
    "collect",
    [
        lambda plan, engine: asyncio.run(awaited(plan, engine)),
        lambda plan, engine: pl.concat(plan.collect_batches(engine=engine)),
        lambda plan, engine: pl.collect_all([plan, FRAME.lazy()], engine=engine)[0],
        lambda plan, engine: plan.join(pl.LazyFrame({"k": 1}), how="cross").collect(engine=engine),
    ],
    ids=["async", "batches", "all", "join"],
)
@pytest.mark.skipif(pl.__version__.startswith("1."), reason="polars 1 loads the columns whole here")
def test_rows_are_streamed_however_the_plan_is_run(engine, collect, monkeypatch):
    assert_streamed(lambda plan: collect(plan, engine), monkeypatch)


def test_rows_are_streamed(engine, monkeypatch):
    assert_streamed(lambda plan: plan.collect(engine=engine), monkeypatch)


def assert_streamed(collect, monkeypatch):
    """The source goes on only once its first rows have been handed over."""
    seen, rows = threading.Event(), streams._rows
    monkeypatch.setattr(streams, "_rows", lambda batch: seen.set() or rows(batch))

    def read(names):
        for _ in range(10_000):
            if seen.is_set():
                return
            yield FRAME.select(names)
        raise AssertionError("nothing was handed over")

    assert collect(scan(read).r2.score("y", "p"))["n"].item() > 0


def test_a_failure_partway_gives_no_score(engine):
    def read(names):
        yield FRAME.select(names)
        raise OSError("disk gone")

    with pytest.raises((OSError, pl.exceptions.ComputeError), match="disk gone"):
        scan(read).r2.score("y", "p").collect(engine=engine)


def test_no_deadlock_with_one_polars_thread(tmp_path):
    FRAME.write_parquet(path := tmp_path / "rows.parquet", row_group_size=10)
    run(
        f"""
        import polars as pl, r2frame
        from r2frame._hosts import streams
        streams._MOST_JOINED = 1  # so that steps run while the source is read
        rows = pl.scan_parquet({str(path)!r}).with_columns(s=pl.struct("g")).sort("y")
        scores = rows.r2.score("y", "p", by="g")
        plans = [
            rows.join(scores, on="g"),
            scores.join(rows.r2.score("p", "y", by=["g", "s"]), on="g"),
            scores.r2.score("r2", "n"),
            rows.group_by("g").agg(pl.col("y").r2.score(pl.col("p").mean())).r2.score("y", "y"),
        ]
        for engine in ("in-memory", "streaming"):
            assert [len(plan.collect(engine=engine)) for plan in plans] == [60, 4, 1, 1]
            assert list(map(len, pl.collect_all(plans, engine=engine))) == [60, 4, 1, 1]
        """,
        POLARS_MAX_THREADS="1",
    )
