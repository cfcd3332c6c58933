import numpy as np
import pandas as pd

from tests.fit.oracles import sample
from tests.frames import accessor


def test_one_model(eager):
    frame = eager({"height": [175, 172, 155, None], "weight": [78, 82, 62, 70]})
    assert repr(accessor(frame).fit("height", "weight")).splitlines() == [
        "Linear fit: height ~ weight",
        "3 rows used, 1 dropped",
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
    assert lines[4].split()[:3] == ["0", "5", f"{fit.summary().r2[0]:.4g}"]
    assert lines[14] == "… and 2 more groups"


def test_many_terms_are_cut_short():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 50)))
    text = repr(frame.r2.fit(0, list(range(1, 50))))
    assert "+ 9 + … + 49\n" in text
    assert "… and 10 more terms" in text


def test_users_text_stays_text():
    tag = "<b>&\x1b[2J\n"
    frame = pd.DataFrame(sample()).replace({"p": tag, "top": "z" + tag, "q": "q" * 500})
    frame = frame.rename(columns={"y": tag})
    for by in (None, "g"):
        fit = frame.r2.fit(tag, "kind", by=by)
        assert repr(fit).count(r"<b>&\x1b[2J\n") == 2
        assert max(map(len, repr(fit).splitlines())) < 120
        assert "<b>" not in fit._repr_html_()
        assert fit._repr_html_().count("&lt;b&gt;&amp;") == 2


def test_numbers_read_as_text_are_pointed_out(eager):
    data = {"y": list(range(36)), "x": [f"{row % 12}.5" for row in range(36)]}
    frame = accessor(eager(data | {"code": [f"k{x}" for x in data["x"]]}))
    assert "x is text that looks like numbers" in repr(frame.fit("y", "x"))
    assert "looks like numbers" not in repr(frame.fit("y", "code"))
