"""Sum the cross-products, and solve for every group's model."""

from collections.abc import Callable
from typing import NamedTuple

from r2frame._engine import Array, Grouping, Precision, Solution, refine, solve
from r2frame._query.source import Batch, Selection
from r2frame._query.state import Margins, State
from r2frame._verbs.fit.coding import Terms, split_predictors
from r2frame._verbs.fit.design import Design


class Solved(NamedTuple):
    groups: State
    terms: Terms
    solution: Solution
    grouping: Grouping | None
    """Of rows in memory, if its groups are those of the models."""


def _settled(design: Design, margins: Margins) -> Margins:
    query, states = design.query, [design.query.settle(state) for state in margins.states]
    for name, state in zip(query.names["levels"], states[1:], strict=False):
        query.refuse_missing(name, state.rows_without(-1))
    return Margins(states)


def first_pass(
    design: Design, selection: Selection, in_memory: bool, prepare: Callable[[Batch], Batch] = dict
) -> Solved:
    """Rows in memory are summed in float64, and again where a group turns out to need more digits.
    Others may not come again, and take longer to read than to sum in double-double."""

    def scan(batch: Batch, precision: Precision) -> tuple[Margins, Grouping]:
        return design.scan(split_predictors(batch, design.text), precision)

    grouping, query, precise = None, design.query, Precision.DOUBLE_DOUBLE
    if in_memory:
        rows = prepare(selection.sample)
        margins, grouping = scan(rows, Precision.FLOAT)
    else:
        margins = selection.reduce(lambda batch: scan(prepare(batch), precise)[0], design.merge)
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
            whole.sums = refine(whole.sums, imprecise, query.values(rows), grouping, precise)
        elif in_memory:
            margins = _settled(design, scan(rows, precise)[0])
        solve_for(imprecise, precise)
    return Solved(margins.states[0], terms, solution, grouping)
