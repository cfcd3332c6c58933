"""Check the arguments, judge the groups, and return the input or raise."""

from typing import Any

from r2frame._query.arguments import confidence_level, number, whole_number
from r2frame._query.binding import bind
from r2frame._query.source import Source
from r2frame._statistics.paired import paired_layout
from r2frame._statistics.scores import score_layout
from r2frame._verbs.check.failures import Failures, Limits
from r2frame._verbs.check.wording import message
from r2frame.errors import CheckError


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
    limits = Limits(
        None if at_least is None else number("at_least", at_least, high=1),
        number("max_missing", max_missing, 0, 1),
        whole_number("skip_below", skip_below, 0),
        number("margin", margin, 0),
        confidence_level(confidence),
    )
    source.require_repeatable("check")
    if not_worse_than is None:
        if margin or cluster is not None:
            raise TypeError(
                "margin and cluster serve the test against not_worse_than. "
                "Leave them out: at_least is a plain bound on the score."
            )
        query, selection = bind(source, y, **arguments)
        layout = score_layout(query.inputs, count_causes=True)
    else:
        arguments |= {"not_worse_than": not_worse_than, "cluster": cluster}
        query, selection = bind(source, y, **arguments)
        layout = paired_layout(query.inputs, query.n_models, count_causes=True)
    failures = Failures(query, query.reduce(selection, layout), limits)
    table = failures.table()  # refuses a key named like a column, on a pass too
    if failures.n_judged and not len(failures.groups):
        return source.original
    raise CheckError(message(failures), query.host.frame(table))
