"""One policy of draws for r2frame, its previous version and its rivals.

Every side has a first draw, whose answer is checked. Then come rounds of one draw each, in shuffled
order, and a side's figure is its best. Only rivals far behind the fastest rival drop out, so both
sides of every ratio have had the same number of draws.
"""

import random
from functools import partial
from itertools import count, product
from time import perf_counter

from benchmarks.results import Result

FAR_BEHIND = 1.5
ONE_OFF_MS = 100  # What a rival's first draw may spend on imports and cold caches.
ROUNDS = 4  # After the first draw, if MAX_SECONDS allows. Quick calls go on to fill MIN_SECONDS.
MIN_SECONDS = 0.3
MAX_SECONDS = 1


def race(workload, contest, options, previous=None):
    """A Result for each host. A side is a pair of its role and its host or name."""
    roles = {"ours": contest.ours, "own": contest.own, "rival": _rivals(contest, options)}
    sides = {
        (role, name): partial(contest.draw, call)
        for role, calls in roles.items()
        for name, call in calls.items()
    }
    best = _first_draws(contest, sides)
    for host in contest.ours if previous else ():
        if reading := previous.draw(host):
            sides["previous", host] = partial(previous.draw, host)
            best["previous", host] = reading.value
    draws = 1 if contest.once else 1 + _rounds(sides, best, random.Random(options.seed))

    rivals = {name: best["rival", name] for name in roles["rival"]}
    results = []
    for host in contest.ours:
        others = rivals | ({contest.own_name: best["own", host]} if contest.own else {})
        figures = best["ours", host], others, best.get(("previous", host))
        results.append(Result(workload, host, *figures, contest.unit, draws))
    return results


def _rivals(contest, options):
    rivals = {} if options.ours_only else contest.rivals()
    skipped = () if options.all_rivals else contest.outsiders
    return {name: call for name, call in rivals.items() if name not in skipped}


def _first_draws(contest, sides):
    readings = {side: draw() for side, draw in sides.items()}
    for host, (role, name) in product(contest.ours, sides):
        if contest.agree and (role == "rival" or (role, name) == ("own", host)):
            try:
                contest.agree(readings["ours", host].answer, readings[role, name].answer)
            except AssertionError as error:
                other = name if role == "rival" else contest.own_name
                raise AssertionError(f"r2frame on {host} disagrees with {other}") from error
    return {side: reading.value for side, reading in readings.items()}


def _rounds(sides, best, rng):
    """Improve `best` in place, and return the number of rounds."""
    start, running = perf_counter(), list(sides)
    for done in count(1):
        fastest = min((best[side] for side in running if side[0] == "rival"), default=0)
        cutoff = FAR_BEHIND * fastest + (ONE_OFF_MS if done <= 2 else 0)
        running = [side for side in running if side[0] != "rival" or best[side] <= cutoff]
        rng.shuffle(running)
        for side in running:
            best[side] = min(best[side], sides[side]().value)
        if perf_counter() - start > (MIN_SECONDS if done >= ROUNDS else MAX_SECONDS):
            return done
