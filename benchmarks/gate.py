"""How often `check(not_worse_than=)` stops a model: python -m benchmarks.gate"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

import r2frame

DAYS = 20


@dataclass(frozen=True)
class Trial:
    """Both models have an R² of 0.75 and errors that correlate by 0.5, until one is made worse."""

    groups: int
    rows: int = 200
    extra: float = 0.0
    """The share by which the new model's mean squared error is larger."""
    in_one: bool = False
    """Whether that is so in one group only."""
    heavy: bool = False
    """Whether errors follow Student's t with 3 degrees of freedom."""
    daily: bool = False
    """Whether half of an error's variance is shared by all rows of a day."""

    def sample(self, rng):
        size = self.groups * self.rows
        g, day = np.divmod(np.arange(size), self.rows)
        day %= DAYS
        noise = rng.standard_t(3, (3, size)) / 3**0.5 if self.heavy else rng.normal(size=(3, size))
        if self.daily:
            noise = (noise + rng.normal(size=(3, DAYS))[:, day]) / 2**0.5
        live, new = (noise[0] + noise[1:]) / 8**0.5
        new *= np.sqrt(1 + self.extra * ((g == 0) | (not self.in_one)))
        y = rng.normal(size=size)
        return pl.DataFrame({"g": g, "day": day, "y": y, "live": y + live, "new": y + new})

    def failures(self, runs, seed=0):
        """The share of runs that the gate stops."""
        rng, stopped = np.random.default_rng(seed), 0
        rule = {"by": "g", "not_worse_than": "live", "cluster": "day" if self.daily else None}
        for _ in range(runs):
            try:
                r2frame.R2(self.sample(rng)).check("y", "new", **rule)
            except r2frame.CheckError:
                stopped += 1
        return stopped / runs


CASES = {
    "equally good": Trial(1),
    "equally good, heavy tails": Trial(1, heavy=True),
    "equally good, errors shared within 20 days, `cluster`": Trial(1, daily=True),
    "5% more squared error everywhere": Trial(1, extra=0.05),
    "twice the squared error in one group": Trial(1, extra=1.0, in_one=True),
}
GROUPS = (1, 10, 100, 1000)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    print("| The new model | " + " | ".join(f"{groups:,}" for groups in GROUPS) + " |")
    print("|---" * (len(GROUPS) + 1) + "|")
    for name, trial in CASES.items():
        rates = (replace(trial, groups=groups).failures(runs) for groups in GROUPS)
        print(f"| {name} | " + " | ".join(f"{rate:.1%}" for rate in rates) + " |", flush=True)


if __name__ == "__main__":
    main()
