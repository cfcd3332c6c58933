"""A fit as text: one model in full, or a line for each of many."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from r2frame._verbs.arguments import counted
from r2frame._verbs.fit.models import Models
from r2frame._verbs.fit.statistics import coefficients, summary
from r2frame._verbs.source import Labels

_MOST_GROUPS, _MOST_TERMS, _WIDEST = 10, 40, 40
_NUMBER = re.compile(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?")


def _cell(value: Any) -> str:
    if isinstance(value, np.integer):
        return f"{value:,}"
    if isinstance(value, np.floating):
        return "-" if np.isnan(value) else f"{value:.4g}"
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
    return text if len(text) <= _WIDEST else text[: _WIDEST - 1] + "…"


def _grid(columns: Sequence[tuple[Any, Any]], rows: int, most: int, noun: str) -> list[str]:
    """Aligned lines: numbers to the right, and the rest to the left."""
    cells = []
    for name, values in columns:
        if isinstance(values, Labels):
            values = [values.names[code] for code in values.codes[:most]]
        texts = [_cell(name), *map(_cell, values[:most])]
        pad = str.rjust if isinstance(values, np.ndarray) else str.ljust
        cells.append([pad(text, max(map(len, texts))) for text in texts])
    lines = ["  ".join(line).rstrip() for line in zip(*cells, strict=True)]
    return [*lines, f"… and {counted(rows - most, f'more {noun}')}"] if rows > most else lines


def _is_number(level: Any) -> bool:
    return isinstance(level, str) and bool(_NUMBER.fullmatch(level.strip()))


def _hints(models: Models) -> list[str]:
    """Numbers that were read as text give a term per value, which is seldom meant."""
    names, host = models.terms.names, models.keys.host
    return [
        f"Note: {_cell(names[at])} is text that looks like numbers; convert it to fit one slope."
        for at, coding in models.terms.codings.items()
        if coding.n_levels > _MOST_GROUPS
        and all(map(_is_number, host.to_list(*coding.levels.take(np.arange(_MOST_GROUPS)).series)))
    ]


def describe(models: Models) -> str:
    totals = summary(models)
    predictors = [_cell(name) for name in models.terms.names]
    if len(predictors) > _MOST_GROUPS:
        predictors[_MOST_GROUPS - 1 : -1] = ["…"]
    title = f"Linear fit: {_cell(models.names['y'][0])} ~ {' + '.join(predictors)}"
    title += "" if models.intercept else ", no intercept"
    title += "".join(f", weighted by {_cell(name)}" for name in models.names["weights"])
    title = "\n".join([title, *_hints(models)])
    rows = f"{counted(models.n.sum(), 'row')} used, {models.n_dropped.sum():,} dropped"
    if by := models.names["by"]:
        shown = models.keys.take(np.arange(min(len(models.n), _MOST_GROUPS)))
        columns = [*zip(by, map(shown.host.to_list, shown.series), strict=True)]
        columns += [(c, totals[c]) for c in ("n", "r2", "adj_r2", "loo_r2", "sigma", "verdict")]
        heading = f"{counted(len(models.n), 'model')} by {', '.join(map(_cell, by))}; {rows}"
        table = _grid(columns, len(models.n), _MOST_GROUPS, "group")
        return "\n".join([title, heading, "", *table, "", "See .summary() and .coefficients()."])

    groups, terms = coefficients(models, 0.95)
    verdict = totals.pop("verdict")
    one = {name: _cell(values[0]) for name, values in totals.items()}
    return "\n".join(
        [
            title,
            rows,
            "",
            *_grid(list(terms.items()), len(groups), _MOST_TERMS, "term"),
            "",
            f"R² {one['r2']} ({verdict.names[verdict.codes[0]]}), adjusted {one['adj_r2']}, "
            f"leave-one-out {one['loo_r2']}",
            f"Residual standard error {one['sigma']} on "
            f"{counted(totals['df_resid'][0], 'degree')} of freedom",
            f"F {one['f_stat']}, p-value {one['p_value']}",
        ]
    )
