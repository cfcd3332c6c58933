from typing import assert_type

import pandas as pd

from r2frame import R2, Fit, score


def accepted(df: pd.DataFrame, names: list[str], key: str | None) -> None:
    r2 = R2(df)
    assert_type(r2, R2[pd.DataFrame])
    assert_type(r2.score("y", "p", weights="w", baseline=1.5, missing="raise"), float)
    assert_type(r2.score(0, ("a", "b"), by=None), float)
    assert_type(r2.score("y", names), pd.DataFrame)
    assert_type(r2.score("y", "p", by="g"), pd.DataFrame)
    assert_type(r2.score("y", "p", by=names), pd.DataFrame)
    assert_type(r2.score("y", "p", by=pd.Grouper(key="t", freq="W")), pd.DataFrame)
    assert_type(r2.score("y", "p", by=key), pd.DataFrame | float)
    assert_type(r2.report("y", "p", bands={"usable": 0.6}), pd.DataFrame)
    assert_type(r2.pooled("y", "p", by="g"), pd.DataFrame)
    assert_type(r2.compare("y", names, adjust=None), pd.DataFrame)
    assert_type(r2.check("y", "p", at_least=0.5), pd.DataFrame)
    assert_type(r2.rolling("y", "p", window="7d", order_by="t"), "pd.Series[float]")
    fit = assert_type(r2.fit("y", names, intercept=False), Fit[pd.DataFrame])
    assert_type(fit.summary(), pd.DataFrame)
    assert_type(fit.coefficients(0.9), pd.DataFrame)
    assert_type(r2.fit("y", "x", errors="robust", cluster="g").contributions(), pd.DataFrame)
    assert_type(fit.predict(df, leave_one_out=True), "pd.Series[float]")
    assert_type(fit.predict(df), "pd.Series[float]")
    assert_type(fit.interval(df, "confidence"), pd.DataFrame)
    assert_type(R2(df.groupby("g")).score("y", "p"), pd.DataFrame)
    assert_type(R2(df.groupby("g")).fit("y", "x"), Fit[pd.DataFrame])
    assert_type(score(df["y"], [1, 2], baseline=2), float)
    assert_type(score(df, df, sample_weight=[1, 2], multioutput="variance_weighted"), float)
    assert_type(score(df, df, multioutput=[1, 2.5], missing="drop"), float)
    assert_type(r2.score(df["y"], df["p"], weights=lambda d: d["w"]), float)
    assert_type(r2.score("y", pd.col("p") * 2, baseline=pd.Timedelta(5, "s")), float)
    assert_type(r2.score("y", "p", by=df["g"]), pd.DataFrame)
    assert_type(r2.score("y", "p", by=df.columns[:2]), pd.DataFrame)
    assert_type(r2.score("y", df.columns[4:8]), pd.DataFrame)
    assert_type(r2.score("y", {"old": "p", "new": df["q"]}), pd.DataFrame)
    assert_type(r2.compare("y", {"old": "p", "new": df["q"]}), pd.DataFrame)
    assert_type(r2.fit("y", df.columns[4:8]), Fit[pd.DataFrame])
    assert_type(r2.rolling("y", "p", window=pd.offsets.Day(3), order_by="t"), "pd.Series[float]")


def refused(df: pd.DataFrame) -> None:
    r2 = R2(df)
    r2.score("y")  # rejected
    r2.score("y", "p", missing="ignore")  # rejected
    r2.score("y", "p", weight="w")  # rejected
    r2.score("y", "p", min_n=0.5)  # rejected
    r2.score(["y"], "p")  # rejected
    r2.score("y", "p").head()  # rejected
    r2.compare("y", ["a", "b"], adjust="bonferroni")  # rejected
    r2.check("y", "p", not_worse_than="q", margin="1%")  # rejected
    r2.rolling("y", ["a", "b"], window=3)  # rejected
    r2.fit("y", "x").interval(df, kind="both")  # rejected
    r2.plot.segments("y", "p", by="g", confidence="high")  # rejected
    R2(df.groupby("g")).score("y", "p", by="h")  # rejected
    R2([1, 2])  # rejected
    r2.score({"a": "y"}, "p")  # rejected
    r2.score("y", "p", by={"a": "g"})  # rejected
    score([1], [2], multioutput="mean")  # rejected
    score(1.0, 2.0)  # rejected
