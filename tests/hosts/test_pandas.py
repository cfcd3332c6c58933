"""pandas' own ways to name keys, against its own groupby."""

from collections import UserDict

import numpy as np
import pandas as pd
import pytest

import r2frame
from r2frame import ColumnError
from tests.frames import columns, values


@pytest.fixture
def frame():
    rng, rows = np.random.default_rng(0), 400
    hours = rng.integers(0, 24 * 100, rows)
    frame = pd.DataFrame(
        {
            "y": rng.random(rows),
            "p": rng.random(rows),
            "g": rng.choice(np.array(["a", "b", None]), rows),
            "h": rng.integers(0, 3, rows),
            "t": pd.Timestamp("2024-02-01 05:00") + pd.to_timedelta(hours, "h"),
        }
    )
    frame.index = rng.permutation(rows)
    return frame


def assert_groups_as_pandas(result, groupby):
    expected = groupby["y"].agg(["size"])
    expected = expected[expected["size"] > 0]
    keys = expected.index.to_frame(index=False)
    found = list(columns(result).values())
    assert found[: keys.shape[1]] == [values(keys.iloc[:, at]) for at in range(keys.shape[1])]
    assert result["n"].tolist() == expected["size"].tolist()


@pytest.mark.parametrize("dropna", [True, False])
@pytest.mark.parametrize(
    "keys",
    [
        lambda df: "g",
        lambda df: ["g", "h"],
        lambda df: df["g"],
        lambda df: [df["t"].dt.month, "g"],
        lambda df: df["g"].sort_index().iloc[9:],
        lambda df: pd.cut(df["y"], [0.1, 0.5, 1]),
        lambda df: df["h"].to_numpy(),
        lambda df: df["h"].tolist(),
        lambda df: [df["h"].tolist(), "g"],
        lambda df: df["t"].dt.date,
        lambda df: df.index % 3,
        lambda df: lambda label: label % 3,
        lambda df: [lambda label: label % 3, df["h"].to_numpy()],
        lambda df: {label: f"k{label % 2}" for label in range(300)},
        lambda df: pd.Grouper(key="g", dropna=False),
        lambda df: UserDict({label: label % 2 for label in range(400)}),
        lambda df: pd.Categorical(df["h"], [2, 7, 0, 1]),
        lambda df: pd.Grouper(key="h", sort=True),
        lambda df: pd.Grouper(key="g"),
        lambda df: pd.Grouper(key="t", freq="W"),
        lambda df: ["g", pd.Grouper(key="t", freq="MS")],
    ],
)
def test_groupby_keys(frame, keys, dropna):
    def groupby():
        return frame.groupby(keys(frame), dropna=dropna, observed=True)

    assert_groups_as_pandas(groupby().r2.score("y", "p"), groupby())


def test_groupby_gives_each_group_its_own_rows(frame):
    for keys in ("h", pd.Grouper(key="t", freq="MS"), [frame["h"], pd.Grouper(key="t", freq="MS")]):
        expected = [r2frame.score(own["y"], own["p"]) for _, own in frame.groupby(keys)]
        found = frame.groupby(keys).r2.score("y", "p").query("n > 1")["r2"].tolist()
        assert found == pytest.approx(expected)


@pytest.mark.parametrize("level", [0, -1, "h", ["h", "g"], [1, 0]])
def test_groupby_levels(frame, level):
    frame = frame.set_index(["g", "h"])
    assert_groups_as_pandas(
        frame.groupby(level=level).r2.score("y", "p"), frame.groupby(level=level)
    )


def test_groupby_a_function_of_a_level(frame):
    groupby = frame.set_index(["g", "h"]).groupby(lambda h: h % 2, level="h")
    assert_groups_as_pandas(groupby.r2.score("y", "p"), groupby)


@pytest.mark.parametrize(
    "group",
    [
        lambda df: df.groupby([str.upper, lambda h: h % 2], level=["k", "h"]),
        lambda df: df.groupby(df.index),
        lambda df: df.groupby(lambda label: label[::-1]),
        lambda df: df.groupby(["h", df["y"] > 0.5]),
    ],
)
def test_groupby_on_several_levels(frame, group):
    groupby = group(frame.assign(k=frame["g"].fillna("c")).set_index(["k", "h"]))
    found, sizes = groupby.r2.score("y", "p"), groupby.size()
    keys = found.iloc[:, :-3].itertuples(index=False)
    keys = [tuple(key) if len(key) > 1 else key[0] for key in keys]
    assert dict(zip(keys, found["n"], strict=True)) == sizes.to_dict()


def test_a_sorting_grouper_keeps_the_order_of_rows(frame):
    key = pd.Grouper(key="h", sort=True)
    for rows in (frame, frame.sort_values("h"), frame[::-1]):
        r2 = rows.groupby(key).r2
        assert r2.rolling("y", "p", window=3).equals(rows.r2.rolling("y", "p", window=3, by="h"))
        assert r2.check("y", "p", at_least=-9).equals(rows)


