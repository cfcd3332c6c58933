"""Text and categorical predictors."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from r2frame import R2, ColumnError
from tests.fit.oracles import sample
from tests.frames import accessor, columns, make, values

ORDER = ["unused", "top", "mid", "low"]
PANDAS, POLARS = make("pandas", sample()), make("polars", sample())
CODED = pa.DictionaryArray.from_arrays(
    [ORDER.index(level) for level in sample()["kind"]], ORDER, ordered=True
)


@pytest.mark.parametrize(
    ("frame", "levels"),
    [
        (PANDAS.astype({"kind": object}), "low mid top"),
        (PANDAS.astype({"kind": pd.CategoricalDtype(ORDER)}), "top mid low"),
        (POLARS.cast({"kind": pl.Categorical}), "low mid top"),
        (POLARS.cast({"kind": pl.Enum(ORDER)}), "top mid low"),
        (POLARS.cast({"kind": pl.Enum(ORDER)}).lazy(), "top mid low"),
        (pa.table(sample() | {"kind": CODED}), "top mid low"),
    ],
    ids=["object", "category", "Categorical", "Enum", "lazy Enum", "dictionary"],
)
def test_the_reference_is_the_first_used_level(frame, levels):
    reference, *others = levels.split()
    fit, means = R2(frame).fit("y", "kind"), PANDAS.groupby("kind").y.mean()
    terms = columns(fit.coefficients())
    assert terms["term"] == ["intercept", *(f"kind[{level}]" for level in others)]
    expected = [means[reference], *(means[others] - means[reference])]
    assert terms["estimate"] == pytest.approx(expected)
    for new in (PANDAS, POLARS, POLARS.cast({"kind": pl.Enum(ORDER[::-1])})):
        assert values(fit.predict(new)) == pytest.approx(means[PANDAS.kind].to_list())


def test_each_group_has_the_levels_of_its_used_rows(source):
    data = {
        "g": [0] * 5 + [1] * 6 + [2] * 2,
        "k": list("aabbc" + "abbccd" + "dd"),
        "y": [1, 3, 5, 7, None, 9, 1, 3, 6, 8, 9, 1, 3],
        "w": [1] * 5 + [0, 1, 1, 1, 1, None, 1, 1],
    }
    fit = accessor(source(data)).fit("y", "k", by="g", weights="w")
    terms = columns(fit.coefficients())
    assert terms["term"] == ["intercept", "k[b]", "intercept", "k[c]", "intercept"]
    assert terms["estimate"] == pytest.approx([2, 4, 2, 5, 2])
    assert columns(fit.summary())["n_dropped"] == [1, 2, 0]
    expected = [2, 2, 6, 6, None, None, 2, 2, 7, 7, None, 2, 2]
    assert values(fit.predict(make("pandas", data))) == pytest.approx(expected)


def test_numeric_categories_are_levels_and_booleans_are_numbers():
    frame = PANDAS.assign(size=pd.Categorical([10, 2, 2] * 20), flag=PANDAS.z > 0)
    fit = frame.r2.fit("y", ["size", "flag"])
    assert fit.coefficients().term.to_list() == ["intercept", "size[10]", "flag"]
    assert fit.predict(frame.astype({"size": int})).equals(fit.predict(frame))


def test_a_level_with_one_row_cannot_be_left_out():
    summary = PANDAS.assign(kind=["only", *PANDAS.kind[1:]]).r2.fit("y", "kind", by="g").summary()
    assert summary.loo_r2.isna().to_list() == [True, False]
    assert summary.r2.notna().all()


@pytest.mark.parametrize("rows", [2000, 140_000])
def test_an_id_column_is_named_with_a_way_out(source, rows):
    ids = np.arange(rows)
    frame = source({"y": ids, "kind": (ids % 2).astype(str), "id": ids.astype(str)})
    with pytest.raises(ColumnError, match=r"'id' has at least .* 1,024 terms.*by='id'"):
        accessor(frame).fit("y", ["kind", "id"])


def test_the_limit_is_on_terms_per_group():
    ids = np.arange(6000) // 2
    frame = pd.DataFrame({"y": np.arange(6000), "id": ids.astype(str), "g": ids // 3})
    assert frame.r2.fit("y", "id", by="g").summary().r2.to_list() == pytest.approx([32 / 35] * 1000)
    with pytest.raises(ValueError, match="x has 1,025 predictors"):
        pd.DataFrame(np.zeros((2, 1026))).r2.fit(0, list(range(1, 1026)))


def test_a_thousand_terms():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"y": rng.normal(size=3000), "k": (np.arange(3000) % 1000).astype(str)})
    fit = frame.r2.fit("y", "k")
    assert len(fit.coefficients()) == 1000
    np.testing.assert_allclose(fit.predict(frame), frame.groupby("k").y.transform("mean"), 0, 1e-12)


def test_each_term_names_its_reference_level(eager):
    data = {
        "g": [1] * 6 + [2] * 4,
        "kind": [*"abcabc", *"bcbc"],
        "y": [1, 2, 4, 2, 4, 5, 1, 3, 2, 5],
    }
    data["x"] = [1, 3, 2, 5, 4, 7, 1, 2, 2, 5]
    verbs = accessor(eager(data))
    found = columns(verbs.fit("y", ["x", "kind"], by="g").coefficients())
    assert list(zip(found["term"], found["reference"], strict=True)) == [
        *[("intercept", None), ("x", None), ("kind[b]", "a"), ("kind[c]", "a")],
        *[("intercept", None), ("x", None), ("kind[c]", "b")],
    ]
    assert set(columns(verbs.fit("y", "kind", intercept=False).coefficients())["reference"]) == {
        None
    }
