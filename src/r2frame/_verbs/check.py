"""`check`: a gate that passes only if every judged group is known to be good enough."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from r2frame._engine import Array, Count
from r2frame._verbs.arguments import counted, number, whole_number
from r2frame._verbs.binding import Query, bind
from r2frame._verbs.keys import Keys
from r2frame._verbs.score import Scores, score_layout
from r2frame._verbs.source import Labels, Source, Table
from r2frame._verbs.state import State
from r2frame._verbs.tables import keyed
from r2frame._verbs.verdicts import CAUSES, DEFINED
from r2frame.errors import CheckError

_SHOWN = 10
_REASONS = (*CAUSES, "too many missing", "low score", "low score and too many missing")
_MISSING, _LOW, _BOTH = range(DEFINED, DEFINED + 3)


def require_repeatable(source: Source, verb: str) -> None:
    if not source.repeatable:
        raise TypeError(
            f"{verb} needs a source that can be read again, and this stream can be read only "
            "once. Pass a Dataset, or read the stream into a Table first."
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
    at_least: float
    max_missing: float
    skip_below: int


class _Judgement:
    """The failures, one per group and model, in the order of a result's rows."""

    def __init__(self, query: Query, state: State, limits: _Limits) -> None:
        self._query, self._keys, self._limits = query, state.keys, limits
        self._scores = scores = Scores(query, state.sums)
        self._known = scores.n + scores.n_dropped - state.sums.count(Count.NO_TARGET)
        self._lacking = state.sums.count(Count.LACKING)
        self._gaps = self._lacking / self._known > limits.max_missing
        r2 = np.column_stack([scores.r2(model) for model in scores.models])
        cause = np.column_stack([scores.cause(model) for model in scores.models])
        judged = self._known >= limits.skip_below
        undefined, low, gaps = cause != DEFINED, r2 < limits.at_least, self._gaps[:, None]
        failed = (undefined | low | gaps) & judged[:, None]
        reasons = np.select([undefined, low & gaps, low], [cause, _BOTH, _LOW], _MISSING)
        self._groups, self._models = failed.nonzero()
        self._r2, self._reasons, self._n_judged = r2[failed], reasons[failed], int(judged.sum())

    def passed(self) -> bool:
        return self._n_judged > 0 and not len(self._groups)

    def failures(self) -> Table:
        query, groups = self._query, self._groups
        columns: dict[str, Any] = {
            "r2": self._r2,
            "n": self._scores.n[groups],
            "n_dropped": self._scores.n_dropped[groups],
            "reason": Labels(_REASONS, self._reasons),
        }
        if query.several:
            columns = {"prediction": Labels(query.names["pred"], self._models), **columns}
        return keyed(self._keys.take(groups), columns)

    def message(self) -> str:
        names, limits = self._query.names, self._limits
        title = (
            f"R² check of {', '.join(map(repr, names['pred']))} against {names['y'][0]!r} failed"
        )
        if names["baseline"]:
            title = (
                title.removesuffix(" failed") + f" with baseline {names['baseline'][0]!r} failed"
            )
        if not self._n_judged:
            why = f"no group has skip_below={limits.skip_below} rows with a known target"
            why = why if len(self._known) else "there are no rows"
            return f"{title}: nothing was judged, because {why}."
        if self._keys:
            title += f" in {len(np.unique(self._groups)):,} of {counted(self._n_judged, 'group')}"
        worst = np.argsort(self._r2, kind="stable")
        shown, rest = worst[:_SHOWN], worst[_SHOWN:]
        places = describe_keys(self._keys, self._groups[shown])
        lines = [f"{title} (at_least={limits.at_least:.15g}):", *map(self._line, shown, places)]
        if len(rest):
            counts = zip(_REASONS, np.bincount(self._reasons[rest]), strict=False)
            tally = ", ".join(f"{count:,} {reason}" for reason, count in counts if count)
            lines.append(f"and {len(rest):,} more ({tally}); the error's .failures has them all")
        return "\n  ".join(lines)

    def _line(self, failure: int, place: str) -> str:
        group, r2, limits = self._groups[failure], self._r2[failure], self._limits
        labels = [place] if place else []
        if self._query.several:
            labels.append(f"prediction {self._query.names['pred'][self._models[failure]]!r}")
        line = (
            f"{', '.join(labels) or 'all rows'}: {_REASONS[self._reasons[failure]]}; "
            f"R² {_shown(r2, limits.at_least)} on {counted(self._scores.n[group], 'row')}"
        )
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
    source: Source, y: Any, *, at_least: Any, max_missing: Any, skip_below: Any, **arguments: Any
) -> Any:
    limits = _Limits(
        number("at_least", at_least, high=1),
        number("max_missing", max_missing, 0, 1),
        whole_number("skip_below", skip_below, 0),
    )
    require_repeatable(source, "check")
    query, selection = bind(source, y, **arguments)
    layout = score_layout(query.n_models, query.weighted, query.has_baseline, True)
    state = query.reduce(selection, layout)
    with np.errstate(all="ignore"):
        judgement = _Judgement(query, state, limits)
    failures = judgement.failures()  # refuses a key named like a column, on a pass too
    if judgement.passed():
        return source.original
    raise CheckError(judgement.message(), query.host.frame(failures))
