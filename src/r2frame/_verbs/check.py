"""`check`: a gate that passes only if every judged group is known to be good enough."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from r2frame._engine.jit import Array
from r2frame._engine.layout import LACKING, NO_TARGET
from r2frame._verbs.arguments import counted, number, whole_number
from r2frame._verbs.query import Query, bind
from r2frame._verbs.score import Scores, score_layout
from r2frame._verbs.source import Labels, Series, Source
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


def describe_keys(query: Query, keys: Sequence[Series], rows: Array) -> list[str]:
    """Some groups' keys, as in `region='north', day=2024-01-31`."""
    names: list[Hashable] = query.names["by"]
    values = [query.host.to_list(series) for series in query.take(keys, rows)]
    return [
        ", ".join(
            f"{name}={key[row]!r}" if isinstance(key[row], str) else f"{name}={key[row]}"
            for name, key in zip(names, values, strict=True)
        )
        for row in range(len(rows))
    ]


def check(
    source: Source, y: Any, *, at_least: Any, max_missing: Any, skip_below: Any, **arguments: Any
) -> Any:
    at_least = number("at_least", at_least, high=1)
    max_missing = number("max_missing", max_missing, 0, 1)
    skip_below = whole_number("skip_below", skip_below, 0)
    require_repeatable(source, "check")
    query, selection = bind(source, y, **arguments)
    layout = score_layout(query.n_models, query.weighted, query.has_baseline, True)
    state = query.reduce(selection, layout)
    with np.errstate(all="ignore"):
        scores = Scores(query, state.moments)
        r2 = np.column_stack([scores.r2(model) for model in scores.models])
        cause = np.column_stack([scores.cause(model) for model in scores.models])
        known = scores.n + scores.n_dropped - state.moments.count(NO_TARGET)
        lacking = state.moments.count(LACKING)
        gaps, low = (lacking / known > max_missing)[:, None], r2 < at_least
    judged = known >= skip_below
    groups, models = ((low | gaps | (cause != DEFINED)) & judged[:, None]).nonzero()
    reasons = np.select([cause != DEFINED, low & gaps, low], [cause, _BOTH, _LOW], _MISSING)
    reasons, r2 = reasons[groups, models], r2[groups, models]

    columns: dict[str, Any] = {"prediction": Labels(query.names["pred"], models)}
    columns = columns if query.several else {}
    columns |= {"r2": r2, "n": scores.n[groups], "n_dropped": scores.n_dropped[groups]}
    columns["reason"] = Labels(_REASONS, reasons)
    failures = keyed(query.names["by"], query.take(state.keys, groups), columns)
    if judged.any() and not len(groups):
        return source.original

    subject = f"R² check of {', '.join(map(repr, query.names['pred']))} against "
    subject += f"{query.names['y'][0]!r} failed"
    if not judged.any():
        why = f"no group has skip_below={skip_below} rows with a known target"
        message = (
            f"{subject}: nothing was judged, because {why if len(known) else 'there are no rows'}."
        )
        raise CheckError(message, query.host.frame(failures))

    scope = f" in {len(np.unique(groups)):,} of {counted(int(judged.sum()), 'group')}"
    lines = [f"{subject}{scope if state.keys else ''} (at_least={at_least:g}):"]
    worst = np.argsort(r2, kind="stable")[:_SHOWN]
    for at, where in zip(worst, describe_keys(query, state.keys, groups[worst]), strict=True):
        group = groups[at]
        labels = [where] if where else []
        labels += [f"prediction {query.names['pred'][models[at]]!r}"] * query.several
        value = "undefined" if np.isnan(r2[at]) else _under(r2[at], at_least)
        line = f"  {', '.join(labels) or 'all rows'}: {_REASONS[reasons[at]]}; "
        line += f"R² {value} on {counted(scores.n[group], 'row')}"
        if gaps[group, 0]:
            line += f"; {lacking[group]:,} of {known[group]:,} rows with a known target lack a "
            line += f"prediction, weight or baseline (max_missing={max_missing:g})"
        lines.append(line)
    if len(groups) > _SHOWN:
        lines.append(f"  and {len(groups) - _SHOWN:,} more; the error's .failures has them all")
    raise CheckError("\n".join(lines), query.host.frame(failures))


def _under(r2: float, bound: float) -> str:
    """Four digits, or all if four would make a failing score look like a pass."""
    short = f"{r2:.4g}"
    return short if (float(short) < bound) == (r2 < bound) else repr(float(r2))
