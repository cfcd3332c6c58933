"""Models share their rows, and an eager frame says when one of them costs the others some."""

import pytest

from r2frame import R2, DroppedRowsWarning
from tests.frames import accessor, columns, make

DATA = {
    "y": [1, 2, 4, 7, None, 3],
    "a": [1, 2, 3, 5, 1, None],
    "b": [1, None, 4, 6, None, None],
    "w": [1, 0, 1, 1, 1, 1],
    "g": [1, None, 1, 1, 1, 1],
}


@pytest.mark.parametrize("verb", ["score", "report", "pooled", "compare", "tally"])
def test_the_model_is_named(eager, verb):
    call = getattr(accessor(eager(DATA)), verb)
    with pytest.warns(
        DroppedRowsWarning, match=r"^Prediction 'b' is missing in 1 row that"
    ) as seen:
        found = columns(call("y", ["a", "b"], by="g"))
    assert [warning.filename for warning in seen] == [__file__]
    assert found == columns(call("y", ["a", "b"], by="g", missing="drop"))
    assert found["n"][0] == 3


def test_plots_warn_too():
    with pytest.warns(DroppedRowsWarning, match="'b'"):
        make("polars", DATA).r2.plot.compare("y", ["a", "b"])


def test_rows_that_no_model_could_use_are_no_loss():
    frame = make("pandas", DATA)
    assert frame.r2.score("y", ["a", "b"], weights="w")["n"].to_list() == [3, 3]
    assert frame.groupby("g").r2.score("y", ["a", "b"])["n"].to_list() == [3, 3]


@pytest.mark.parametrize("kind", ["polars-lazy", "dask", "reader"])
def test_other_sources_only_count_them(kind):
    assert columns(R2(make(kind, DATA)).score("y", ["a", "b"]))["n_dropped"] == [3, 3]
