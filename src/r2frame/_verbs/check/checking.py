"""`check`: a gate that passes only if every judged group is known to be good enough."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from r2frame._engine import Array, Count, Sums
from r2frame._query.arguments import confidence_level, number, whole_number
from r2frame._query.binding import bind
from r2frame._query.keys import Keys
from r2frame._query.query import Query
from r2frame._query.source import Labels, Source, Table
from r2frame._query.state import State
from r2frame._query.tables import keyed
from r2frame._query.text import counted
from r2frame._statistics.paired import paired_layout
from r2frame._statistics.scores import Scores, score_layout
from r2frame._statistics.units import Units
from r2frame._statistics.verdicts import CAUSES, DEFINED
from r2frame._verbs.check.shortfall import shortfall
from r2frame.errors import CheckError

_SHOWN = 10
_MISSING, _LOW, _WORSE, _UNTESTED = 1, 2, 4, 8
_FAULTS = {
    _LOW: "low score",
    _WORSE: "worse than reference",
    _UNTESTED: "cannot be tested",
    _MISSING: "too many missing",
}
_REASONS = (
    *CAUSES,
    *(" and ".join(text for bit, text in _FAULTS.items() if bit & bits) for bits in range(16)),
)


def describe_keys(keys: Keys, rows: Array) -> list[str]:
    """Some groups' keys, as in `region='north', day=2024-01-31`."""
    values = list(map(keys.host.to_list, keys.take(rows).series))
    return [
        ", ".join(
            f"{name}={key[row]!r}" if isinstance(key[row], str) else f"{name}={key[row]}"
            for name, key in zip(keys.names, values, strict=True)
        )
        for row in range(len(rows))
    ]


@dataclass(slots=True)
class _Limits:
    at_least: float | None
    max_missing: float
    skip_below: int
    margin: float
    confidence: float


def _known(sums: Sums) -> Array:
    known: Array = sums.n + sums.count() - sums.count(Count.NO_TARGET)
    return known