def test_a_sorting_grouper_that_was_used_again_mixes_no_rows(frame):
    key = pd.Grouper(key="h", sort=True)
    groupby, _ = frame.groupby(key), frame[::-1].groupby(key)
    found = groupby.r2.rolling("y", "p", window=3).reindex(frame.index)
    assert found.equals(frame.r2.rolling("y", "p", window=3, by="h"))


def test_groupby_with_columns_chosen(frame):
    found = frame.groupby("h", as_index=False)[["y", "p"]].r2.score("y", "p")
    pd.testing.assert_frame_equal(found, frame.r2.score("y", "p", by="h"))


@pytest.mark.parametrize("alone", [True, False])
def test_a_groupby_of_buckets_keeps_the_order_of_rows(frame, alone):
    frame.loc[frame.index[5], "t"] = pd.NaT
    weeks = pd.Grouper(key="t", freq="W")
    groupby = frame.groupby(weeks if alone else ["h", weeks])
    assert groupby.r2.rolling("y", "p", window=3).index.equals(frame.index)


def test_groupby_refuses_by(frame):
    with pytest.raises(TypeError, match="by is already set"):
        frame.groupby("g").r2.score("y", "p", by="h")


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
@pytest.mark.parametrize(
    "options",
    [
        *({"freq": freq} for freq in ["D", "3D", "7h", "W", "2W-WED", "ME", "QS", "B"]),
        {"freq": "5h", "closed": "right", "label": "right"},
        {"freq": "7h", "origin": "epoch", "offset": "30min"},
        {"freq": "7h", "origin": "end"},
    ],
    ids=str,
)
def test_calendar_buckets(frame, options, zone):
    frame["t"] = frame["t"].dt.tz_localize("UTC").dt.tz_convert(zone)
    expected = frame.groupby(pd.Grouper(key="t", **options))
    grouper = pd.Grouper(key="t", **options)
    for _ in range(2):
        assert_groups_as_pandas(frame.r2.score("y", "p", by=grouper), expected)
    indexed = frame.set_index("t").r2.score("y", "p", by=pd.Grouper(**options))
    assert_groups_as_pandas(indexed, expected)
    assert indexed["t"].dtype == frame["t"].dtype


@pytest.mark.parametrize("kind", ["datetime64[s]", "timestamp[us][pyarrow]", "period[D]"])
@pytest.mark.parametrize("times", [["2024-01-05", None, "2024-01-06"], [None], []], ids=len)
@pytest.mark.filterwarnings("ignore:Resampling with a PeriodIndex")  # pandas 2 on its own Grouper
def test_a_missing_time_has_a_missing_bucket(kind, times):
    frame = pd.DataFrame({"t": pd.Series(pd.to_datetime(times)).astype(kind), "y": 1})
    by = pd.Grouper(key="t", freq="W")
    result = frame.r2.score("y", "y", by=by)
    expected = {3: [(False, 2), (True, 1)], 1: [(True, 1)], 0: []}[len(times)]
    assert list(zip(result["t"].isna(), result["n"], strict=True)) == expected


@pytest.mark.parametrize(
    ("grouper", "message"),
    [
        ({"key": "g", "freq": "W"}, "'g' has type .* needs times"),
        ({"key": "T", "freq": "W"}, "Did you mean 't'"),
        ({"level": "T"}, "no column 'T'"),
        ({"level": 3}, "no column 3"),
    ],
)
def test_bad_groupers(frame, grouper, message):
    with pytest.raises(ColumnError, match=message):
        frame.r2.score("y", "p", by=pd.Grouper(**grouper))


def test_index_levels_as_keys(frame):
    expected = frame.r2.score("y", "p", by=["g", "h", "t"])
    found = frame.set_index(["t", "g"]).r2.score("y", "p", by=["g", "h", pd.Grouper(level="t")])
    assert columns(found) == columns(expected)


@pytest.mark.parametrize(
    "labels", [[0, 1, 2], [("a", "g"), ("a", "y"), ("b", "y")], [1.5, "y", ("a", 1)]], ids=str
)
def test_any_label_and_a_duplicate_index(labels):
    frame = pd.DataFrame([[7, 1, 1], [7, 3, 2]], [0, 0], pd.Index(labels))
    g, y, p = labels
    expected = {g: [7], "prediction": [p], "r2": [0.5], "n": [2], "n_dropped": [0]}
    assert columns(frame.r2.score(y, [p], by=g)) == expected


def test_a_number_as_baseline_is_never_a_label():
    assert pd.DataFrame([[5, 4, 5], [6, 6, 6], [7, 6, 7]]).r2.score(0, 1, baseline=2) == 0.96


@pytest.mark.parametrize("name", ["y", "a"])
def test_part_of_a_label_suggests_the_whole(name):
    frame = pd.DataFrame({("a", "y"): [1, 2]})
    with pytest.raises(ColumnError, match=r"Did you mean \('a', 'y'\)"):
        frame.r2.score(name, name)


def test_part_of_a_time_is_not_a_label():
    frame = pd.DataFrame([[1, 2]], columns=pd.to_datetime(["2024-01-01", "2024-01-02"]))
    with pytest.raises(ColumnError, match="no column '2024-01'"):
        frame.r2.score("2024-01", "2024-01")
