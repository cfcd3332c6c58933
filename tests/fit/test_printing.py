import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.fit.oracles import panel, sample
from tests.frames import accessor, make


def test_one_model(eager):
    frame = eager({"height": [175, 172, 155, None], "weight": [78, 82, 62, 70]})
    assert repr(accessor(frame).fit("height", "weight")).splitlines() == [
        "Linear fit: height ~ weight",
        "3 rows used, 1 dropped",
        "Standard errors: classical",
        "",
        "term       estimate      se  t_stat  p_value  ci_low  ci_high",
        "intercept     95.98   24.58   3.905   0.1596  -216.3    408.3",
        "weight       0.9643  0.3299   2.923   0.2099  -3.228    5.156",
        "",
        "R² 0.8952 (very good), adjusted 0.7904, leave-one-out -3.852",
        "Residual standard error 4.938 on 1 degree of freedom",
        "F 8.543, p-value 0.2099",
    ]


def test_many_models_get_a_line_each_up_to_ten():
    frame = pd.DataFrame(sample()).assign(g=np.arange(60) % 12)
    fit = frame.r2.fit("y", ["x", "z"], by="g", weights="w", intercept=False)
    lines = str(fit).splitlines()
    assert lines[0] == "Linear fit: y ~ x + z, no intercept, weighted by w"
    assert lines[1] == "12 models by g; 60 rows used, 0 dropped"
    assert lines[5].split()[:3] == ["0", "5", f"{fit.summary().r2[0]:.4g}"]
    assert lines[15] == "… and 2 more groups"


def test_many_terms_are_cut_short():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 50)))
    text = repr(frame.r2.fit(0, list(range(1, 50))))
    assert "+ 9 + … + 49\n" in text
    assert "… and 10 more terms" in text


def test_users_text_stays_text():
    tag = "<b>&\x1b[2J\n"
    frame = pd.DataFrame(sample()).replace({"p": tag, "top": "z" + tag, "q": "q" * 500})
    frame = frame.rename(columns={"y": tag})
    frame[f"c{tag}"] = frame.index % 7
    for by, count in ((None, 3), ("g", 4)):
        fit = frame.r2.fit(tag, "kind", by=by, cluster=f"c{tag}")
        assert repr(fit).count(r"<b>&\x1b[2J\n") == count
        assert max(map(len, repr(fit).splitlines())) < 120
        assert "<b>" not in fit._repr_html_()
        assert fit._repr_html_().count("&lt;b&gt;&amp;") == count


def test_numbers_read_as_text_are_pointed_out(eager):
    data = {"y": list(range(36)), "x": [f"{row % 12}.5" for row in range(36)]}
    frame = accessor(eager(data | {"code": [f"k{x}" for x in data["x"]]}))
    assert "x is text that looks like numbers" in repr(frame.fit("y", "x"))
    assert "looks like numbers" not in repr(frame.fit("y", "code"))


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"errors": "robust"}, "robust (HC3)"),
        ({"cluster": "firm"}, "clustered by firm (15 clusters)"),
        ({"cluster": "firm", "errors": "robust", "by": "g"}, "clustered by firm"),
    ],
)
def test_the_kind_of_errors_is_named(options, kind):
    assert repr(panel().r2.fit("y", "x0", **options)).splitlines()[2] == f"Standard errors: {kind}"


def test_how_the_estimates_vary_between_groups():
    rows = [(g, x, 10 + g * x + e) for g in range(1, 6) for x in (0, 1) for e in (-1, 1)]
    frame = pd.DataFrame([*rows, (6, 0, 9), (6, 0, 11)], columns=["g", "x", "y"])
    assert repr(frame.r2.fit("y", "x", by="g")).split("\n\n")[2].splitlines() == [
        "Estimates across the groups:",
        "term       groups  min  25%  median  75%  max  median se",
        "intercept       6   10   10      10   10   10          1",
        "x               5    1    2       3    4    5      1.414",
    ]


def test_different_reference_levels_are_pointed_out():
    frame = panel()
    assert "different levels" not in repr(frame.r2.fit("y", "kind", by="g"))
    fewer = frame.query("g == 1 or kind != 'low'")
    assert "measure kind from different levels" in repr(fewer.r2.fit("y", "kind", by="g"))


