"""Every type of key: which rows are one group, in what order, and with what type."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import product
from math import inf, nan

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from r2frame import R2, ColumnError
from r2frame._hosts import streams
from tests import frames
from tests.frames import accessor, columns

TEXTS = sorted(["", "\0", "\0\0", "a", "a\0", "a\0b", "B", "é", "😀", "a" * 12, "a" * 13])
TIMES = [datetime(1960, 1, 1), datetime(2024, 3, 31, 1), datetime(2024, 3, 31, 1, 0, 0, 1)]
SORTED = {
    **{
        kind: pa.array([np.iinfo(kind).min, 1, np.iinfo(kind).max - 1, np.iinfo(kind).max], kind)
        for kind in ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
    },
    "bool": pa.array([False, True]),
    "float32": pa.array([-inf, -1.5, 0, 2, inf], pa.float32()),
    "float64": pa.array([-inf, -5e-324, 0, 5e-324, 1e300, inf]),
    "date": pa.array([date(1900, 1, 1), date(1970, 1, 1), date(2100, 1, 1)]),
    "timestamp": pa.array(TIMES),
    "zoned": pa.array([t.replace(tzinfo=UTC) for t in TIMES], pa.timestamp("us", "Europe/Oslo")),
    "duration": pa.array([timedelta(-1), timedelta(0), timedelta(1)]),
    "time": pa.array([time(0), time(1), time(23, 59)]),
    "text": pa.array(TEXTS),
    "binary": pa.array([b"", b"\0", b"\1", b"\xff" * 8, b"\xff" * 9]),
    "decimal": pa.array([Decimal("-1.5"), Decimal(0), Decimal(10**20), Decimal(10**20 + 1)]),
    "struct": pa.array([{"a": 1, "b": "y"}, {"a": 2, "b": "x"}, {"a": 2, "b": "y"}]),
    "list": pa.array([[], [1], [1, 2], [2], [10]]),
}


@pytest.fixture(autouse=True)
def _merge_every_batch(monkeypatch):
    monkeypatch.setattr(streams, "_MOST_JOINED", 1)


def rows_of(levels):
    """Shuffled rows, with k + 2 of them for level k, so that `n` tells the groups apart."""
    return np.random.default_rng(0).permutation(np.repeat(range(levels), np.arange(levels) + 2))


def assert_groups(result, keys):
    found = columns(result)
    assert (found["g"], found["n"]) == (keys, list(range(2, len(keys) + 2)))


def score(make, levels):
    rows = rows_of(len(levels))
    source = make({"g": levels.take(rows), "y": np.arange(len(rows))})
    return source, accessor(source).score("y", "y", by="g")


def key_type(frame):
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.collect_schema()["g"]
    return frame.schema.field("g").type if hasattr(frame, "schema") else frame["g"].dtype


@pytest.mark.parametrize("null", [False, True])
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (kind, name)
        for kind, name in product(["pandas", "pandas-arrow", "polars", "arrow", "reader"], SORTED)
        if not (kind == "pandas" and name in ("struct", "list"))  # unhashable objects
    ],
)
def test_keys_are_sorted_and_keep_their_type(kind, name, null):
    levels = pa.concat_arrays([SORTED[name], pa.nulls(int(null), SORTED[name].type)])
    source, result = score(lambda data: frames.make(kind, data), levels)
    assert_groups(result, levels.to_pylist())
    assert key_type(result) == key_type(source)


@pytest.mark.parametrize("name", ["uint64", "bool", "zoned", "text", "decimal", "date"])
@pytest.mark.parametrize("kind", ["polars-lazy", "dask", "dataset", "duckdb"])
def test_keys_of_other_sources(kind, name):
    levels = pa.concat_arrays([SORTED[name], pa.nulls(1, SORTED[name].type)])
    assert_groups(score(lambda data: frames.make(kind, data), levels)[1], levels.to_pylist())


def test_nan_is_null_and_zero_has_no_sign(source):
    g = [nan, -0.0, None, 0.0, -nan]
    assert_groups(accessor(source({"g": g, "y": range(5)})).score("y", "y", by="g"), [0, None])


def test_nan_is_null_in_polars_and_arrow_results():
    data = {"g": [nan, 1.0], "y": [1, 2]}
    assert pl.DataFrame(data).r2.score("y", "y", by="g")["g"].to_list() == [1, None]
    assert R2(pa.table(data)).score("y", "y", by="g")["g"].to_pylist() == [1, None]


def test_nan_is_null_in_a_dictionary():
    table = pa.table({"g": pa.array([nan, None, 1.0]).dictionary_encode(), "y": [1, 2, 3]})
    assert R2(table).score("y", "y", by="g")["g"].to_pylist() == [1, None]


def test_string_views_inside_a_struct():
    kind = pa.struct([("a", pa.string_view())])
    g = pa.chunked_array([[{"a": "b"}, {"a": "a"}], [{"a": "b"}] * 2 + [{"a": "a"}]], kind)
    result = R2(pa.table({"g": g, "y": range(5)})).score("y", "y", by="g")
    assert_groups(result, [{"a": "a"}, {"a": "b"}])


@pytest.mark.parametrize("wrap", [lambda t: {"t": t}, lambda t: [t], lambda t: {"l": [{"t": t}]}])
def test_nested_times_that_share_a_wall_clock(wrap):
    instants = pa.array([1729989000, 1729992600], pa.timestamp("s", "Europe/Oslo"))  # both 02:30
    _, result = score(pa.table, pa.array([wrap(t) for t in instants.to_pylist()]))
    assert result["n"].to_pylist() == [2, 3]


@pytest.mark.parametrize(
    "levels",
    [
        pa.array([{"a": 1, "b": "x"}, {"a": 1, "b": None}, {"a": None, "b": None}, None]),
        pa.array([[], [1.0], [1.0, None], [nan], [None], None]),
        pa.array([[("a", 1)], [("a", 2)], None], pa.map_(pa.string(), pa.int8())),
        pa.array([dict.fromkeys("abcdefghijklmnopqrst", k) for k in range(12)]),
    ],
    ids=["struct", "list", "map", "wide"],
)
def test_nested_keys_sort_by_their_parts(levels):
    _, result = score(lambda data: frames.make("reader", data), levels)
    assert result["n"].to_pylist() == list(range(2, len(levels) + 2))


@pytest.mark.parametrize("kind", ["arrow", "reader"])
def test_bins_from_pandas_in_arrow(kind):
    frame = pd.DataFrame({"g": pd.cut([25, 5, 5, 25, 25, 99, 99, 99, 99], [0, 10, 20, 30])})
    table = pa.Table.from_pandas(frame.assign(y=1))
    result = R2(frames.ALL[kind](table)).score("y", "y", by="g")
    assert_groups(result, [{"left": 0, "right": 10}, {"left": 20, "right": 30}, None])
    assert key_type(result) == key_type(table)


@pytest.mark.parametrize("wrap", [lambda table: table, pa.Table.to_reader], ids=["table", "reader"])
def test_ordered_categories_that_differ_by_chunk(wrap):
    chunks = [
        pa.DictionaryArray.from_arrays([0, 1, 1, 1], ["low", "high"], ordered=True),
        pa.DictionaryArray.from_arrays([0, 1, 1, 1, 2], ["low", "mid", "high"], ordered=True),
    ]
    source = wrap(pa.table({"g": pa.chunked_array(chunks), "y": range(9)}))
    assert_groups(R2(source).score("y", "y", by="g"), ["low", "mid", "high"])


def test_periods_in_arrow_are_keys_but_not_numbers():
    table = pa.Table.from_pandas(pd.DataFrame({"g": pd.PeriodIndex(["2020", "2020"], freq="Y")}))
    marked = pa.field("g", pa.int64(), metadata={"ARROW:extension:name": "pandas.period"})
    for own in (table, pa.table([[50, 50]], pa.schema([marked]))):
        r2 = R2(own.append_column("y", [[1, 2]]))
        assert r2.score("y", "y", by="g")["n"].to_pylist() == [2]
        with pytest.raises(ColumnError, match=r"'g' has type .*period.*not numbers"):
            r2.score("y", "g")


def test_an_all_null_key(source):
    frame = source({"g": pa.nulls(2), "y": [1, 2]})
    assert_groups(accessor(frame).score("y", "y", by="g"), [None])


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.large_string(), pa.string_view(), pa.binary_view()]
)
def test_text_of_every_length(kind):
    for length in range(140):
        stem = "x" * length
        keys = sorted(
            {"", stem[:-1], stem[:-1] + "\0" * (length > 0), stem, "y"[:length] + stem[1:]}
        )
        keys = [*(key.encode() if kind == pa.binary_view() else key for key in keys), None]
        g = pa.array(["sliced off", *(keys[k] for k in rows_of(len(keys)))], kind)[1:]
        assert_groups(R2(pa.table({"g": g, "y": range(len(g))})).score("y", "y", by="g"), keys)


@pytest.mark.parametrize(
    "levels",
    [
        pa.array(np.float16([-1, 0.5, 2])),
        pa.array([b"ab", b"ba", None], pa.binary(2)),
        pa.array([b"a" * 16, b"b" * 16, None], pa.uuid()),
        pa.array([[1, 2], [1, 3], None], pa.list_(pa.int8(), 2)),
        pa.array([Decimal(-1), Decimal(3), None], pa.decimal256(50, 2)),
        pa.array(["a", "b", None]).dictionary_encode(null_encoding="encode"),
        pa.array([-1.5, 2.5, None]).dictionary_encode(),
    ],
    ids=lambda levels: str(levels.type),
)
@pytest.mark.parametrize("kind", ["arrow", "reader"])
def test_rare_arrow_types(kind, levels):
    _, result = score(lambda data: frames.make(kind, data), levels)
    assert_groups(result, levels.to_pylist())
    assert key_type(result) == levels.type


@pytest.mark.parametrize("kind", ["pandas", "pandas-arrow", "arrow", "reader", "dask"])
def test_ordered_categories_keep_their_order_and_unused_ones_get_no_row(kind):
    names = ["low", "unused", "mid", "high"]
    levels = pa.DictionaryArray.from_arrays([0, 2, 3, None], names, ordered=True)
    source, result = score(lambda data: frames.make(kind, data), levels)
    assert_groups(result, ["low", "mid", "high", None])
    assert key_type(result) == key_type(source)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "levels",
    [
        pl.Series(["z", "a", None], dtype=pl.Enum(["z", "unused", "a"])),
        pl.Series(["unused", "zz", "aa", None], dtype=pl.Categorical)[[2, 1, 3]],
        pl.Series([-(2**100), 1, 2**100, None], dtype=pl.Int128),
        pl.Series([-1, 0.5, None], dtype=pl.Float16),
        pl.Series([[1, 2], [1, 3], None], dtype=pl.Array(pl.Int8, 2)),
    ],
    ids=lambda levels: type(levels.dtype).__name__,
)
def test_polars_types(levels, lazy):
    frame = pl.DataFrame({"g": levels[rows_of(len(levels))]}).with_row_index("y")
    result = (frame.lazy() if lazy else frame).r2.score("y", "y", by="g")
    assert_groups(result, levels.to_list())
    assert key_type(result) == levels.dtype


@pytest.mark.parametrize(
    "levels",
    [
        pd.Series(pd.Categorical(["z", "a", None], ["z", "unused", "a"])),
        pd.Series(pd.Categorical([199, 0, None], range(199, -1, -1))),
        pd.Series([1, 2.5, "a", "b", None], dtype=object),
        pd.Series([(1, "a"), (1, "b"), (2, "a")]),
        pd.Series([*TEXTS, None], dtype=object),
        pd.Series([*TEXTS, None], dtype="string[python]"),
        pd.Series([*TEXTS, None], dtype="string[pyarrow]"),
        pd.Series(["2020-01", "2020-02", None], dtype="period[M]"),
        pd.Series(pd.interval_range(0, 3)),
        pd.Series([-1, 2, None], dtype="Float32"),
        pd.Series([-1, 2, None], dtype="Sparse[float]"),
        pd.Series([-1, 2, None], dtype="float16"),
        pd.Series([1j, 2j]),
    ],
    ids=lambda levels: str(levels.dtype),
)
def test_pandas_types(levels):
    frame = pd.DataFrame({"g": levels.iloc[rows_of(len(levels))]}).assign(y=1)
    result = frame.r2.score("y", "y", by="g")
    assert_groups(result, frames.values(levels))
    assert key_type(result) == levels.dtype


@pytest.mark.parametrize("shared", [False, True])
def test_long_object_columns_group_by_value(shared):
    codes = np.random.default_rng(0).integers(0, 7, 40_000)
    g = np.array(["aa", "bb", None, nan, pd.NA, 1000, 1000.0], object)[codes]
    copied = np.flatnonzero(codes < 2)[:: 100 if shared else 1]
    g[copied] = [text[0] * 2 for text in g[copied]]
    frame = pd.DataFrame({"g": g, "y": codes})[::-1]
    found, n = columns(frame.r2.score("y", "y", by="g")), np.bincount(codes)
    assert found["g"] == [1000, "aa", "bb", None]
    assert found["n"] == [n[5:].sum(), n[0], n[1], n[2:5].sum()]


def test_several_keys(source):
    levels = {"a": ["x", "y", None], "b": [-(2**63), 2**63 - 1, None], "c": [False, True, None]}
    table = pa.table(dict(zip(levels, zip(*product(*levels.values()), strict=True), strict=True)))
    rows = rows_of(27)
    frame = source(table.take(rows).append_column("y", [rows]))
    found = columns(accessor(frame).score("y", "y", by=list(levels)))
    assert {name: found[name] for name in levels} == table.to_pydict()
    assert found["n"] == list(range(2, 29))


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"g": [[1], [2]], "y": [1, 2]}),
        pl.DataFrame({"g": pl.Series([object(), object()], dtype=pl.Object), "y": [1, 2]}),
        pa.table({"g": pa.array([(1, 2, 3)], pa.month_day_nano_interval()), "y": [1]}),
    ],
    ids=["pandas", "polars", "arrow"],
)
def test_ungroupable_keys_are_refused(frame):
    with pytest.raises(ColumnError, match=r"'g' holds values .* cannot be grouped"):
        R2(frame).score("y", "y", by="g")
    with pytest.raises(ColumnError, match=r"'g' holds values .* cannot be grouped"):
        R2(frame).slices("y", "y", over="g")
