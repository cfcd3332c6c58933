"""What a benchmark is made of: suites of cells, each of which builds a contest."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple


@dataclass(frozen=True)
class Options:
    rows: int
    seed: int
    ours_only: bool = False
    all_rivals: bool = False


@dataclass(frozen=True)
class Suite:
    about: str
    cells: Callable
    """Takes the Options and yields `(workload, build)`. `build()` makes the data and returns a
    Contest, so a cell that is filtered out costs nothing. Cells on different hosts may share a
    workload, and then share a row of the table."""
    cost: bool = False
    """Whether the ratio is r2frame's figure over the other side's, so that lower is better."""
    modelled: bool = False
    """Whether it reaches inside r2frame, and so cannot measure a previous version."""


class Reading(NamedTuple):
    """A call that measures itself returns this. Any other call is timed."""

    value: float
    answer: object = None


@dataclass
class Contest:
    ours: dict[str, Callable]
    """r2frame's call on each host."""
    rivals: Callable[[], dict[str, Callable]] = dict
    """Prepares the other tools' calls, by name. Every host meets all of them."""
    agree: Callable | None = None
    """Raises AssertionError unless our answer, the first argument, matches the other side's."""
    outsiders: tuple[str, ...] = ()
    """Rivals that are too slow here to be worth a draw, unless `all_rivals` asks for it."""
    own: dict[str, Callable] = field(default_factory=dict)
    """For each host, another call of r2frame to measure against, known as `own_name`."""
    own_name: str = ""
    unit: str = "ms"
    repeats: int = 1
    """Calls in a row per draw, for calls so short that the previous side's traces would count."""
    once: bool = False
    """Whether every side gets a single draw."""

    def draw(self, call):
        readings = (measure(call) for _ in range(self.repeats))
        return min(readings, key=lambda reading: reading.value)


def measure(call):
    start = perf_counter()
    answer = call()
    ms = (perf_counter() - start) * 1e3
    return answer if isinstance(answer, Reading) else Reading(ms, answer)
