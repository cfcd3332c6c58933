"""Every type and memory layout that a value column can have."""

import random
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import r2frame
from r2frame import R2, ColumnError, DataError
from tests import exact
from tests.frames import accessor, columns, scalar

Y, P = [1, 2, None, 4, 8], [2, 2, 3, 5, 6]
DECIMALS = [None if y is None else Decimal(y) for y in Y]


def assert_scores(frame, y=Y, p=P):
    exact.assert_close(scalar(accessor(frame).score("y", "p", missing="drop")), exact.r2(y, p))


@pytest.mark.parametrize("kind", ["int8", "uint16", "int32", "uint64", "float32", "bool"])
def test_common_types_in_every_role(source, kind):
    y = pa.array([0, 3, None, 4, 0, 9]).cast(kind)
    data = {"y": y, "p": y.take([1, 1, 1, 3, 0, 0]), "w": y.take([1, 3, 1, 5, 1, 5])}
    expected = exact.r2(*(column.to_pylist() for column in data.values()))
    exact.assert_close(scalar(accessor(source(data)).score("y", "p", weights="w")), expected)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (["0.10", "-0.30", None, "7.07", "1.15"], pa.decimal128(9, 2)),
        ([f"1000000000000000.{k}5" for k in (1, 2, 3, 5, 9)], pa.decimal128(38, 18)),
    ],
)
def test_decimals_count_as_their_nearest_floats(source, text, kind):
    y = pa.array([t and Decimal(t) for t in text], kind)
    floats = [t and float(t) for t in text]
    p = [floats[0]] * 5
    assert_scores(source({"y": y, "p": p}), floats, p)


@pytest.mark.parametrize(
    "kind",
    [pa.decimal32(9, 3), pa.decimal64(18, 7), pa.decimal128(38, 18), pa.decimal256(70, 1)],
    ids=str,
)
def test_decimals_of_every_size_are_rounded_once(kind):
    draw, limit = random.Random(0), 10**kind.precision
    counts = [draw.choice([-1, 1]) * draw.getrandbits(draw.randint(1, 130)) for _ in range(40_000)]
    ties = [(2**53 + odd) * 10**kind.scale + by for odd in (1, 3) for by in (-1, 0, 1)]
    texts = [f"{count}e-{kind.scale}" for count in counts + ties if abs(count) < limit]
    table = pa.table({"y": pa.array(map(Decimal, texts), kind), "p": list(map(float, texts))})
    assert columns(R2(table).report("y", "p"))["ss_res"] == [0]


ARROW = {
    "float16": pa.array(np.float16([1, 2, np.nan, 4, 8])),
    "decimal32": pa.array(DECIMALS, pa.decimal32(5, 1)),
    "decimal64": pa.array(DECIMALS, pa.decimal64(12, 3)),
    "decimal256": pa.array(DECIMALS, pa.decimal256(60, 30)),
    "sliced decimal": pa.array([Decimal(9), *DECIMALS], pa.decimal128(9, 2))[1:],
    "sliced": pa.array([None] * 11 + Y + [None])[11:16],
    "chunks": pa.chunked_array([[], pa.array([0, *Y])[1:4], [], Y[3:]], pa.int64()),
    "dictionary": pa.array(Y).dictionary_encode(),
    "run-end": pa.RunEndEncodedArray.from_arrays([1, 2, 3, 4, 5], Y),
}


@pytest.mark.parametrize("kind", ARROW)
def test_arrow_encodings(kind):
    assert_scores(pa.table({"y": ARROW[kind], "p": P}))


def test_sliced_booleans():
    y = [True, False, None, True, True]
    assert_scores(pa.table({"y": pa.array([False] * 13 + y)[13:], "p": P}), y)


@pytest.mark.parametrize(
    "y",
    [
        *(pd.Series(Y, dtype=t) for t in ["Int8", "UInt64", "Float32", "int16[pyarrow]", object]),
        *(pd.Series(Y, dtype=float).astype(t) for t in ["f2", np.longdouble, "Sparse[float]"]),
        pd.Series(np.array(Y, ">f8")),
        pd.Series(DECIMALS),
        pd.Series([True, np.float32(2), pd.NA, Fraction(4), Decimal(8)]),
        pd.Series([1, 2, Decimal("NaN"), 4, 8]),
        pd.Series(pd.arrays.FloatingArray(np.array(Y, float), np.zeros(5, bool))),
    ],
    ids=lambda y: str(y.dtype),
)
def test_pandas_types(y):
    assert_scores(pd.DataFrame({"y": y, "p": P}))


@pytest.mark.parametrize("start", [2**62, -(2**63), 2**64 - 9])
def test_object_integers_keep_all_their_bits(start):
    y, p = ([v and v + start for v in own] for own in (Y, P))
    assert_scores(pd.DataFrame({"y": y, "p": p}, dtype=object), y, p)


@pytest.mark.parametrize("kind", [pl.Int128, pl.UInt128, pl.Float16, pl.Decimal(20, 4)], ids=str)
def test_polars_types(kind):
    assert_scores(pl.DataFrame({"y": pl.Series(Y).cast(kind), "p": P}))


