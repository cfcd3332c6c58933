"""`totals=True`: a verb's rows for each leading subset of the keys, as in SQL's ROLLUP."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from r2frame._engine import Array, Segments
from r2frame._query.arguments import flag
from r2frame._query.keys import Keys
from r2frame._query.query import Query
from r2frame._query.source import Table
from r2frame._query.state import State
from r2frame._query.tables import Models, joined, long_table

Described = tuple[Keys, Models]
"""The groups of a state, and each model's columns for them."""


def tabulate(
    query: Query, describe: Callable[[State], Described], totals: Any
) -> Callable[[State], Table]:
    """What turns a state into a verb's result. Each level is described on its own."""
    totals = flag("totals", totals)

    def finish(state: State) -> Table:
        keys, models = describe(state)
        if not totals:
            return long_table(query, keys, models)
        groups, levels = len(models[0]["n"]), range(len(keys), -1, -1)
        parents = [Segments.apart(groups)]
        parents += [keys.pick(range(level)).distinct(groups)[1] for level in levels[1:]]
        places, parts = _places(query.places(keys), parents), [models]
        for level in levels[1:]:
            state = state.roll_up(at for at in range(len(state.keys)) if at != level)[0]
            parts.append(describe(state)[1])
        # A subtotal follows its last member, and takes its keys.
        last = np.concatenate([_over_members(np.maximum, places, parent) for parent in parents])
        order = last.argsort(kind="stable")
        members = np.append(places.argsort(kind="stable"), -1)[last[order]]
        level_of_row = np.repeat(levels, list(map(len, parents)))[order]
        models = [
            {name: joined([part[name] for part in by_level], order) for name in by_level[0]}
            for by_level in zip(*parts, strict=True)
        ]
        return long_table(query, keys.leading(members, level_of_row), models, level_of_row)

    return finish


def _over_members(function: np.ufunc, values: Array, parents: Segments) -> Array:
    if not len(values):
        return np.full(len(parents), -1)
    reduced: Array = function.reduceat(values[parents.order], parents.starts[:-1])
    return reduced


def _places(in_groupby: Array | None, parents: Sequence[Segments]) -> Array:
    """Each group's place: as in its groupby, but with the members of each subtotal together."""
    if in_groupby is None:
        return np.arange(len(parents[0].order))
    firsts = [
        _over_members(np.minimum, in_groupby, parent)[parent.group_of_item()] for parent in parents
    ]
    return np.lexsort(firsts).argsort()
