"""Checks that a rival's answer is ours. A mismatch raises AssertionError."""

import numpy as np
import polars as pl
from numpy.testing import assert_allclose, assert_array_equal


def as_polars(answer):
    if isinstance(answer, float):
        return pl.DataFrame({"r2": [answer]})
    return pl.DataFrame(answer)


def same_keys(ours, theirs, by):
    """The same keys in the same order. Libraries differ in their date and category types."""
    for key in by:
        common = pl.Date if ours[key].dtype.is_temporal() else ours[key].dtype
        common = pl.String if common in (pl.Categorical, pl.Enum) else common
        assert ours[key].cast(common).equals(theirs[key].cast(common)), f"keys in {key!r} differ"


def same_r2(ours, theirs, rounding=1e-10):
    ours, theirs = np.asarray(ours, dtype=float), np.asarray(theirs, dtype=float)
    assert ours.shape == theirs.shape, f"{ours.size} scores against {theirs.size}"
    # Where SStot is 0, or lost in a rival's rounding, it gives NaN or a huge number of any sign.
    lost = np.isnan(ours) | (rounding * (1 - ours) > 1)
    assert not (abs(theirs[lost]) < 1e3).any(), "only the rival has an ordinary score"
    # A rival's SStot has an absolute error. As 1 - R² goes with 1 / SStot, the error in R² goes
    # with its square, which matters in a group of two nearly equal rows.
    ours, theirs = ours[~lost], theirs[~lost]
    wrong = ~(abs(ours - theirs) <= rounding * (1 + (1 - ours) ** 2))
    assert not wrong.any(), f"{wrong.sum()} scores differ: {ours[wrong]} against {theirs[wrong]}"


def same_scores(data, ours, theirs):
    """Ours is long. A rival's is wide, with a column per prediction, and is not made to reshape."""
    ours, theirs = as_polars(ours), as_polars(theirs)
    per_group = ours.gather_every(len(data.preds))
    same_keys(per_group, theirs, data.by)
    for count in {"n", "n_dropped"} & set(ours.columns) & set(theirs.columns):
        assert_array_equal(per_group[count], theirs[count], err_msg=count)
    rounding = 1e-4 if data.polars["y"].dtype == pl.Float32 else 1e-10
    same_r2(ours["r2"], theirs.select(data.preds).to_numpy().ravel(), rounding)


def same_columns(by, names, ours, theirs):
    ours, theirs = as_polars(ours), as_polars(theirs)
    same_keys(ours, theirs, by)
    for name in names:
        (same_r2 if name == "r2" else same_values)(ours[name], theirs[name])


def same_values(ours, theirs):
    assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), rtol=1e-7, atol=1e-9)


def same_estimates(ours, theirs):
    """A rival's is a matrix: a row per group in the keys' order, and the intercept first."""
    same_values(ours["estimate"], np.ravel(theirs))