@pytest.mark.parametrize("kind", ["float64", "float32", "int16", "bool", "Int64", "boolean"])
@pytest.mark.parametrize("rows", [np.s_[::-1], np.s_[5::3], np.s_[-2::-2]], ids=str)
def test_strided_and_reversed(kind, rows):
    matrix = (
        np.random.default_rng(0)
        .integers(0, 2, (2500, 3))
        .astype(kind.lower()[:7].removesuffix("ean"))
    )
    frame = pd.DataFrame(matrix, columns=["y", "other", "p"], copy=False)
    if kind in ("Int64", "boolean"):
        frame = frame.astype(kind).mask(frame["other"] == 0)
    frame = frame.iloc[rows]
    found = columns(frame)
    assert_scores(frame, found["y"], found["p"])


def test_an_all_null_column(source):
    found = columns(accessor(source({"y": [1, 2], "p": pa.nulls(2)})).score("y", ["p"]))
    assert (found["r2"], found["n"], found["n_dropped"]) == ([None], [0], [2])


@pytest.mark.parametrize(
    "p",
    [["1", "2"], pa.array(["1", "2"]).dictionary_encode(), [date(2020, 1, 1)] * 2, [[1], [2]]],
    ids=["text", "categorical", "date", "list"],
)
def test_other_types_are_refused(source, p):
    with pytest.raises(ColumnError, match=r"'p' has type \w.*not numbers"):
        columns(accessor(source({"y": [1, 2], "p": p})).score("y", ["p"]))


@pytest.mark.parametrize("p", [[1, "2"], [1j, 2], [1, pd.Timedelta(1)]], ids=str)
def test_other_pandas_types_are_refused(p):
    with pytest.raises(ColumnError, match="'p' has type"):
        R2(pd.DataFrame({"y": [1, 2], "p": p})).score("y", "p")


BYTES = np.array([0, 255, 1, 2, 0], np.uint8)
BOOL8 = pa.ExtensionArray.from_storage(pa.bool8(), pa.array(BYTES.view(np.int8)))


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"y": BYTES.view(bool), "p": P}),
        pd.DataFrame({"y": pd.arrays.BooleanArray(BYTES.view(bool), np.zeros(5, bool)), "p": P}),
        pa.table({"y": BOOL8, "p": P}),
    ],
    ids=["numpy", "masked", "bool8"],
)
def test_any_byte_but_zero_is_true(frame):
    assert_scores(frame, [0, 1, 1, 1, 0])
    assert columns(R2(frame).score("p", "p", by="y"))["n"] == [2, 3]


@pytest.mark.parametrize("number", [10**400, Fraction(10**400), Decimal("sNaN")], ids=type)
def test_numbers_that_no_float_holds(number):
    frame = pd.DataFrame({"y": pd.Series([1, 3, number], dtype=object), "p": [1, 2, 3]})
    with pytest.raises(DataError, match=r"Column 'y' holds .* Replace it with None"):
        frame.r2.score("y", "p")
    with pytest.raises(DataError, match="Column 'y_pred' holds"):
        r2frame.score([1, 2], [1, number])
    with pytest.raises(ValueError, match="baseline must be finite"):
        frame.r2.score("p", "p", baseline=number)
    with pytest.raises(ValueError, match="at_least must be a number"):
        frame.r2.check("p", "p", at_least=number)
    frame.loc[2, "y"] = None
    assert frame.r2.score("y", "p") == 0.5


def durations(seconds, unit):
    return pa.array(seconds, pa.duration("s")).cast(pa.duration(unit))


@pytest.mark.parametrize(("y", "p"), [("s", "ns"), ("us", "ms")])
def test_durations_are_seconds(source, y, p):
    frame = source({"y": durations(Y, y), "p": durations(P, p)})
    found = columns(accessor(frame).report("y", "p", baseline=timedelta(seconds=2)))
    assert (found["ss_res"], found["ss_tot"], found["n_dropped"]) == ([6], [41], [1])


def test_the_unit_of_durations_changes_no_bit():
    y, p = np.random.default_rng(0).integers(-(10**12), 10**12, (2, 50)).astype("m8[ms]")
    y[:9] //= 10**10
    forms = [y.astype("m8[ns]"), y.astype("m8[us]"), y.tolist(), list(y), pl.Series(y), pa.array(y)]
    assert {r2frame.score(form, y) for form in forms} == {1}
    assert {pd.DataFrame({"y": y}).r2.report("y", f).ss_res[0] for f in (forms[0], forms[1])} == {0}
    assert len({r2frame.score(form, p) for form in forms}) == 1
    exact.assert_close(r2frame.score(y, p), exact.r2(*(v.astype(int).tolist() for v in (y, p))))


def test_lists_of_durations_keep_their_units():
    y = [np.timedelta64(1, "m"), np.timedelta64(180, "s"), np.timedelta64("NaT", "s"), None]
    assert r2frame.score(y, [np.timedelta64(k * 60_000, "ms") for k in (1, 2, 3, 4)]) == 0.5
    assert r2frame.score(np.array([1, 3], "m8[h]"), [3600, 7200]) == 0.5
    with pytest.raises(ValueError, match="y_true must be in a unit from"):
        r2frame.score(np.array([1, 3], "m8[M]"), [1, 2])
