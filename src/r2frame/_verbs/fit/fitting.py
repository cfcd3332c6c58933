"""Two passes: cross-products for the solution, then residuals for what rests on single rows."""

from dataclasses import replace
from typing import Any

from r2frame._engine import Array, Grouping, Precision, Solution, refine, solve
from r2frame._query.arguments import as_list, flag, one_of
from r2frame._query.binding import bind, keys_of
from r2frame._query.source import Batch, Selection, Source
from r2frame._query.state import Margins
from r2frame._query.times import is_instant
from r2frame._verbs.fit.coding import Terms, split_predictors
from r2frame._verbs.fit.design import Design
from r2frame._verbs.fit.models import Models
from r2frame._verbs.fit.second_pass import second_pass


def _settled(design: Design, margins: Margins) -> Margins:
    query, states = design.query, [design.query.settle(state) for state in margins.states]
    for name, state in zip(query.names["levels"], states[1:], strict=False):
        query.refuse_missing(name, state.rows_without(-1))
    return Margins(states)


def _first_pass(
    design: Design, selection: Selection, in_memory: bool
) -> tuple[Margins, Terms, Solution, Grouping | None]:
    """Rows in memory are summed in float64, and again where a group turns out to need more digits.
    Others may not come again, and take longer to read than to sum in double-double."""

    def scan(batch: Batch, precision: Precision) -> tuple[Margins, Grouping]:
        return design.scan(split_predictors(batch, design.text), precision)

    grouping, query, precise = None, design.query, Precision.DOUBLE_DOUBLE
    if in_memory:
        margins, grouping = scan(selection.sample, Precision.FLOAT)
    else:
        margins = selection.reduce(lambda batch: scan(batch, precise)[0], Margins.merge)
    margins = _settled(design, margins)
    whole = margins.states[0]
    terms = design.terms(margins.states[1:], len(whole))
    solution = Solution.undefined(terms.sizes, terms.numeric_places)
    if grouping is not None and len(grouping) != len(whole):  # a groupby dropped a missing key
        grouping = None

    def solve_for(chosen: Array, precision: Precision) -> Array:
        states = margins.states
        highest = max(state.sums.precision for state in states)
        sums, dummies = states[0].sums.promoted(highest), design.dummies(margins, terms)
        return solve(solution, sums, dummies, design.intercept, chosen, precision)

    if (imprecise := solve_for(whole.sums.n > 0, Precision.FLOAT)).any():
        if grouping is not None and not design.text:
            values = query.values(selection.sample)
            whole.sums = refine(whole.sums, imprecise, values, grouping, precise)
        elif in_memory:
            margins = _settled(design, scan(selection.sample, precise)[0])
        solve_for(imprecise, precise)
    return margins, terms, solution, grouping


def fit(source: Source, y: Any, *, intercept: Any, errors: Any, **arguments: Any) -> Models:
    intercept = flag("intercept", intercept)
    one_of("errors", errors, ("classical", "robust"))
    query, selection = bind(source, y, **arguments)
    errors = "clustered" if query.clustered else errors
    option = "cluster" if errors == "clustered" else f"errors={errors!r}"
    if errors != "classical":
        source.require_repeatable(option, "a second pass over the rows")
    predictors = query.names["x"]
    text = [at for at, series in enumerate(selection.sample["x"]) if query.host.is_text(series)]
    query = replace(query, names=split_predictors(query.names, text))
    Terms(query.names["x"], {}, 1)  # refuses too many before any is read
    given = {"x": arguments["x"], "by": keys_of(source, arguments["by"])}
    given |= {"weights": arguments["weights"], "y": y}
    selectors = {role: source.pin(role, as_list(value)) for role, value in given.items()}

    design = Design(
        replace(query, names=query.names | {"cluster": []}), predictors, text, intercept
    )
    margins, terms, solution, grouping = _first_pass(design, selection, source.in_memory)
    if errors != "classical":
        terms.refuse_too_uneven(option)
    keys, sums = margins.states[0].keys, margins.states[0].sums
    counts = sums.n, sums.count()
    columns = zip(predictors, selection.sample["x"], strict=True)
    times = [name for name, series in columns if is_instant(query.host.arrow_type(series))]
    names = query.names | {"times": times}
    models = Models(names, selectors, intercept, errors, keys, terms, solution, *counts)
    if source.repeatable:
        second_pass(models, query, selection, grouping)
    return models