ODD = panel(40, groups=1, clusters=3).assign(
    twice=lambda d: 2 * d.x0,
    lone=lambda d: d.index == 0,
    level=lambda d: d.firm.astype(str),
    infinite=lambda d: d.x0.where(d.index > 0, np.inf),
    absent=np.nan,
    row=lambda d: d.index.astype(str) + "th",
    flat=lambda d: d.y.where(d.kind == "top", 0),
)


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize(
    ("options", "reasons"),
    [
        ({}, []),
        ({"errors": "robust"}, []),
        ({"cluster": "firm"}, []),
        ({"x": "absent"}, ["no row can be used"]),
        ({"x": "infinite"}, ["a value is infinite"]),
        ({"x": "row"}, ["no residual degrees of freedom"]),
        ({"y": "g"}, ["the target is constant"]),
        ({"x": ["x0", "twice"]}, ["collinear"]),
        ({"x": "g"}, ["constant", "no term but the intercept"]),
        ({"x": "lone"}, ["leave-one-out R²: a row has leverage 1"]),
        ({"x": "lone", "errors": "robust"}, ["leave-one-out", "HC3 cannot"]),
        ({"y": "flat", "x": "kind", "errors": "robust"}, ["fit their rows exactly"]),
        ({"cluster": "g"}, ["only one cluster"]),
        ({"x": ["x0", "x1", "x2"], "cluster": "firm"}, ["too few clusters"]),
        ({"x": "level", "cluster": "firm"}, ["rests on one cluster", "too few clusters"]),
    ],
    ids=str,
)
def test_an_undefined_figure_says_why(options, reasons, by):
    text = repr(ODD.r2.fit(**{"y": "y", "x": "x0"} | options, by=by))
    notes = [line for line in text.splitlines() if line.startswith("No ")]
    for note, reason in zip(notes, reasons, strict=True):
        assert reason in note
        assert note.endswith(" (1 group).") == bool(by)


def test_a_source_that_is_read_once_says_so():
    text = repr(accessor(make("reader", sample())).fit("y", "x"))
    assert text.endswith("No leave-one-out R²: the source can be read only once.")


CURVE = {"conc": [1.0, 2, 4, 8, 16, 32], "density": [2.0, 3, 4, 7, 9, 15]}


@pytest.mark.parametrize("frame", [pl.DataFrame(CURVE), pl.LazyFrame(CURVE)], ids=type)
def test_expressions_are_printed(frame):
    conc = pl.col("conc")
    fit = frame.r2.fit(pl.col("density").log(), conc.log(), weights=1 / (conc + 1))
    text = repr(pickle.loads(pickle.dumps(fit)))
    assert text.startswith("Linear fit: density.log() ~ conc.log(), weighted by 1 / (conc + 1)\n")
    assert "\nconc.log() " in text
    assert fit.coefficients()["term"].to_list() == ["intercept", "conc"]
    assert "density ~ logged\n" in repr(frame.r2.fit("density", conc.log().alias("logged")))


def test_expressions_of_one_column_need_no_alias():
    frame, conc = pl.DataFrame(CURVE), pl.col("conc")
    fit = frame.r2.fit("density", ["conc", conc**2, conc.log()])
    assert fit.contributions()["predictor"].to_list() == ["conc", "conc.pow(2)", "conc.log()"]
    x = np.array(CURVE["conc"])
    terms = np.column_stack([x**0, x, x**2, np.log(x)])
    expected = np.linalg.lstsq(terms, CURVE["density"])[0]
    np.testing.assert_allclose(fit.coefficients()["estimate"], expected)
    np.testing.assert_allclose(fit.predict(frame), terms @ expected)
    for twice in (["conc", "conc"], ["conc", (conc**2).alias("conc")]):
        with pytest.raises(ValueError, match="x has two columns named 'conc'"):
            frame.r2.fit("density", twice)


def test_a_pandas_function_is_not_printed_as_its_column():
    frame = pd.DataFrame(CURVE)
    fit = frame.r2.fit(np.log(frame.density), ["conc", lambda d: d.conc**2, lambda d: d.conc**3])
    assert repr(fit).startswith("Linear fit: f(density) ~ conc + f(conc) + f(conc)\n")
    assert fit.coefficients().term.to_list() == ["intercept", "conc", "f(conc)_1", "f(conc)_2"]
