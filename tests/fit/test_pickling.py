"""A `Fit` pickles as plain, versioned data."""

import io
import pickle

import pytest

from tests.fit.oracles import ERRORS, panel
from tests.fit.stored.cases import CASES
from tests.frames import accessor, columns, make, values


def reloaded(fit):
    """Through a pickle that may name nothing of r2frame's but `Fit`."""
    named = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    content = pickle.dumps(fit)
    loaded = Noting(io.BytesIO(content)).load()
    assert {name for name in named if name.startswith("r2frame")} == {"r2frame.Fit"}
    assert b"r2frame._" not in content
    return loaded


def answers(fit, frame):
    tables = fit.summary(), fit.coefficients(), fit.contributions(), fit.interval(frame)
    left_out = values(fit.predict(frame, leave_one_out=True))
    return repr(fit), [(type(own), columns(own)) for own in tables], left_out


@pytest.mark.parametrize("errors", ERRORS)
def test_every_answer_survives(repeatable, errors):
    frame, x = panel().eval("twice = 2 * x0"), ["x0", "kind", "twice"]
    fit = accessor(repeatable(frame)).fit("y", x, by="g", weights="w", **ERRORS[errors])
    assert answers(reloaded(fit), make("polars", frame)) == answers(fit, make("polars", frame))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.fit])
def test_selectors_that_are_not_names(name):
    fit = CASES[name].fitted()
    assert repr(reloaded(fit)) == repr(fit)


def test_a_newer_format_is_refused():
    fit = panel().r2.fit("y", "x0")
    data = fit.__getstate__()
    with pytest.raises(ValueError, match=rf"format {data['version'] + 1}.*Upgrade r2frame"):
        fit.__setstate__({"version": data["version"] + 1})
