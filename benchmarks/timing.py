"""One timing policy for r2frame and its rivals."""

from dataclasses import dataclass, field
from time import perf_counter

# A rival whose first run is this many times the best rival's, and too long for one-off costs to
# explain it, is not run again.
FAR_BEHIND = 2
ONE_OFF_MS = 100


@dataclass(frozen=True)
class Options:
    rows: int
    seed: int
    ours_only: bool


@dataclass(frozen=True)
class Result:
    host: str
    ms: float
    rivals: dict[str, float] = field(default_factory=dict)
    note: str = ""

    @property
    def ratio(self):
        """The fastest rival's time over ours: above 1, we are faster."""
        return min(self.rivals.values()) / self.ms if self.rivals else None


def timed(call):
    start = perf_counter()
    answer = call()
    return (perf_counter() - start) * 1e3, answer


def best_ms(call):
    """Best of three runs: more for a quick call, two for one that takes seconds."""
    times = []
    while len(times) < 2 or sum(times) < (200 if len(times) >= 3 else 1_500):
        times.append(timed(call)[0])
    return min(times)


def race(options, ours, rivals, agree):
    """Yield a Result per host. `ours` maps hosts to calls, and `rivals` maps names to calls.

    Each call's first run is its warm-up, and gives the answer for `agree(ours, theirs)`.
    """
    answers = {host: call() for host, call in ours.items()}
    times = {}
    for name, call in ({} if options.ours_only else rivals).items():
        times[name], theirs = timed(call)
        for host, answer in answers.items():
            try:
                agree(answer, theirs)
            except AssertionError as error:
                error.add_note(f"r2frame on {host} disagrees with {name}")
                raise
    cutoff = FAR_BEHIND * min(times.values(), default=0) + ONE_OFF_MS
    for name, first in times.items():
        if first <= cutoff:
            times[name] = min(first, best_ms(rivals[name]))
    for host, call in ours.items():
        yield Result(host, best_ms(call), times)
