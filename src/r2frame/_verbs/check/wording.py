"""A failed check in words: its rules, and a line for each of the worst failures."""

import numpy as np

from r2frame._query.text import counted
from r2frame._verbs.check.failures import REASONS, Failures

_MOST_LINES = 10


def _shown(r2: float, bound: float) -> str:
    """Four digits, or all if four would put the score on the other side of the bound."""
    if np.isnan(r2):
        return "undefined"
    short = f"{r2:.4g}"
    return short if (float(short) < bound) == (r2 < bound) else repr(float(r2))


def _subject(failures: Failures, at: int) -> str:
    """As in `region='north', day=2024-01-31, prediction 'new'`."""
    keys, query = failures.keys, failures.query
    parts = ["all rows"] if keys else []
    if failures.is_group[at]:
        values = keys.take(failures.groups[[at]]).to_lists()
        parts = [
            f"{name}={value!r}" if isinstance(value, str) else f"{name}={value}"
            for name, (value,) in zip(keys.names, values, strict=True)
        ]
    if query.several:
        parts.append(f"prediction {query.names['pred'][failures.models[at]]!r}")
    return ", ".join(parts) or "all rows"


def _line(failures: Failures, at: int) -> str:
    group, r2, limits = failures.groups[at], failures.r2[at], failures.limits
    line = (
        f"{_subject(failures, at)}: {REASONS[failures.reasons[at]]}; "
        f"R² {_shown(r2, limits.at_least or 0)} on {counted(failures.scores.n[group], 'row')}"
    )
    if failures.test and not np.isnan(r2):
        delta, p = (figures[at] for figures in failures.test.values())
        untested = "a test needs two rows or clusters, and a finite reference"
        line += f"; {untested}" if np.isnan(p) else f"; delta {delta:.3g}, p_adjusted {p:.2g}"
    if failures.lacks_too_many[group]:
        line += (
            f"; {failures.lacking[group]:,} of {failures.with_target[group]:,} rows with a known "
            f"target lack a prediction, weight or baseline (max_missing={limits.max_missing:.15g})"
        )
    return line


def message(failures: Failures) -> str:
    names, limits = failures.query.names, failures.limits
    baseline = "".join(f" with baseline {name!r}" for name in names["baseline"])
    predictions = ", ".join(map(repr, names["pred"]))
    title = f"R² check of {predictions} against {names['y'][0]!r}{baseline} failed"
    if not failures.n_judged:
        why = f"no group has skip_below={limits.skip_below} rows with a known target"
        why = why if failures.n_groups else "there are no rows"
        return f"{title}: nothing was judged, because {why}."
    if failures.keys and (groups := len(np.unique(failures.groups[failures.is_group]))):
        title += f" in {groups:,} of {counted(failures.n_judged, 'group')}"
    rules = [] if limits.at_least is None else [f"at_least={limits.at_least:.15g}"]
    for reference in names.get("not_worse_than", ()):
        rules += [f"not_worse_than={reference!r}", f"margin={limits.margin:.15g}"]
    worst = np.lexsort([failures.test.get("delta", failures.r2), failures.is_group])
    lines = [f"{title} ({', '.join(rules)}):", *(_line(failures, at) for at in worst[:_MOST_LINES])]
    if len(rest := worst[_MOST_LINES:]):
        counts = zip(REASONS, np.bincount(failures.reasons[rest]), strict=False)
        others = ", ".join(f"{count:,} {reason}" for reason, count in counts if count)
        lines.append(f"and {len(rest):,} more ({others}); the error's .failures has them all")
    return "\n  ".join(lines)