class _Judgement:
    """The failures, one per group and model, in the order of a result's rows.

    A test against a reference can add one more group, of all judged rows, which only that fails.
    """

    def __init__(self, query: Query, state: State, limits: _Limits) -> None:
        self._query, self._limits = query, limits
        self._reference = query.names.get("not_worse_than")
        units = Units(query, state) if self._reference else None
        groups = units.state if units else state
        self._keys, self._n_groups, sums = groups.keys, len(groups), groups.sums
        judged = _known(sums) >= limits.skip_below
        self._n_judged = int(judged.sum())
        if units:
            sums, delta, p = shortfall(query, state, units, judged, limits.margin)

        self._scores = scores = Scores(query, sums)
        self._known, self._lacking = _known(sums), sums.count(Count.LACKING)
        models = scores.models[: len(query.names["pred"])]
        r2 = np.column_stack([scores.r2(model) for model in models])
        cause = np.column_stack([scores.cause(model) for model in models])
        self._gaps = self._lacking / self._known > limits.max_missing
        low = r2 < (-np.inf if limits.at_least is None else limits.at_least)
        faults = _LOW * low + _MISSING * self._gaps[:, None]
        if units:
            faults += _WORSE * (p < 1 - limits.confidence) + _UNTESTED * np.isnan(p)
        faults[self._n_groups :] &= _WORSE
        self._gaps[self._n_groups :] = False

        failed = faults > 0
        failed[: self._n_groups] |= cause[: self._n_groups] != DEFINED
        failed[: self._n_groups] &= judged[:, None]
        self._groups, self._models = failed.nonzero()
        self._r2 = r2[failed]
        self._reasons = np.where(cause == DEFINED, DEFINED + faults, cause)[failed]
        self._test = {"delta": delta[failed], "p_adjusted": p[failed]} if units else {}
        self._is_group = self._groups < self._n_groups

    def passed(self) -> bool:
        return self._n_judged > 0 and not len(self._groups)

    def failures(self) -> Table:
        query, groups = self._query, self._groups
        columns: dict[str, Any] = {
            "r2": self._r2,
            "n": self._scores.n[groups],
            "n_dropped": self._scores.n_dropped[groups],
            "reason": Labels(_REASONS, self._reasons),
            **self._test,
        }
        if query.several:
            columns = {"prediction": Labels(query.names["pred"], self._models), **columns}
        if not (self._reference and self._keys):
            return keyed(self._keys.take(groups), columns)
        levels = self._is_group * len(self._keys)
        return keyed(self._keys.leading(groups, levels), {"level": levels, **columns})

    def message(self) -> str:
        names, limits = self._query.names, self._limits
        baseline = "".join(f" with baseline {name!r}" for name in names["baseline"])
        predictions = ", ".join(map(repr, names["pred"]))
        title = f"R² check of {predictions} against {names['y'][0]!r}{baseline} failed"
        if not self._n_judged:
            why = f"no group has skip_below={limits.skip_below} rows with a known target"
            why = why if self._n_groups else "there are no rows"
            return f"{title}: nothing was judged, because {why}."
        if self._keys and (groups := len(np.unique(self._groups[self._is_group]))):
            title += f" in {groups:,} of {counted(self._n_judged, 'group')}"
        rules = [] if limits.at_least is None else [f"at_least={limits.at_least:.15g}"]
        if self._reference:
            rules += [f"not_worse_than={self._reference[0]!r}", f"margin={limits.margin:.15g}"]
        worst = np.lexsort([self._test.get("delta", self._r2), self._is_group])
        shown, rest = worst[:_SHOWN], worst[_SHOWN:]
        lines = [f"{title} ({', '.join(rules)}):", *map(self._line, shown)]
        if len(rest):
            counts = zip(_REASONS, np.bincount(self._reasons[rest]), strict=False)
            tally = ", ".join(f"{count:,} {reason}" for reason, count in counts if count)
            lines.append(f"and {len(rest):,} more ({tally}); the error's .failures has them all")
        return "\n  ".join(lines)

    def _line(self, failure: int) -> str:
        group, r2, limits = self._groups[failure], self._r2[failure], self._limits
        labels = ["all rows"] if self._keys else []
        if self._keys and self._is_group[failure]:
            labels = describe_keys(self._keys, np.array([group]))
        if self._query.several:
            labels.append(f"prediction {self._query.names['pred'][self._models[failure]]!r}")
        line = (
            f"{', '.join(labels) or 'all rows'}: {_REASONS[self._reasons[failure]]}; "
            f"R² {_shown(r2, limits.at_least or 0)} on {counted(self._scores.n[group], 'row')}"
        )
        if self._test and not np.isnan(r2):
            delta, p = (own[failure] for own in self._test.values())
            untested = "a test needs two rows or clusters, and a finite reference"
            line += f"; {untested}" if np.isnan(p) else f"; delta {delta:.3g}, p_adjusted {p:.2g}"
        if self._gaps[group]:
            line += (
                f"; {self._lacking[group]:,} of {self._known[group]:,} rows with a known target "
                f"lack a prediction, weight or baseline (max_missing={limits.max_missing:.15g})"
            )
        return line


def _shown(r2: float, bound: float) -> str:
    """Four digits, or all if four would put the score on the other side of the bound."""
    if np.isnan(r2):
        return "undefined"
    short = f"{r2:.4g}"
    return short if (float(short) < bound) == (r2 < bound) else repr(float(r2))


def check(
    source: Source,
    y: Any,
    *,
    at_least: Any,
    not_worse_than: Any,
    margin: Any,
    cluster: Any,
    confidence: Any,
    max_missing: Any,
    skip_below: Any,
    **arguments: Any,
) -> Any:
    if at_least is None and not_worse_than is None:
        raise TypeError("check needs at_least (an R²), not_worse_than (a prediction) or both.")
    limits = _Limits(
        None if at_least is None else number("at_least", at_least, high=1),
        number("max_missing", max_missing, 0, 1),
        whole_number("skip_below", skip_below, 0),
        number("margin", margin, 0),
        confidence_level(confidence),
    )
    source.require_repeatable("check")
    if not_worse_than is None:
        query, selection = bind(source, y, **arguments)
        layout = score_layout(query.n_models, query.weighted, query.has_baseline, True)
    else:
        query, selection = bind(
            source, y, not_worse_than=not_worse_than, cluster=cluster, **arguments
        )
        layout = paired_layout(query, query.n_models, count_causes=True)
    state = query.reduce(selection, layout)
    with np.errstate(all="ignore"):
        judgement = _Judgement(query, state, limits)
    failures = judgement.failures()  # refuses a key named like a column, on a pass too
    if judgement.passed():
        return source.original
    raise CheckError(judgement.message(), query.host.frame(failures))
