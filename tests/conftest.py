import gc
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings

from tests import frames

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all the imported libraries and the tests


def _kinds(kinds):
    """Those that are slow to start have tests of their own in `hosts`."""
    slow = ("dask", "dataset", "duckdb")
    return [pytest.param(kind, marks=pytest.mark.slow if kind in slow else ()) for kind in kinds]


@pytest.fixture(params=_kinds(frames.ALL))
def source(request):
    """Makes each kind of source from a dict of columns."""
    return partial(frames.make, request.param)


@pytest.fixture(params=_kinds(frames.REPEATABLE))
def repeatable(request):
    return partial(frames.make, request.param)


@pytest.fixture(params=frames.EAGER)
def eager(request):
    return partial(frames.make, request.param)


@pytest.fixture(scope="session")
def nist():
    """The folder of NIST's Statistical Reference Datasets, which is not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "nist"
    if not folder.is_dir():
        pytest.skip(f"NIST's StRD files are not in {folder}")
    return folder
