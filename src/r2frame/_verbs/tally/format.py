"""The stored format. Files outlive releases: a change to a name or meaning needs a new version."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations
from typing import Any

import numpy as np

from r2frame._engine import Array, Count, Factor, Grouping, Sum, centred, column, total
from r2frame._query.keys import Keys
from r2frame._query.query import Inputs, Query
from r2frame._query.source import Host, Series
from r2frame._statistics.paired import gain_sum
from r2frame._statistics.scores import Y, absolutes, deviation, error, squares
from r2frame.errors import DataError

VERSION = 1
HEADER = "tally"
ONE = "one"
"""A column of ones, by which rows that were added up show."""
COUNTS = {"n_dropped": Count.DROPPED, "n_no_target": Count.NO_TARGET, "n_lacking": Count.LACKING}
_HELD = ("y", "pred", "weights", "baseline", "by")


@dataclass(frozen=True, slots=True)
class Catalog:
    """The columns of numbers: their names, and what they hold. A mean also has a low part."""

    sums: list[tuple[str, Sum]]
    means: list[tuple[str, Factor]]

    def names(self) -> list[str]:
        means = [name + part for name, _ in self.means for part in ("", "_low")]
        return list(dict.fromkeys(["n", *COUNTS, *means, *dict(self.sums), ONE]))


@lru_cache(64)
def catalog(slots: tuple[int, ...], baseline: bool) -> Catalog:
    """For models that a tally numbers as `slots`. The names do not depend on the baseline."""
    y, d = centred(Y), deviation(Inputs(len(slots), has_baseline=baseline))
    shared = {"n": total(weight_power=0), "weight": total(), "ss_y": squares(y)}
    shared |= {"abs_y": absolutes(Y), "sum_d": total(d), "ss_tot": squares(d)}
    shared |= {f"w2_d{power}": total(*[d] * power, weight_power=2) for power in range(5)}
    sums, means = list(shared.items()), [("mean_y", Y)]
    for model, slot in enumerate(slots, 1):
        e, pred = error(model), centred(column(model))
        of_model = {"sum_e": total(e), "abs_e": absolutes(e), "ss_res": squares(e)}
        of_model |= {"ss_pred": squares(pred), "ss_e": squares(centred(e))}
        of_model |= {"sp_pred_y": total(pred, y), "sp_pred_e": total(pred, centred(e))}
        of_model |= {
            f"w2_e2_d{power}": total(e, e, *[d] * power, weight_power=2) for power in range(3)
        }
        of_model |= {"w2_e4": total(e, e, e, e, weight_power=2)}
        sums += [(f"{name}_{slot}", each) for name, each in of_model.items()]
        means += [(f"mean_pred_{slot}", column(model)), (f"mean_e_{slot}", e)]
    # Taken row by row, since a difference of two SSres loses the digits of near-equal models.
    for (model, a), (other, b) in permutations(enumerate(slots, 1), 2):
        if a < b:
            sums.append((f"gain_{a}_{b}", gain_sum(model, other)))
    return Catalog(sums, means)


def numbered(models: int) -> tuple[int, ...]:
    return tuple(range(1, models + 1))


def contents(query: Query) -> dict[str, Any]:
    """What a query's tally holds. Names are text, as they are in Parquet."""
    y, pred, weights, baseline, by = (list(map(str, query.names[role])) for role in _HELD)
    return {
        "y": y[0],
        "pred": pred,
        "weights": weights[0] if weights else None,
        "baseline": baseline[0] if baseline else query.fixed_baseline,
        "by": sorted(by),
    }


def header(held: dict[str, Any], exponents: dict[str, int]) -> str:
    entries = {"version": VERSION, **held} | ({"exponents": exponents} if exponents else {})
    return json.dumps(entries, ensure_ascii=False, separators=(",", ":"))


def damaged(cause: str) -> DataError:
    return DataError(
        f"This tally is damaged: {cause}. Its rows may be filtered and concatenated, but not "
        "changed. Take it again with r2.tally(...)."
    )


def _parse(text: Any) -> tuple[dict[str, Any], dict[str, float]]:
    """What a header says that its row holds, and the row's exponents."""
    try:
        entries = json.loads(text)
        if (version := entries["version"]) == VERSION:
            held = {role: entries[role] for role in _HELD} | {"pred": list(entries["pred"])}
            return held, {
                name: float(power) for name, power in entries.get("exponents", {}).items()
            }
    except (ValueError, TypeError, KeyError, AttributeError):
        raise damaged(f"column {HEADER!r} holds {text!r:.80}") from None
    raise DataError(
        f"This tally has format version {version}, and this r2frame reads version {VERSION}. "
        "Upgrade r2frame, or take the tally again with this one."
    )


def in_words(held: dict[str, Any], roles: Iterable[str] = _HELD) -> str:
    return ", ".join(f"{role}={held[role]!r}" for role in roles)


def read_headers(host: Host, headers: Series) -> tuple[dict[str, Any], dict[str, Array]]:
    """What all of some rows hold, which is empty without rows, and any exponents by column."""
    if not len(headers):
        return {}, {}
    grouping = Grouping(Keys(host, [HEADER], [headers]), len(headers))
    grouping.find()
    (texts,) = grouping.keys.to_lists()
    (held, *others), exponents = zip(*map(_parse, texts), strict=True)
    for other in others:
        if other != held:
            raise DataError(
                f"These tallies are not alike: one holds {in_words(held)}, and another "
                f"{in_words(other)}. Filter on the column {HEADER!r}, or read them apart."
            )
    if not (names := set().union(*exponents)):
        return held, {}
    rows = grouping.row_groups()
    return held, {
        name: np.array([powers.get(name, 0) for powers in exponents])[rows] for name in names
    }
