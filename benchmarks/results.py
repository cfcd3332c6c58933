"""Results, and their form on disk: a JSON file per suite."""

import json
import platform
import re
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path

import psutil

FOLDER = Path(__file__).parent / "results"
LIBRARIES = ("llvmlite", "numpy", "pandas", "polars", "pyarrow", "duckdb", "polars-ds")
COLUMNS = ("pandas", "polars", "other")


@dataclass(frozen=True)
class Result:
    workload: str
    host: str = ""
    value: float | None = None
    others: dict[str, float] = field(default_factory=dict)
    previous: float | None = None
    unit: str = "ms"
    draws: int = 0
    error: str = ""

    @property
    def column(self):
        return self.host if self.host in COLUMNS else "other"

    @property
    def best_other(self):
        return min(self.others, key=self.others.get)

    @property
    def lead(self):
        """The best other side's figure over ours: above 1, we are ahead."""
        return self.others[self.best_other] / self.value

    @property
    def gain(self):
        """The previous version's figure over ours."""
        return self.previous / self.value


@dataclass(frozen=True)
class Run:
    """One suite's results, with all that is needed to show them."""

    suite: str
    about: str
    cost: bool
    position: int
    setting: str
    results: list[Result]

    @property
    def compared(self):
        return [result for result in self.results if result.others]

    def ratio(self, result):
        return 1 / result.lead if self.cost else result.lead

    def by_workload(self):
        rows = {}
        for result in self.results:
            rows.setdefault(result.workload, []).append(result)
        return rows

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{self.suite}.json").write_text(json.dumps(asdict(self), indent=1))


def load(folder):
    saved = [json.loads(path.read_text()) for path in folder.glob("*.json")]
    runs = [Run(**run | {"results": [Result(**row) for row in run["results"]]}) for run in saved]
    return sorted(runs, key=lambda run: run.position)


def setting(options):
    versions = ", ".join(f"{name} {version(name)}" for name in (*LIBRARIES, "scikit-learn"))
    return (
        f"{options.rows:,} rows unless stated, seed {options.seed}. {_processor()}, "
        f"{psutil.cpu_count()} CPUs, {psutil.virtual_memory().total / 2**30:.0f} GiB. "
        f"Python {platform.python_version()}, {versions}."
    )


def _processor():
    info = Path("/proc/cpuinfo")
    model = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
    return model[1] if model else platform.machine()
