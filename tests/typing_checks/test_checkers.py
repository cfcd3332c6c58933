"""Check the files in cases/ as a user's code. Errors belong on the lines marked `rejected` only.

The checkers see an environment of links to a few installed packages. That is how a host can be
absent, and it spares them from reading numpy, scipy and llvmlite.
"""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

CASES = Path(__file__).with_name("cases")
SITE = Path(sysconfig.get_path("purelib"))
PYARROW_STUB = """
class ChunkedArray: ...
class RecordBatchReader:
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...
class Table:
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...
    def append_column(self, name: str, column: ChunkedArray) -> Table: ...
class Dataset:
    def scanner(self) -> object: ...
"""
PANDAS, POLARS = ["pandas", "pandas-stubs"], ["polars"]
SETUPS = {
    "pandas alone": (PANDAS, ["*_pandas.py"]),
    "polars alone": (POLARS, ["*_polars.py"]),
    "everything": ([*PANDAS, *POLARS, "dask", "duckdb", "_duckdb-stubs", "matplotlib"], ["*.py"]),
}


def folder_of(package):
    return Path(find_spec(package).origin).parent


@pytest.fixture(params=SETUPS)
def project(request, tmp_path):
    """A folder with some cases, and an environment in `env`."""
    packages, patterns = SETUPS[request.param]
    venv.create(tmp_path / "env", symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path / "env"}))
    shutil.copytree(
        folder_of("r2frame"), site / "r2frame", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in packages:
        (site / name).symlink_to(SITE / name)
    if request.param == "everything":
        (site / "pyarrow-stubs").mkdir()
        (site / "pyarrow-stubs" / "__init__.pyi").write_text(PYARROW_STUB)
    for pattern in patterns:
        for case in CASES.glob(pattern):
            shutil.copy(case, tmp_path)
    return tmp_path


def rejected(files):
    return {
        (file.name, number)
        for file in files
        for number, line in enumerate(file.read_text().splitlines(), 1)
        if line.endswith("# rejected")
    }


def run(project, *command):
    done = subprocess.run(command, cwd=project, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_mypy_with_the_plugin(project):
    (project / "mypy.ini").write_text("[mypy]\nstrict = True\nplugins = r2frame.mypy\n")
    files = list(project.glob("*.py"))
    for _ in ("cold", "cached"):
        output = run(
            project, sys.executable, "-m", "mypy", "--python-executable=env/bin/python", *files
        )
        errors = {(name, int(n)) for name, n in re.findall(r"(\w+\.py):(\d+): error", output)}
        assert errors == rejected(files), output
        for file in files:
            file.write_text(file.read_text() + "edited = True\n")


@pytest.mark.slow
def test_pyright(project):
    # The wheel's own script, since its Python launcher may go to the network.
    if (node := shutil.which("node")) is None:
        pytest.skip("pyright needs node")
    files = list(project.glob("on_*.py"))
    script = folder_of("pyright") / "dist" / "index.js"
    output = run(project, node, script, "--outputjson", "--pythonpath", "env/bin/python", *files)
    found = [d for d in json.loads(output)["generalDiagnostics"] if d["severity"] == "error"]
    errors = {(Path(d["file"]).name, d["range"]["start"]["line"] + 1) for d in found}
    assert errors == rejected(files), output
