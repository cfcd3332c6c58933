"""Series, arrays, functions, slices of the columns and dicts, where a column's name goes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from r2frame import DataError
from tests.frames import accessor, columns, make, values

DATA = {
    "y": [1.0, 3, 2, 6, 4, 9],
    "a": [1.0, 2, 5, 3, 4, 7],
    "b": [2.0, 2, 1, 6, 5, 9],
    "g": [0, 0, 1, 1, 1, 0],
}
PANDAS, POLARS = pd.DataFrame(DATA, list("uvwxyz")), pl.DataFrame(DATA)
FORMS = {
    "pandas Series": (PANDAS, lambda name: PANDAS[name] + 0),
    "pandas array": (PANDAS, lambda name: np.array(DATA[name])),
    "pandas column vector": (PANDAS, lambda name: np.array([DATA[name]]).T),
    "pandas Index": (PANDAS, lambda name: pd.Index(DATA[name])),
    "pandas lambda": (PANDAS, lambda name: lambda d: d[name] + 0),
    "pandas lambda of an array": (PANDAS, lambda name: lambda d: d[name].to_numpy()),
    "polars Series": (POLARS, lambda name: POLARS[name] + 0),
    "polars array": (POLARS, lambda name: np.array(DATA[name], ">f8")),
    "polars objects": (POLARS, lambda name: np.array(DATA[name], object)),
    "polars column vector": (POLARS, lambda name: np.array([DATA[name]]).T),
}
if hasattr(pd, "col"):
    FORMS["pd.col"] = (PANDAS, lambda name: pd.col(name) + 0)


@pytest.mark.parametrize("form", FORMS)
def test_every_role(form):
    frame, given = FORMS[form]

    def results(c):
        options = {"by": c("g"), "weights": c("b")}
        report = frame.r2.report(c("y"), c("a"), baseline=c("b"), cluster=c("y"), **options)
        compare = frame.r2.compare(c("y"), [c("a"), c("b")], by=[c("g")])
        fit = frame.r2.fit(c("y"), c("a"), **options).summary()
        rolling = frame.r2.rolling(c("y"), c("a"), window=2, order_by=c("a"), **options)
        tables = [
            list(columns(t).values())[skip:] for t, skip in ((report, 1), (compare, 2), (fit, 1))
        ]
        return tables, values(rolling), frame.r2.score(c("y"), c("a"))

    assert results(given) == results(str)


@pytest.mark.parametrize("frame", [PANDAS, POLARS], ids=["pandas", "polars"])
class TestArrays:
    def test_names(self, frame):
        array = np.array(DATA["g"])
        found = columns(frame.r2.score("y", [frame["a"] * 2, array], by=array))
        assert (found["key_0"], found["prediction"]) == ([0, 0, 1, 1], ["a", "pred_1"] * 2)

    def test_masked_durations(self, frame):
        y = np.ma.masked_array(np.array([1, 3, 9, 9, 9, 9], "m8[m]"), [0, 0, 1, 1, 1, 1])
        assert frame.r2.score(y, np.array([60, 120, 0, 0, 0, 0])) == 0.5

    @pytest.mark.parametrize("rows", [1, 5, 7])
    @pytest.mark.parametrize("role", ["pred", "by", "weights", "baseline", "order_by"])
    def test_a_wrong_length(self, frame, role, rows):
        with pytest.raises(DataError, match=f"the frame has 6 rows, .* has {rows}"):
            frame.r2.rolling(**{"y": "y", "pred": "a", role: np.ones(rows)}, window=2)

    def test_lengths_that_agree_only_with_each_other(self, frame):
        with pytest.raises(DataError, match="the frame has 6 rows, y has 2, pred has 2"):
            frame.r2.score(np.ones(2), np.ones(2))

    def test_several_columns(self, frame):
        with pytest.raises(ValueError, match=r"pred must be one-dimensional.* \(6, 2\)"):
            frame.r2.score("y", np.ones((6, 2)))


@pytest.mark.parametrize("rows", [1, 9])
def test_a_group_by_on_a_series_of_another_length(rows):
    with pytest.raises(DataError, match=f"g has {rows}"):
        POLARS.group_by(pl.Series("g", range(rows))).r2.score("y", "a")


def test_a_series_must_be_on_the_index():
    shuffled = PANDAS["a"][::-1]
    for pred in (shuffled, lambda _: shuffled):
        with pytest.raises(DataError, match=r"pred: the Series has another index.*reindex"):
            PANDAS.r2.score("y", pred)
    assert PANDAS.r2.score("y", shuffled.reindex(PANDAS.index)) == PANDAS.r2.score("y", "a")
    with pytest.raises(TypeError, match="pred must give a Series or an array, not DataFrame"):
        PANDAS.r2.score("y", lambda d: d)


@pytest.mark.parametrize("kind", ["pandas", "dask", "polars"])
@pytest.mark.parametrize("stop", [2, 3])
def test_a_slice_of_the_columns(kind, stop):
    frame, names = make(kind, DATA), list(DATA)[1:stop]
    found = frame.r2.score("y", frame.columns[1:stop], by=frame.columns[3:])
    assert columns(found) == columns(frame.r2.score("y", names, by="g"))
    assert columns(frame.r2.score("y", frame.columns[1:stop]))["prediction"] == names
    found, expected = (frame.r2.fit("y", x).predict(POLARS) for x in (frame.columns[1:stop], names))
    assert values(found) == values(expected)


def test_as_many_labels_as_rows():
    frame = PANDAS[:2]
    assert frame.r2.score("y", frame.columns[1:3])["r2"].to_list() == [0.5, 0]


def test_a_dict_names_the_models(repeatable):
    r2 = accessor(repeatable(DATA))
    found = columns(r2.compare("y", {"old": "a", "new": "b"}, reference="new"))
    assert found == columns(r2.compare("y", ["a", "b"], reference="b")) | {
        "prediction": ["old", "new"]
    }
    assert columns(r2.score("y", {"only": "a"}))["prediction"] == ["only"]


def test_a_dict_takes_any_one_column():
    found = POLARS.r2.score("y", {"a": pl.col("y") * 1, "b": POLARS["y"], "c": np.array(DATA["y"])})
    assert found.select("prediction", "r2").rows() == [("a", 1), ("b", 1), ("c", 1)]
    for several in (["a", "b"], pl.col("a", "b")):
        with pytest.raises(TypeError, match=r"pred\['both'\] must be one column"):
            POLARS.r2.score("y", {"both": several})


@pytest.mark.parametrize("form", FORMS)
def test_a_reference_is_a_name_or_the_prediction_as_given(form):
    frame, given = FORMS[form]
    a, b = given("a"), given("b")
    expected = columns(frame.r2.compare("y", ["a", "b"], reference="b"))["delta"]
    for preds, reference in [
        ([a, b], b),
        ({"old": a, "new": b}, b),
        ({"old": a, "new": "b"}, "b"),
        ({"a": "a", 0.5: b}, 0.5),
        ({"b": "a", "a": "b"}, "a"),
    ]:
        assert columns(frame.r2.compare("y", preds, reference=reference))["delta"] == expected


@pytest.mark.parametrize("role", ["pred", "by", "weights", "baseline"])
def test_a_dask_series_is_refused_with_advice(role):
    frame = make("dask", DATA)
    with pytest.raises(TypeError, match=f"{role} must be a column name, not Series. Add it"):
        frame.r2.score(**{"y": "y", "pred": "a", role: frame["b"]})


@pytest.mark.parametrize("kind", ["pandas", "dask", "polars"])
def test_a_frame_of_predictors_is_refused_with_advice(kind):
    frame = make(kind, DATA)
    with pytest.raises(TypeError, match=r"not DataFrame.*its \.columns"):
        frame.r2.fit("y", frame[["a", "b"]])
